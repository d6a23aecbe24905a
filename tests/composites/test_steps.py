"""What composite ops compute, and their gradients."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops
from opwright.testing import check_op

pytestmark = pytest.mark.builds


def grouped_norm(x, weight, groups, epsilon):
    rows = x.reshape(len(x), groups, -1)
    mean = rows.mean(-1, keepdims=True)
    out = ((rows - mean) / np.sqrt(rows.var(-1, keepdims=True) + epsilon)).reshape(x.shape)
    return out if weight is None else out * weight[:, None], mean


def test_values_and_gradients(myops, leaf):
    check_op(myops.gram, leaf(2, 3), leaf(4, 3), order=3, reference=lambda x, y: np.tanh(x @ y.T))
    check_op(myops.grouped_norm, leaf(2, 4, 3), leaf(4), 2, reference=grouped_norm)
    check_op(myops.grouped_norm, leaf(2, 4, 3), None, reference=grouped_norm)
    check_op(
        myops.moved,
        leaf(2, 3, 4),
        0,
        -1,
        reference=lambda x, source, target: np.moveaxis(x, source, target),
    )
    check_op(myops.weighted_pieces, [leaf(2), leaf(1, 3)])
    check_op(myops.twins, leaf(2, 2))
    check_op(myops.noisy, leaf(3))
    check_op(myops.reduced, leaf(2, 3), None, "mean")
    check_op(myops.reduced, leaf(2, 3), leaf(3), "masked")


def test_numbers_and_lists_are_pythons(myops):
    for a, b, items in itertools.product(range(-5, 6), (-4, -1, 1, 3), ([], [3, -1, 2, 0])):
        found = [
            a // b,
            a % b,
            -a,
            abs(a),
            min(a, b),
            max(a, 0),
            a * b,
            sum(items),
            len(items[a:b]),
        ]
        found += [a ** abs(b), *range(a, b, 2)[-2:], *range(b, a, -3), *items[:a], *items[b:]]
        truths = [a in items, a < b <= 3, not items, all(each > a for each in items), a / b > 0.5]
        assert myops.integers(a, b, items).numpy().tolist() == found + truths


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (1, 0, "division by zero"),
        (-(2**63), -1, "64 bits"),
        (2**40, 2**40, "64 bits"),
        (1, 2**40, "longer than"),
    ],
)
def test_what_an_integer_cannot_do_raises(myops, a, b, message):
    with pytest.raises(ValueError, match=f"^integers: .*{message}"):
        myops.integers(a, b)


def test_a_scalar_stays_an_integer(myops):
    (out,), _ = myops.weighted_pieces([opwright.tensor([2**55 + 1])], 3)
    assert out.numpy().tolist() == [3 * (2**55 + 1)]


def test_errors_name_the_op(myops, leaf):
    with pytest.raises(ValueError, match=r"^grouped_norm: 3 groups cannot share 4 channels$"):
        myops.grouped_norm(leaf(2, 4), None, 3)
    with pytest.raises(ValueError, match=r"^grouped_norm: expected 2 values, but got 1$"):
        myops.grouped_norm(leaf(2), None)
    with pytest.raises(ValueError, match=r"^gram: matmul: "):
        myops.gram(leaf(2, 3), leaf(2, 4))
    with pytest.raises(IndexError, match=r"^moved: "):
        myops.moved(leaf(2, 3), 2, 0)
    with pytest.raises(ValueError, match=r'^reduced: how cannot be "max" \\$'):
        myops.reduced(leaf(2, 2), None, "max")
    with pytest.raises(TypeError, match=r"^reduced: x cannot be bool$"):
        myops.reduced(leaf(2) > 0, None)


@pytest.mark.parametrize(("how", "message"), [("masked", "has no shape"), ("mask", "not optional")])
def test_none_is_not_taken_for_a_tensor(myops, leaf, how, message):
    with pytest.raises(TypeError, match=message):
        myops.reduced(leaf(2), None, how)


def test_each_result_has_its_own_memory(myops, leaf):
    x = leaf(2, 2, requires_grad=False)
    a, b, same = myops.twins(x)
    tensors = [x, a, b, *same, myops.moved(x, 0, 1), myops.reduced(x, x, "mask")]
    for first, second in itertools.combinations(tensors, 2):
        assert not np.shares_memory(first.numpy(), second.numpy())


def test_a_result_can_be_written_to(myops, leaf):
    x = leaf(2, 4)
    out, _ = myops.grouped_norm(x, None, 2)
    (expected,) = opwright.grad((out * out).sum(), x, retain_graph=True)
    assert_allclose(
        opwright.grad(ops.square(ops.scale_(out, 3)).sum(), x)[0].numpy(),
        9 * expected.numpy(),
        atol=1e-12,
    )


def test_a_gradient_function_gives_partial_derivatives(myops, leaf):
    x, seed = leaf(2, 3), leaf(2, 2, requires_grad=False)
    inner = (1 - np.tanh(x.numpy() @ x.numpy().T) ** 2) * seed.numpy()
    x_grad, y_grad = myops.gram_grad(x, x, seed)
    assert_allclose(x_grad.numpy(), inner @ x.numpy())
    assert_allclose(y_grad.numpy(), inner.T @ x.numpy())
    assert x_grad.requires_grad
    assert x.grad is None

    plain = x.detach()
    absent, y_grad = myops.gram_grad(plain, plain, seed, needs=(False, True))
    assert absent is None
    assert not y_grad.requires_grad
    myops.gram_grad(plain, plain, seed, into=(None, y_grad))
    assert_allclose(y_grad.numpy(), 2 * inner.T @ x.numpy())
    with pytest.raises(ValueError, match=r"^gram_grad: out_grad"):
        myops.gram_grad(x, x, leaf(2))


def test_an_input_that_is_not_used_gets_zeros(myops, leaf):
    x, one = leaf(2, 2), opwright.tensor(1.0, "float64")
    assert_array_equal(myops.reduced_grad(x, x, one, one, "sum")[1].numpy(), np.zeros((2, 2)))


def test_zero_grad_and_intermediates(myops):
    x = opwright.tensor([1.0, 2, 3], requires_grad=True)
    shift = opwright.tensor([5.0, 0, 0], requires_grad=True)
    myops.largest(x, shift, 2).sum().backward()
    assert x.grad.numpy().tolist() == [1, 0, 1]
    assert shift.grad is None
    assert myops.largest_intermediate(x, shift, 2)[1].numpy().tolist() == [0, 2]


def test_a_gradient_of_its_own_takes_the_place_of_the_steps(myops, leaf):
    x = leaf(3)
    assert opwright.grad(myops.straight_round(x).sum(), x)[0].numpy().tolist() == [1, 1, 1]


def test_shapes_follow_from_the_steps(myops, leaf):
    x = leaf(2, 4, 3).detach().to("meta")
    out, mean = myops.grouped_norm(x, None, 2)
    assert (out.shape, mean.shape) == ((2, 4, 3), (2, 2, 1))
    assert myops.grouped_norm_grad(x, None, out, None, 2)[0].shape == (2, 4, 3)


def test_purity_follows_from_the_steps(myops):
    assert opwright.schema(myops.reduced).pure
    assert opwright.schema(myops.gram_grad).pure
    assert not opwright.schema(myops.noisy).pure


def test_the_manuals_example(root, leaf):
    page = (root / "docs" / "composites.md").read_text(encoding="utf-8")
    library = opwright.load(page.partition("```yaml\n")[2].partition("```")[0])

    def reference(x, weight, bias):
        return (x.reshape(3, 2, 2) @ weight).reshape(3, 6) + bias

    check_op(library.channel_mix, leaf(3, 4), leaf(2, 3), leaf(6), 2, reference=reference)


def test_a_result_does_not_overlap_itself(myops):
    out, _ = myops.doubled([opwright.tensor([1.0, 2])] * 2, 2)
    assert out.dtype == opwright.float64
    assert ops.scale_(out, 2).numpy().tolist() == [[2, 4], [2, 4]]
    with pytest.raises(ValueError, match="rest must have 1 members, not 2"):
        myops.doubled([out] * 3, 2)


def test_only_what_python_evaluates_counts(myops):
    x = opwright.tensor([3])
    assert myops.squares(x, None)[0].dtype == opwright.int64
    assert myops.squares(x, None, [1, 0])[0].item() == 4.5

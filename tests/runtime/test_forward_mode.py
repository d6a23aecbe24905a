import numpy as np
import pytest

import opwright
import samples
from frameworks.bridged import flat, repeatable_dense_samples
from opwright import ops


def doubles(*values, requires_grad=False):
    return opwright.tensor(values, "float64", requires_grad=requires_grad)


def test_every_op_agrees_with_its_own_backward():
    """The dot product of a seed with J t is that of its pullback with t."""
    random, names = np.random.default_rng(0), set()
    for sample in repeatable_dense_samples():
        arrays = [x for x in flat(sample.args) if getattr(x, "dtype", None) == np.float64]

        def function(*given, sample=sample):
            rest = iter(given)
            args = samples.convert(
                sample.args, lambda a: next(rest) if a.dtype == np.float64 else opwright.tensor(a)
            )
            return flat(getattr(ops, sample.name)(*args))

        leaves = [opwright.tensor(x, requires_grad=True) for x in arrays]
        moves = [opwright.tensor(random.normal(size=x.shape)) for x in arrays]
        outputs = function(*leaves)
        kept = [i for i, y in enumerate(outputs) if y.requires_grad]
        seeds = [opwright.tensor(random.normal(size=outputs[i].shape)) for i in kept]
        if not kept:
            continue
        try:
            pulled = opwright.grad([outputs[i] for i in kept], leaves, seeds, allow_unused=True)
            _, found = opwright.jvp(function, [x.detach() for x in leaves], moves)
        except RuntimeError as error:
            assert "grad" in str(error), sample.name
            continue
        if opwright.schema(getattr(ops, sample.name)).inexact_gradient:
            # It may have a part that no seed scales, which is no derivative of anything.
            zeros = [each * 0 for each in seeds]
            again = function(*leaves)
            fixed = opwright.grad([again[i] for i in kept], leaves, zeros, allow_unused=True)
            pulled = [g if f is None else g - f for g, f in zip(pulled, fixed, strict=True)]
        left = sum((found[i] * seed).sum().item() for i, seed in zip(kept, seeds, strict=True))
        pulled = [g if g is None or g.layout == "dense" else g.to_dense() for g in pulled]
        right = sum(
            (g * t).sum().item() for g, t in zip(pulled, moves, strict=True) if g is not None
        )
        assert left == pytest.approx(right, rel=1e-6, abs=1e-9, nan_ok=True), sample.name
        names.add(sample.name)
    assert len(names) > 100


def test_results_have_no_history_unless_something_requires_a_gradient():
    out, tangent = opwright.jvp(ops.exp, doubles(0, 1), doubles(2, 3))
    assert tangent.tolist() == pytest.approx([2, 3 * np.e])
    assert not out.requires_grad and not tangent.requires_grad
    with opwright.no_grad():
        out, tangent = opwright.jvp(ops.square, doubles(3, requires_grad=True), doubles(1))
    assert (tangent.tolist(), tangent.requires_grad) == ([6], False)


def test_a_tangent_can_be_differentiated():
    x, weight, along = (doubles(value, requires_grad=True) for value in (2, 5, 7))
    _, tangent = opwright.jvp(lambda x: weight * x * x * x, x, along)
    found = opwright.grad(tangent, [x, weight, along])
    assert [each.item() for each in found] == [6 * 5 * 2 * 7, 3 * 4 * 7, 3 * 5 * 4]


def test_calls_nest_without_confusing_their_tangents():
    one = doubles(1)

    def outer(x):
        return x * opwright.jvp(lambda y: x * y * y + x, doubles(3), one)[1]

    assert opwright.jvp(outer, doubles(2), one)[1].item() == 24


def test_one_tensor_as_two_primals_and_in_a_closure():
    x = doubles(3, requires_grad=True)
    _, tangent = opwright.jvp(lambda a, b: a * a * b * x, [x, x], [doubles(1), doubles(0)])
    assert tangent.item() == 54


def test_outputs_that_do_not_move():
    _, (constant, index, same) = opwright.jvp(
        lambda x: (doubles(1, 2), x.argmax(), x), doubles(1, 2), doubles(3, 4)
    )
    assert (constant.tolist(), index, same.tolist()) == ([0, 0], None, [3, 4])


def test_a_backward_that_cannot_be_differentiated_raises():
    class Twice(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            return opwright.tensor(gradient.numpy() * 2)

    with pytest.raises(RuntimeError, match="Twice"):
        opwright.jvp(lambda x: Twice.apply(x) + x, doubles(1), doubles(1))


@pytest.mark.parametrize(
    ("primals", "tangents", "error", "message"),
    [
        ([doubles(1)], [], ValueError, "1 primals, but 0 tangents"),
        (doubles(1), doubles(1, 2), ValueError, r"float64\[1\], but its tangent is float64\[2\]"),
        (opwright.tensor([1]), opwright.tensor([1]), TypeError, "must be floating"),
    ],
)
def test_bad_arguments(primals, tangents, error, message):
    with pytest.raises(error, match=message):
        opwright.jvp(ops.exp, primals, tangents)

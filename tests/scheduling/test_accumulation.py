"""How backward adds to an existing .grad, and to the gradient of a tensor that is used in parts."""

import copy

import numpy as np
import pytest

import opwright
from opwright import ir, ops
from scheduling.models import allocated, arrays, assert_all_close, grads, held_bytes


@pytest.mark.parametrize("defers", [False, True])
def test_views_of_a_bucket_fill_it(leaf, defers):
    x, w, v, table = leaf(5, 40), leaf(40, 40), leaf(40, 40), leaf(40, 40)
    bucket = opwright.tensor(np.zeros((3, 40, 40)))
    w.grad, v.grad, table.grad = bucket[0], bucket[1].T, bucket[2]
    rows = ops.embedding(opwright.tensor([0, 3, 3, 1, 2]), table, sparse=True)
    loss = ops.tanh((x + rows) @ w @ v).sum()
    expected = [each.to_dense() for each in opwright.grad(loss, [w, v, table], retain_graph=True)]
    for _ in range(2):
        finish = loss.backward(retain_graph=True, defer=[w, v, table] if defers else None)
        finish and finish()
    assert_all_close(
        arrays([bucket[0], bucket[1].T, bucket[2]]), [2 * each for each in arrays(expected)]
    )


def test_a_failed_pass_leaves_the_bucket_alone(leaf):
    x, w = leaf(5, 40), leaf(40, 40)
    w.grad = bucket = opwright.tensor(np.ones((40, 40)))
    x.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (x @ w @ w).sum().backward()
    assert set(bucket.numpy().flat) == {1}


def test_a_retained_grad_that_no_longer_fits_changes_no_other(leaf):
    x = leaf(2, 3)
    hidden = x * 2
    hidden.retain_grad()
    hidden.sum().backward(retain_graph=True)
    ops.reshape_(hidden.grad, [6])
    with pytest.raises(RuntimeError, match="set it to None"):
        hidden.sum().backward()
    assert set(x.grad.numpy().flat) == {2}


def test_an_overflow_that_is_checked_for_changes_no_grad():
    a, b = (opwright.tensor([1.0], requires_grad=True) for _ in range(2))
    a.grad, b.grad = opwright.tensor([1.0]), opwright.tensor([3e38])
    with opwright.check_nan_inf(), pytest.raises(opwright.NonFiniteError):
        (a + b).backward(opwright.tensor([3e38]))
    assert a.grad.item() == 1 and np.isfinite(b.grad.item())


def test_a_grad_may_be_the_outputs_gradient(leaf):
    a, b = leaf(3), leaf(3)
    a.grad, b.grad = opwright.tensor(np.ones(3)), opwright.tensor(np.zeros(3))
    (a + b).backward(a.grad)
    assert (a.grad.tolist(), b.grad.tolist()) == ([2] * 3, [1] * 3)


def test_a_grad_that_cannot_be_written_is_replaced(leaf):
    w, zero = leaf(3), opwright.tensor([0.0], "float64")
    w.grad = ops.expand(zero, [3])
    (w * 2).sum().backward()
    assert (w.grad.tolist(), zero.item()) == ([2] * 3, 0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("parts", [iter, lambda x: (x[i, ::-2] for i in range(len(x)))])
def test_backward_through_every_row_allocates_the_whole_a_few_times(leaf, dtype, parts):
    x = leaf(2000, 32, dtype=dtype)
    loss = ops.add_n([(row * row).sum() for row in parts(x)])
    assert allocated(loss.backward) < 80 * x.size
    expected = 2 * arrays([x])[0]
    expected[:, ::2] *= parts is iter
    assert_all_close(grads([x]), [expected], 0)


def test_a_row_that_is_used_many_times_is_summed_accurately():
    x = opwright.tensor(np.ones((4, 512), "float32"), requires_grad=True)
    ops.add_n([x[1] * 0.1 for _ in range(20_000)]).sum().backward()
    np.testing.assert_allclose(x.grad[1].numpy(), 2000, rtol=1e-6)


def test_autocast_saves_no_copy_of_a_weight(leaf):
    x, w = leaf(2, 500, dtype="float32"), leaf(500, 500, dtype="float32")
    low = [each.detach().astype("bfloat16") for each in (x, w)]
    before = held_bytes()
    with opwright.autocast("bfloat16"):
        out = x @ w.T
    assert held_bytes() - before < w.size / 10
    seed = ops.full_like(out.detach(), 0.5)
    expected = ops.matmul_grad(low[0], low[1].T, seed, needs=(True, False))[0]
    assert_all_close(
        arrays(opwright.grad(out, x, seed, retain_graph=True)), arrays([expected]), 1e-2
    )
    program = ir.trace(lambda dy: opwright.grad(out, x, dy, retain_graph=True)[0], seed)
    assert_all_close(arrays([program(seed)]), arrays([expected]), 1e-2)
    with opwright.no_grad():
        w += 1
    with pytest.raises(RuntimeError, match="modified in place"):
        out.backward(seed)


def test_a_shallow_copy_and_its_original_keep_their_sums_apart(leaf):
    w = leaf(2)
    w.sum().backward()
    other = copy.copy(w)
    w.sum().backward()
    (other * 2).sum().backward(defer=other)()
    assert (w.grad.tolist(), other.grad.tolist()) == ([2, 2], [3, 3])

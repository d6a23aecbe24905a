import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import grad, no_grad, ops


def leaf(values, dtype="float64"):
    return opwright.tensor(values, dtype, requires_grad=True)


def test_backward_accumulates_until_reset():
    x = leaf([1.0, 2.0])
    (x * x).sum().backward()
    first = x.grad
    (3 * x).sum().backward()
    assert x.grad.tolist() == first.tolist() == [5, 7]
    x.grad = None
    x.sum().backward()
    assert (x.grad.tolist(), first.tolist()) == ([1, 1], [5, 7])


def test_a_value_used_twice_gets_both_gradients():
    x = leaf(3.0)
    y = x * x
    (y * y + y).backward()
    assert x.grad.item() == 4 * 27 + 6


def test_grad_leaves_dot_grad_alone_and_reaches_inner_values():
    x = leaf([1.0, 2.0])
    y = x * x
    dy, dx, again = grad((y * 3).sum(), [y, x, x])
    assert (dy.tolist(), dx.tolist(), again.tolist()) == ([3, 3], [6, 12], [6, 12])
    assert x.grad is None


def test_gradients_never_share_memory():
    a, b, seed = leaf([1.0]), leaf([2.0]), opwright.tensor([5.0], "float64")
    (a + b).backward(seed)
    with opwright.composite_gradients():
        by_rule = ops.add_grad(a.detach(), b.detach(), seed)
    results = [seed, a.grad, b.grad, *grad(a + b, [a, b], seed), *grad(a, [a, a], seed), *by_rule]
    results += ops.add_grad(a.detach(), b.detach(), seed)
    for each in results:
        each += 1
    assert [each.item() for each in results] == [6] * len(results)


def test_retain_graph():
    x = leaf([1.0, 2.0])
    loss = ops.exp(x).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match=r"exp: .*retain_graph=True"):
        loss.backward()
    assert_allclose(x.grad, 2 * np.exp([1, 2]))


def test_second_order_under_broadcasting():
    a, b = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf([1.0, 1.0])
    (g,) = grad(((a - b) * (a - b)).sum(), b, create_graph=True)
    in_b, in_a = grad(g.sum(), [b, a])
    assert (g.tolist(), in_b.tolist(), in_a.tolist()) == ([-4, -8], [4, 4], [[-2, -2], [-2, -2]])


def test_a_gradient_that_is_locally_constant_has_a_zero_derivative():
    x = leaf([-1.0, 2.0])
    for op in (ops.relu, ops.abs, ops.leaky_relu):
        (g,) = grad(op(x).sum(), x, create_graph=True)
        assert grad(g.sum(), x)[0].tolist() == [0, 0]


def test_no_grad_nests_decorates_and_survives_an_exception():
    x = leaf(1.0)
    with pytest.raises(KeyError), no_grad():
        with no_grad():
            pass
        assert not (x * 2).requires_grad
        raise KeyError
    assert (x * 2).requires_grad
    assert not no_grad()(lambda: x * 2)().requires_grad
    reused = no_grad()
    for _ in range(2):
        with reused, reused:
            assert not (x * 2).requires_grad
        assert (x * 2).requires_grad


def test_a_mode_decorates_a_generator_only_while_it_runs():
    x, seen = leaf(1.0), []

    @no_grad()
    def steps():
        try:
            sent = yield (x * 2).requires_grad
            yield sent
        except KeyError:
            return "caught"
        finally:
            seen.append((x * 2).requires_grad)

    running = steps()
    assert next(running) is False and (x * 2).requires_grad
    assert running.send(7) == 7
    with pytest.raises(StopIteration, match="caught"):
        running.throw(KeyError())
    closed = steps()
    next(closed)
    closed.close()
    assert seen == [False, False] and (x * 2).requires_grad


def test_a_mode_refuses_to_decorate_an_async_function():
    async def work():
        pass

    with pytest.raises(TypeError, match="async function"):
        no_grad()(work)


def test_gradient_has_its_input_dtype():
    narrow, wide = leaf([[1.0]], "float16"), leaf([[2.0]], "float64")
    (narrow * wide + narrow @ wide).sum().backward()
    assert (narrow.grad.dtype, narrow.grad.item()) == ("float16", 4)
    assert (wide.grad.dtype, wide.grad.item()) == ("float64", 2)


def test_unused_input():
    x, other = leaf(1.0), leaf(2.0)
    with pytest.raises(RuntimeError, match=r"inputs\[1\].*allow_unused"):
        grad(x * 2, [x, other])
    assert grad(x * 2, [x, other], allow_unused=True)[1] is None


def test_an_input_with_no_gradient_raises_only_if_it_is_wanted():
    scores, labels = leaf([[0.0, 1.0]]), leaf([[0.5, 0.5]])
    loss = ops.cross_entropy_with_softmax(scores, labels, soft_label=True)[1]
    assert grad(loss, scores, retain_graph=True)[0].shape == (1, 2)
    with pytest.raises(RuntimeError, match="cross_entropy_with_softmax: no gradient for label"):
        loss.backward()
    assert scores.grad is None


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: (x * 2).backward(), RuntimeError, r"shape \[2\]"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require"),
        (lambda x: x.backward(opwright.tensor([1.0])), ValueError, r"\[2\], but has \[1\]"),
        (lambda x: x.backward(opwright.tensor([1, 1])), TypeError, "floating"),
        (lambda x: x.backward([1.0, 1.0]), TypeError, "Tensor, but is list"),
        (lambda x: grad(x.sum(), x.detach()), RuntimeError, "does not require"),
        (lambda x: grad([x, x], x, [x]), ValueError, "2 outputs, but 1"),
        (lambda x: grad(x.sum(), 3), TypeError, "inputs"),
        (lambda x: setattr(x * 2, "requires_grad", False), RuntimeError, "leaf"),
        (lambda x: setattr(x, "grad", x.sum()), ValueError, "shape"),
        (lambda x: opwright.tensor([1], requires_grad=True), TypeError, "floating"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf([1.0, 2.0]))


@pytest.mark.parametrize("run_backward", [False, True])
def test_a_deep_graph_runs_and_frees_without_recursion(run_backward):
    y = x = leaf(1.0)
    for _ in range(100_000):
        y = y + x
    if run_backward:
        y.backward()
        assert x.grad.item() == 100_001
    assert y.item() == 100_001
    del y


@pytest.mark.parametrize(
    ("op", "keeps_data"), [(ops.add, False), (ops.multiply, True), (ops.maximum, True)]
)
def test_a_graph_holds_only_what_backward_reads_and_only_until_then(op, keeps_data):
    def record():
        array = np.ones(3)
        return op(leaf([1.0, 2.0, 3.0]), opwright.from_dlpack(array)).sum(), weakref.ref(array)

    gc.disable()
    try:
        loss, array = record()
        assert (array() is not None) == keeps_data
        loss.backward()
        assert array() is None
        loss, array = record()
        del loss
        assert array() is None
    finally:
        gc.enable()


def test_direct_gradient_calls_take_needs():
    x, w, g = (opwright.tensor(np.ones(shape)) for shape in [(2, 3), (3, 4), (2, 4)])
    dx, dw = ops.matmul_grad(x, w, g, needs=(False, True))
    assert dx is None
    assert_array_equal(dw, np.full((3, 4), 2))
    assert ops.tanh_grad(x, x, needs=[False]) is None
    with pytest.raises(ValueError, match="matmul_grad: needs must have one entry for each output"):
        ops.matmul_grad(x, w, g, needs=(True,))
    with pytest.raises(TypeError, match="needs"):
        ops.matmul_grad(x, w, g, needs=("yes", "no"))
    with pytest.raises(TypeError):
        ops.tanh_grad(x, x, [True])

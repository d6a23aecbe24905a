"""Ops that update state, and writes under no_grad."""

import numpy as np
import pytest

import opwright
from ir.graphs import assert_same, names, tensors
from opwright import ir, ops


def fresh_state():
    return [opwright.tensor(np.full(3, each)) for each in (0.1, 1.5)]


def normalized(x, state, is_test=False, scale=None):
    return ops.batch_norm(x, *state, scale, scale, is_test, 0.9, 1e-5, "NCHW", False, False)[0]


@pytest.mark.parametrize("is_test", [False, True])
@pytest.mark.parametrize("as_input", [False, True])
def test_batch_norm_and_its_gradients_agree_with_eager(is_test, as_input):
    def loss(x, scale, *given):
        state = given or held
        return ops.sin(normalized(normalized(x, state, is_test, scale), state, is_test)).sum()

    inputs = tensors((4, 3), (3,), requires_grad=True)
    held, eager = fresh_state(), fresh_state()
    arguments = [*inputs, *held] if as_input else inputs
    program = ir.trace(loss, *arguments)
    gradient = ir.grad(program, wrt=[0, 1])
    decomposed = gradient.decompose()
    assert "batch_norm_grad" not in names(decomposed)
    for each in (program, gradient, decomposed):
        ir.optimize(each)
    assert_same(held, eager)

    assert_same(program(*arguments), loss(*inputs, *eager))
    for each in (gradient, decomposed, lambda *_: opwright.grad(program(*arguments), inputs)):
        assert_same(each(*arguments), opwright.grad(loss(*inputs, *eager), inputs), 1e-7)
        assert_same(held, eager)


def test_passes_keep_updates_and_the_order_of_reads():
    def function(x, w, mean, variance):
        before = ops.exp(mean) * 1
        product = mean.reshape(1, 3) @ w
        normalized(x, (mean, variance))
        normalized(x, (mean, variance))
        return before + ops.exp(mean), product + w[0]

    inputs = tensors((4, 3), (3, 3))
    state, eager = fresh_state(), fresh_state()
    program = ir.trace(function, *inputs, *state)
    ir.optimize(program)
    assert_same((program(*inputs, *state), state), (function(*inputs, *eager), eager))


def test_a_gradient_cannot_read_state_that_has_since_been_updated():
    def loss(x):
        product = x * state[0]
        return (product + normalized(x, state)).sum()

    state = fresh_state()
    with pytest.raises(RuntimeError, match="modified in place"):
        ir.grad(ir.trace(loss, *tensors((4, 3))))


def test_what_was_made_under_no_grad_can_be_written_under_it():
    def function(x):
        with opwright.no_grad():
            factor = ops.exp(x)
            factor += x
            factor[0] = 2.0
        return (x * factor).sum()

    (x,) = tensors((3,), requires_grad=True)
    assert_same(ir.grad(ir.trace(function, x))(x), opwright.grad(function(x), x))


def test_a_write_under_no_grad_cannot_keep_a_history():
    def function(x):
        y = x * 2
        with opwright.no_grad():
            y *= 3
        return y

    with pytest.raises(NotImplementedError, match="made outside it"):
        ir.trace(function, *tensors((3,)))


def descend(param, grad):
    return ops.sgd_(param, opwright.tensor(0.5), grad, None)[0]


def test_a_whole_training_step_is_one_program():
    def step(x, w):
        (gradient,) = opwright.grad(ops.tanh(x @ w).sum(), [w])
        with opwright.no_grad():
            ops.check_finite_and_unscale_([gradient], opwright.tensor(4.0))
            descend(w[1:], gradient[1:])
        return (x @ w).sum()

    traced, eager = (tensors((4, 3), (3, 3), requires_grad=True) for _ in range(2))
    program = ir.trace(step, *traced)
    for each in (program, program.decompose(), program.copy()):
        ir.optimize(each)
        assert_same((each(*traced), traced), (step(*eager), eager))


def test_passes_keep_apart_what_is_updated():
    def function(x, w):
        a, b, c = ops.exp(x), ops.exp(x), ops.exp(x)
        total = x @ w + w[0]
        made = opwright.tensor([1.0, 2.0, 3.0, 4.0], "float64")
        descend(b.reshape(-1), x.reshape(-1))
        descend(total, x * 9)
        descend(made[:3], w[0])
        return a + b + c + ops.relu(total) + made[:3]

    inputs = tensors((4, 3), (3, 3))
    program = ir.trace(function, *inputs)
    ir.optimize(program)
    for _ in range(2):
        assert_same(program(*inputs), function(*inputs))


def test_an_update_is_not_repeated_for_a_gradient_of_the_program():
    def function(x, count):
        with opwright.no_grad():
            descend(count, opwright.tensor(-2.0))
        return ops.sin_grad(x, x)

    (x,), count = tensors((3,), requires_grad=True), opwright.tensor(0.0)
    ir.trace(function, x, count)(x, count).sum().backward()
    assert count.item() == 1


def test_an_update_that_autograd_would_record_is_refused():
    (grad,) = tensors((3,), requires_grad=True)
    with pytest.raises(NotImplementedError, match="call it under no_grad"):
        ir.trace(descend, grad.detach(), grad)

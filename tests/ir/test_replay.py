"""The short ways that a replay takes: direct kernels, reused tensors and deferred recording."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright
from ir.graphs import assert_same, tensors
from opwright import ir, ops


def loss(x, w):
    return (ops.tanh(x @ w) ** 2).sum()


def eager_gradient(x, w):
    return opwright.grad(loss(x, w), [x, w], create_graph=True)


@pytest.fixture
def inputs():
    return tensors((2, 3), (3, 3), requires_grad=True)


@pytest.fixture
def gradient(inputs):
    return ir.grad(ir.trace(loss, *inputs))


def test_a_later_call_changes_no_earlier_result():
    def function(x):
        y = ops.exp(x)
        return ops.sin(y).reshape(-1), ops.cos(y).detach(), ops.tanh(y)

    given = tensors((2, 2), (2, 2), (2, 2))
    program = ir.trace(function, given[0])
    assert_same(list(map(program, given)), list(map(function, given)))


def test_what_autograd_saved_is_not_reused():
    def function(x):
        with opwright.no_grad():
            factor = ops.exp(x)
        return (x * factor).sum()

    x, y = tensors((3,), (3,), requires_grad=True)
    program = ir.trace(function, x)
    first = program(x)
    program(y)
    assert_same(opwright.grad(first, x), (ops.exp(x),))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int64"])
def test_strided_and_mixed_inputs_are_prepared(dtype):
    def function(x, y):
        return ops.softmax(x, -1), x * y, x.sum(dtype="float32"), y + y

    x, y = tensors((3, 3), (3, 3))
    y = y.astype(dtype)
    assert_same(ir.trace(function, x, y)(x.T, y.T), function(x.T, y.T), 0)


def test_threads_share_a_program():
    def function(x, large):
        # The large op lets go of the interpreter's lock.
        return ops.sin(x) + ops.exp(large).mean() * ops.cos(x)

    (large,) = tensors((1 << 17,))
    given = tensors(*[(3,)] * 64)
    program = ir.trace(function, given[0], large)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: program(x, large), given))
    assert_same(found, [function(x, large) for x in given])


def test_a_kernel_error_names_the_op_and_spoils_no_later_call():
    (x,) = tensors((1, 3))
    good, bad = opwright.tensor([[1]]), opwright.tensor([[7]])
    program = ir.trace(ops.cross_entropy_with_softmax, x, good)
    with pytest.raises(IndexError, match="cross_entropy_with_softmax: label"):
        program(x, bad)
    assert_same(program(x, good), ops.cross_entropy_with_softmax(x, good))


def test_a_constant_must_keep_its_type():
    x, constant = tensors((1,), (2, 3))
    program = ir.trace(lambda x: x * constant, x)
    ops.reshape_(constant, [3, 2])
    with pytest.raises(ValueError, match=r"a constant was traced as dense float64\[2, 3\]"):
        program(x)


def test_a_shape_that_follows_from_constants_must_stay():
    start, end, step = (opwright.tensor(each) for each in (0.0, 3.0, 1.0))
    program = ir.trace(lambda: ops.exp(ops.arange(start, end, step, None)))
    end += 100
    with pytest.raises(ValueError, match=r"arange: out was traced as dense float32\[3\]"):
        program()


def test_writing_to_a_view_of_a_constant_does_not_change_the_program():
    program = ir.trace(lambda: opwright.tensor([[1.0]]).reshape(1))
    ops.scale_(program(), 5)
    assert program().item() == 1


def test_a_recorded_gradient_runs_the_same_kernels(gradient, inputs):
    with opwright.no_grad():
        expected = gradient(*inputs)
    found = gradient(*inputs)
    assert_same(found, expected, 0)
    assert all(each.requires_grad for each in found)


@pytest.mark.parametrize("related", [False, True])
def test_a_recorded_gradient_is_differentiated_twice_more(gradient, inputs, related):
    def orders(first):
        x, w = inputs
        given = (x @ w, w) if related else (x, w)
        second = opwright.grad((first(*given)[0] ** 2).sum(), [x, w], create_graph=True)
        return second, opwright.grad((second[1] ** 2).sum(), [x, w])

    assert_same(orders(gradient), orders(eager_gradient))


def test_a_recorded_gradient_outlives_its_program_and_notices_writes(inputs):
    gradient = ir.grad(ir.trace(loss, *inputs))
    total = gradient(*inputs)[1].sum()
    del gradient
    gc.collect()
    expected = opwright.grad(eager_gradient(*inputs)[1].sum(), inputs)
    assert_same(opwright.grad(total, inputs, retain_graph=True), expected)
    with opwright.no_grad():
        inputs[1] *= 2
    with pytest.raises(RuntimeError, match="modified in place"):
        total.backward()


def test_only_the_results_that_are_used_are_differentiated():
    x, y = (opwright.tensor([each], "float64", requires_grad=True) for each in (0.0, 1.0))
    gradient = ir.grad(ir.trace(lambda x, y: (ops.sqrt(x) + ops.sin(y)).sum(), x, y))
    # The other one is infinite, and zero times that would be NaN.
    gradient(x, y)[1].sum().backward()
    assert (x.grad.item(), y.grad.item()) == (0, pytest.approx(-np.sin(1)))
    assert not gradient(x.detach(), y)[0].requires_grad


def test_a_random_gradient_is_differentiated_with_the_numbers_that_it_drew():
    def function(x):
        return (ops.sin(x) * ops.uniform([3], "float64", 0, 1, 0)).sum()

    def orders(first):
        opwright.seed(1)
        return [opwright.grad(first(x)[0].sum(), x) for _ in range(2)]

    (x,) = tensors((3,), requires_grad=True)
    expected = orders(lambda x: opwright.grad(function(x), x, create_graph=True))
    assert_same(orders(ir.grad(ir.trace(function, x))), expected)

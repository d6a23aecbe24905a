"""Tensors that stand for attributes, and for Python's ints."""

import operator

import numpy as np
import pytest

import opwright
from opwright import ir, ops, tensor

X = tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_a_list_of_ints(dtype):
    three, both = tensor(3, dtype), tensor([2, 3], dtype)[::-1]
    for shape in (both, [three, 2], (three.reshape(1, 1), np.int64(-1))):
        assert ops.reshape(X, shape).shape == X.reshape(shape).shape == (3, 2)
    assert ops.full(three, 0).shape == (3,)
    assert ops.sum(X, tensor(1, dtype)).tolist() == X.sum(tensor([1], dtype)).tolist() == [6, 15]
    assert ops.sum(X, both[:0]).item() == 21
    assert X.sum(both[:0]).tolist() == X.tolist()


def test_a_number_keeps_its_kind_and_its_digits():
    assert ops.full((), tensor(2**62 + 1), "int64").item() == 2**62 + 1
    assert ops.full((), tensor([0.1], "float64"), "float64").item() == 0.1
    assert ops.scale(X, tensor([[2]], "bfloat16"), tensor(True)).tolist() == (2 * X + 1).tolist()
    assert ops.leaky_relu(-X, tensor(0.5)).tolist() == (-X / 2).tolist()
    assert ops.softmax(X, tensor(0)).tolist() == ops.softmax(X, 0).tolist()
    assert ops.sum(X, 1, keepdim=tensor(True)).shape == (2, 1)


def test_backward_uses_the_value_of_the_call(leaf):
    x, factor = leaf(2), tensor(3.0)
    y = ops.scale(x, factor)
    factor += 1
    assert opwright.grad(y.sum(), x)[0].tolist() == [3, 3]
    assert ops.scale_grad(X[0], factor, into=tensor([1.0] * 3)).tolist() == [5, 9, 13]


@pytest.mark.parametrize(
    ("op", "value", "fault"),
    [
        (ops.scale, tensor(2.0, requires_grad=True), "must not require a gradient"),
        (ops.scale, tensor([1.0, 2.0]), r"must have one element, but has shape \(2,\)"),
        (ops.scale, tensor([]), "must have one element"),
        (ops.scale, ops.full((), 1, "float32", "meta"), "must have values"),
        (ops.scale, opwright.sparse.coo([[0]], [1.0], [1]), "must be dense"),
        (ops.reshape, tensor([3.0, 2.0]), "must hold integers, but holds float32"),
        (ops.reshape, tensor([True]), "must hold integers, but holds bool"),
        (ops.reshape, [tensor(3.0), 2], "must hold integers"),
        (ops.reshape, [tensor([3, 2])], "must have one element"),
        (ops.reshape, tensor([[3, 2]]), "must have at most one axis"),
        (ops.reshape, ops.expand(tensor(1), [2**40]), "must have at most"),
    ],
)
def test_a_tensor_that_will_not_do(op, value, fault):
    with opwright.no_grad(), pytest.raises(TypeError, match=rf"^{op.__name__}: \w+ is .*{fault}"):
        op(X, value)


def test_no_gradient_is_lost_in_forward_mode_or_in_a_checkpoint(leaf):
    with pytest.raises(TypeError, match="must not require a gradient"):
        opwright.jvp(lambda factor: ops.scale(X, factor), (tensor(2.0),), (tensor(1.0),))
    with pytest.raises(TypeError, match="must not require a gradient"):
        opwright.checkpoint(lambda x: ops.scale(x, x.sum()), leaf(2)).sum().backward()


def test_a_function_sees_the_read(leaf):
    factor = tensor(2.0)

    class Scaled(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            return ops.scale(x, factor)

        @staticmethod
        def backward(ctx, grad):
            return ops.scale(grad, factor)

    x = leaf(2)
    assert opwright.grad(Scaled.apply(x).sum(), x)[0].tolist() == [2, 2]
    y = Scaled.apply(x)
    factor += 1
    with pytest.raises(RuntimeError, match="modified in place"):
        y.sum().backward()


@pytest.mark.parametrize(
    "function", [ops.sum, lambda x, n: ops.reshape(x, [n + 2, 2]), lambda x, n: x[n:]]
)
def test_a_traced_value_is_never_fixed(function):
    with pytest.raises(RuntimeError, match="trace"):
        ir.trace(function, X, tensor(1))


def test_a_constant_is_guarded():
    factor = tensor(2.0)
    program = ir.trace(lambda x: ops.scale(x, factor), X)
    assert program(X).tolist() == (2 * X).tolist()
    factor.requires_grad = True
    with pytest.raises(RuntimeError, match="requires_grad of a constant"):
        program(X)
    factor.requires_grad = False
    factor += 1
    with pytest.raises(RuntimeError, match="read the values of a constant"):
        program(X)


def test_an_edit_of_a_graph_takes_the_value():
    program, factor = ir.trace(lambda x: ops.scale(x, 2), X), tensor(3.0)
    (step,) = (each for each in program.ops if each.name == "scale")
    step.attrs["scale"] = factor
    factor += 1
    assert program(X).tolist() == (3 * X).tolist()


def test_an_integer_tensor_of_one_element_is_an_index():
    one = tensor([[1]], "uint8")
    assert type(operator.index(one)) is int
    assert ("abc"[one], list(range(tensor(2))), [0] * tensor(2)) == ("b", [0, 1], [0, 0])
    assert X[:, one : tensor(3) : one].tolist() == [[2, 3], [5, 6]]
    assert np.array([tensor([1]), tensor([2])]).shape == (2, 1)
    assert np.arange(3)[tensor([2, 0])].tolist() == [2, 0]
    assert np.arange(1)[tensor([True])].tolist() == [0]


@pytest.mark.parametrize("data", [1.0, True, [1, 2], np.zeros(0, "int64")])
def test_no_other_tensor_is(data):
    with pytest.raises(TypeError, match="only an integer tensor of one element"):
        operator.index(tensor(data))

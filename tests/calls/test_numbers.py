"""Numbers that stand for the tensors of an elementwise formula."""

import itertools
import math
import operator

import numpy as np
import pytest

import opwright
from opwright import ir, ops, tensor
from opwright._dtypes import BY_NAME

MASK = tensor([True, False])
NUMBERS = [True, 3, -1, 300, 2**40, 0.1, 2.5, 1e5, 1e-50, 1e300, math.inf, math.nan, np.float32(2)]
OPERATORS = {
    ops.add: operator.add,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.less_than: operator.lt,
    ops.equal: operator.eq,
}


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("dtype", BY_NAME)
def test_a_number_meets_a_tensor_as_under_an_operator(op, dtype):
    x = tensor([0, 0.1, 1, 2.5, 3, 77.7], dtype)
    for number, step in itertools.product(NUMBERS, (1, -1)):
        args = (x, number)[::step]
        try:
            expected = OPERATORS[op](*args)
        except ValueError:
            if not isinstance(number, float):
                with pytest.raises(ValueError, match=r"the number for \w does not fit"):
                    op(*args)
            continue
        found = op(*args)
        assert found.dtype == expected.dtype, number
        np.testing.assert_array_equal(found.numpy(), expected.numpy(), err_msg=str(number))


@pytest.mark.parametrize(
    ("x", "y", "dtype", "expected"),
    [
        (1.0, 0, "float32", [1, 0]),
        (2**40, False, "int64", [2**40, 0]),
        (True, False, "bool", [True, False]),
        (tensor(1, "float64"), 0.1, "float64", [1, 0.1]),
        (-math.inf, tensor(1, "bfloat16"), "bfloat16", [-math.inf, 1]),
        (0.1, tensor(1, "float16"), "float16", [float(np.float16(0.1)), 1]),
        (tensor(1, "int8"), 0.5, "float32", [1, 0.5]),
        (tensor(1, "int8"), np.array(2), "int8", [1, 2]),
    ],
)
def test_where(x, y, dtype, expected):
    found = ops.where(MASK, x, y)
    assert (found.dtype, found.tolist()) == (dtype, expected)


def test_large_integers_compare_exactly():
    x = tensor([2**62, 2**62 + 1])
    for number in (2**62, 2.0**62):
        assert ops.greater_than(x, number).tolist() == [False, True]
    assert ops.less_than(x, 2**70).tolist() == [True, True]


def test_gradients():
    x = tensor([-1.0, 0.1, 2.0], "float16", requires_grad=True)
    (found,) = opwright.grad(ops.maximum(x, y=0.3).sum() + ops.where(x < 0, x, 0).sum(), x)
    assert (found.dtype, found.tolist()) == ("float16", [1, 0, 1])


def test_in_place():
    x = tensor([1.0, 2.0], "float16")
    assert ops.multiply_(x, 0.1) is x
    assert (x.dtype, x.tolist()) == ("float16", (tensor([1.0, 2.0], "float16") * 0.1).tolist())


def test_on_meta_and_in_a_trace():
    found = ops.where(ops.full([2], 0, "bool", "meta"), 1.0, 0)
    assert (found.place, found.shape) == ("meta", (2,))
    program = ir.trace(lambda x: ops.where(x > 0, ops.minimum(2, x), 0.1), tensor([0.0], "float64"))
    assert [program(tensor([x], "float64")).item() for x in (-1, 1, 3)] == [0.1, 1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.maximum(1, 2), TypeError, "maximum: x may be a number only beside a tensor"),
        (lambda: ops.maximum(1, MASK.numpy()), TypeError, "only beside a tensor"),
        (lambda: ops.where(MASK, 1, "2"), TypeError, "where: y must be an opwright.Tensor"),
        (lambda: ops.where(MASK, 1, None), TypeError, "where: y must be a tensor, but is None"),
        (lambda: ops.where(1, MASK, 0), TypeError, "where: condition must be bool"),
        (lambda: ops.where(MASK, 2**63, 0), ValueError, "x does not fit a tensor of int64"),
        (lambda: ops.where(MASK, 10**400, 0.0), ValueError, "x does not fit"),
        (lambda: ops.add_(1, MASK), TypeError, "add_: x must be an opwright.Tensor"),
        (lambda: ops.matmul(MASK, 1), TypeError, "matmul: y must be an opwright.Tensor"),
        (lambda: ops.add_grad(MASK, MASK, 1), TypeError, "out_grad must be an opwright.Tensor"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()

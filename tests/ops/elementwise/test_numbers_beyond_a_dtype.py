"""Attributes and operands that a tensor's dtype cannot hold: the result is right, or it raises."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opwright import ops, tensor

RELATIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("scale", (0.5,), "scale is 0.5, which does not fit"),
        ("scale", (1, 0.5), "bias is 0.5, which does not fit"),
        ("scale", (1e30,), "scale is 1e.30, which does not fit"),
        ("scale", (np.nan,), "scale is nan"),
        ("pow", (0.5,), "y is 0.5"),
        ("pow", (-1,), "y is -1.*no negative powers"),
        ("clip", (0, 2.5), "max is 2.5"),
        ("clip", (1e39, np.inf), "min is 1e.39"),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integers_refuse_before_anything_is_written(name, attributes, message, dtype):
    x = tensor([10], dtype)
    for variant in (name, f"{name}_"):
        with pytest.raises(ValueError, match=f"{variant}: {message}"):
            getattr(ops, variant)(x, *attributes)
    assert x.item() == 10


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float32"])
def test_a_limit_beyond_every_element_limits_nothing(dtype):
    x = tensor([0, 7, 255], dtype)
    for limits in [(-np.inf, np.inf), (0, 1e39), (-(2**40), 2**40)]:
        assert ops.clip(x, *limits).tolist() == [0, 7, 255]
    assert ops.scale(x, 1.0, 0.0).tolist() == [0, 7, 255]


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul, operator.pow])
def test_an_int_beyond_64_bits_does_not_turn_integers_into_floats(function):
    with pytest.raises(ValueError, match="does not fit a tensor of int64"):
        function(tensor([1]), 2**63)


def test_float32_meets_a_number_beyond_its_range():
    small, large = tensor([1e-30, 0.0]), tensor([1e30, 0.0])
    in_place = tensor([1e-30, 0.0])
    in_place *= 1e50
    for found in (small * 1e50, small / 1e-50, in_place, large * 1e-10):
        assert found.dtype == "float32"
        assert_allclose(found, [1e20, 0], rtol=1e-6)
    for found in (large * 1e-50, large / 1e50, ops.leaky_relu(-large, -1e-50)):
        assert_allclose(found, [1e-20, 0], rtol=1e-6)
    assert_allclose(1e50 / large, [1e20, np.inf], rtol=1e-6)
    assert ops.round(large, -39).tolist() == ops.round(large, -400).tolist() == [0, 0]
    for refused in (lambda: 1e39**small, lambda: tensor([0]) * 1e39):
        with pytest.raises(ValueError, match="does not fit a tensor of float32"):
            refused()


@pytest.mark.parametrize("relation", RELATIONS)
@pytest.mark.parametrize(
    ("dtype", "values", "numbers"),
    [
        ("float16", [0, 1, np.inf], [1e5, 1e-10]),
        ("float32", [0, 1, np.inf], [1e39, 1e-50, -1e-50]),
        ("int64", [2**53, 2**53 + 1, 2**63 - 1, -(2**63)], [2.0**53, 2**63, -(2.0**63), np.nan]),
    ],
)
def test_comparisons_are_exact(relation, dtype, values, numbers):
    for number in numbers:
        expected = [relation(each, number) for each in values]
        assert relation(tensor(values, dtype), number).tolist() == expected

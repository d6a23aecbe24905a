"""The ops that need no tensor's elements, against NumPy."""

import numpy as np
import pytest

from opwright import ops, tensor


def assert_same(found, expected):
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("name", ["zeros_like", "ones_like"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_like(name, shape):
    x = np.full(shape, np.nan)
    for dtype in (None, "bool", "int8"):
        found = getattr(ops, name)(tensor(x, requires_grad=True), dtype)
        assert_same(found, getattr(np, name)(x, dtype))
        assert not found.requires_grad


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64"])
def test_eye(dtype):
    for rows, columns in np.ndindex(4, 4):
        assert_same(ops.eye(rows, columns, dtype), np.eye(rows, columns, dtype=dtype))
    assert_same(ops.eye(3, -1, dtype), np.eye(3, dtype=dtype))


def test_eye_takes_only_sizes():
    with pytest.raises(ValueError, match="cannot have 2 rows and -2 columns"):
        ops.eye(2, -2)
    with pytest.raises((TypeError, ValueError), match=r"2\.5"):
        ops.eye(2.5, 2)

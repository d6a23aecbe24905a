"""isclose, allclose, equal_all and nextafter, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwright import ops, tensor

POINTS = np.array([0, -0.0, 1, 1.05, 1.2, -1, 6e-8, 65504, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("tolerances", [(1e-5, 1e-8), (0.18, 0), (0, 0.1), (0, 0)])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_isclose(tolerances, equal_nan):
    found = ops.isclose(tensor(POINTS[:, None]), tensor(POINTS), *tolerances, equal_nan)
    expected = np.isclose(POINTS[:, None], POINTS, *tolerances, equal_nan)
    assert_array_equal(found.numpy(), expected, strict=True)
    assert ops.allclose(tensor(POINTS), tensor(POINTS), *tolerances, equal_nan).item() == equal_nan


def test_a_tolerance_cannot_be_negative():
    for name in ("rtol", "atol"):
        with pytest.raises(ValueError, match=f"allclose: .*{name} must be 0 or more"):
            ops.allclose(tensor(1.0), tensor(1.0), **{name: -1})


@pytest.mark.parametrize(
    ("a", "b"),
    [([1, 2], [1.0, 2.0]), ([1, 2], [1, 3]), ([1], [[1]]), ([], []), (np.nan, np.nan), (3, 3)],
)
def test_equal_all(a, b):
    found = ops.equal_all(tensor(a), tensor(b))
    assert (found.shape, found.dtype, found.item()) == ((), "bool", np.array_equal(a, b))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_nextafter(dtype):
    points = np.append(POINTS, np.finfo(dtype).smallest_subnormal).astype(dtype)
    found = ops.nextafter(tensor(points[:, None]), tensor(points)).numpy()
    with np.errstate(over="ignore"):
        assert_array_equal(found, np.nextafter(points[:, None], points), strict=True)


def test_nextafter_steps_in_the_dtype_of_its_result():
    one = tensor(1.0, "bfloat16")
    assert ops.nextafter(one, tensor(2)).item() == 1 + 2**-7
    assert ops.nextafter(one, tensor(2.0, "float64")).item() == 1 + 2**-52

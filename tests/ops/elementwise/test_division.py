"""remainder and floor_divide, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwright import ops, tensor

EDGES = [0.0, 1e-40, 0.1, 0.3, 1.0, 3.0, 2.0**24, 2.0**28, 1e30, np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["remainder", "floor_divide"])
def test_floats_are_exact_and_keep_the_sign_of_zero(name, dtype):
    rng, edges = np.random.default_rng(0), np.array([*EDGES, *np.negative(EDGES)])
    y = rng.normal(size=5000)
    ordinary = rng.normal(size=5000) * 10.0 ** rng.uniform(-9, 6, 5000), y
    near_multiples = rng.integers(-99, 99, 5000) * y, y
    for pair in (ordinary, near_multiples, np.meshgrid(edges, edges)):
        a, b = (each.astype(dtype) for each in pair)
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(a.astype("float64"), b.astype("float64")).astype(dtype)
        found = getattr(ops, name)(tensor(a), tensor(b)).numpy()
        assert_array_equal(found, expected)
        assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("name", ["remainder", "remainder_", "floor_divide", "floor_divide_"])
def test_integers_refuse_zero_before_anything_is_written(name):
    x = tensor([7, 8])
    with pytest.raises(ValueError, match=f"{name}: y holds a zero"):
        getattr(ops, name)(x, tensor([2, 0], "int8"))
    assert x.tolist() == [7, 8]

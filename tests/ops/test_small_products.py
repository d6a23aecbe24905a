"""Small matrix products have loops of their own, with a case for each edge of a tile."""

import itertools

import numpy as np
import pytest

import opwright
from opwright import ops

SIDES = [3, 4, 7, 8, 9, 16, 17, 32, 35, 128, 129]


def whole_numbers(rows, columns, dtype, transposed=False):
    """Their products are exact. The tensor is a view, with NaN beyond each of its rows."""
    shape = (columns, rows) if transposed else (rows, columns)
    padded = np.full((shape[0], shape[1] + 3), np.nan, dtype)
    padded[:, :-3] = np.random.default_rng(shape).integers(-9, 10, shape)
    array, tensor = padded[:, :-3], opwright.tensor(padded)[:, :-3]
    return (array.T, ops.transpose(tensor, [1, 0])) if transposed else (array, tensor)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transposed", list(itertools.product([False, True], repeat=2)))
def test_every_edge_is_exact(dtype, transposed):
    for m, n, k in itertools.product(SIDES, SIDES, [1, 5, 128, 129]):
        a, x = whole_numbers(m, k, dtype, transposed[0])
        b, y = whole_numbers(k, n, dtype, transposed[1])
        c, z = whole_numbers(m, n, dtype)
        np.testing.assert_array_equal(ops.matmul(x, y).numpy(), a @ b)
        scaled = ops.addmm(z, x, y, beta=0.5, alpha=-2.0)
        np.testing.assert_array_equal(scaled.numpy(), 0.5 * c - 2 * a @ b)

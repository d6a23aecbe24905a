"""Small and large matrix products have loops of their own, with a case for each edge of a tile."""

import itertools
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import opwright
from opwright import ops

SIDES = [3, 4, 7, 8, 9, 16, 17, 32, 35, 128, 129]
TRANSPOSITIONS = list(itertools.product([False, True], repeat=2))
LARGE = [
    # Each width of a last panel, and each height of a last tile and band.
    *((70, n, 1100) for n in [15, 16, 17, 32, 33, 47, 48, 49, 64, 65, 81, 96, 97]),
    *((m, 200, 800) for m in [7, 8, 9, 10, 11, 12, 13, 14, 63, 64, 65, 129]),
    # One block of b and several, in depth and in width.
    *((21, n, k) for n in [576, 577, 1201] for k in [255, 256, 257, 513]),
    (1100, 1000, 1),
    (9, 150_001, 1),
    (2, 3, 200_000),
    (30_001, 2, 19),
]


def whole_numbers(rows, columns, dtype, transposed=False):
    """Their products are exact. The tensor is a view, with NaN beyond each of its rows."""
    shape = (columns, rows) if transposed else (rows, columns)
    padded = np.full((shape[0], shape[1] + 3), np.nan, dtype)
    padded[:, :-3] = np.random.default_rng(shape).integers(-9, 10, shape)
    array, tensor = padded[:, :-3], opwright.tensor(padded)[:, :-3]
    return (array.T, ops.transpose(tensor, [1, 0])) if transposed else (array, tensor)


def assert_exact(m, n, k, dtype, transposed):
    a, x = whole_numbers(m, k, dtype, transposed[0])
    b, y = whole_numbers(k, n, dtype, transposed[1])
    c, z = whole_numbers(m, n, dtype)
    np.testing.assert_array_equal(ops.matmul(x, y).numpy(), a @ b)
    scaled = ops.addmm(z, x, y, beta=0.5, alpha=-2.0)
    np.testing.assert_array_equal(scaled.numpy(), 0.5 * c - 2 * a @ b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transposed", TRANSPOSITIONS)
def test_every_small_edge_is_exact(dtype, transposed):
    for m, n, k in itertools.product(SIDES, SIDES, [1, 5, 128, 129]):
        assert_exact(m, n, k, dtype, transposed)


@pytest.mark.parametrize("transposed", TRANSPOSITIONS)
def test_every_large_edge_is_exact(transposed):
    for m, n, k in LARGE:
        assert_exact(m, n, k, "float32", transposed)


def test_a_large_product_keeps_infinities_to_their_row_and_column():
    a, b = np.ones((67, 300), "float32"), np.ones((300, 83), "float32")
    a[-1, -1] = b[0, -1] = np.inf
    expected = np.full((67, 83), 300, "float32")
    expected[-1, :] = expected[:, -1] = np.inf
    # Memory that the result may reuse must not be read.
    opwright.tensor(np.full_like(expected, np.nan))
    found = ops.matmul(opwright.tensor(a), opwright.tensor(b))
    np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the loops are for x86-64")
@pytest.mark.parametrize("threads", ["1", "3"])
def test_our_loops_agree_where_openblas_would_be_chosen(threads):
    # Whoever made the CPU, they take over from OpenBLAS's AVX2 routines.
    settings = {"OPENBLAS_CORETYPE": "Haswell", "OPWRIGHT_NUM_THREADS": threads}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not openblas"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()

"""Thin products and 16-bit ones. Each has loops of its own, for each vector width."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ops, tensor

HALVES = ["float16", "bfloat16"]
# Each is m, n, k.
THIN = [
    *itertools.product([1, 2, 3, 7, 8], [1, 7, 8, 17, 33, 70], [3, 4, 9, 16, 37]),
    *itertools.product([9, 70], [1, 3, 8], [3, 8, 37]),
    # Several buffers, along each axis.
    *[(1, 4200, 9), (7, 1100, 20), (1100, 7, 20), (5, 40, 1700), (1, 5, 4200)],
    # Outer products.
    *[(m, n, k) for m in [1, 11] for n in [64, 211] for k in [1, 2, 8]],
    (9, 1100, 8),
]
PANELLED = [
    *[(m, n, k) for m, n in [(9, 9), (16, 17), (23, 33), (24, 97)] for k in [1, 2, 31, 33, 64]],
    # Several blocks, along each axis.
    *[(9, 1601, 11), (531, 50, 13), (135, 401, 769), (521, 801, 9)],
]


def layouts(array, dtype):
    """Tensors that store it by rows and by columns, with NaN between."""

    def padded(rows):
        return tensor(np.pad(rows, [(0, 0), (1, 2)], constant_values=np.nan), dtype)[:, 1:-2]

    return padded(array), padded(array.T).T


def rounded(array, dtype):
    return tensor(array, dtype).numpy()


@pytest.mark.parametrize(
    ("dtype", "shapes"), [*((each, THIN) for each in TOLERANCES), *((h, PANELLED) for h in HALVES)]
)
def test_exact_sums_are_rounded_once(dtype, shapes):
    rng = np.random.default_rng(0)
    for m, n, k in shapes:
        a, b, c = (rng.integers(-15, 16, shape).astype(float) for shape in [(m, k), (k, n), (m, n)])
        product = a @ b
        plain, scaled = rounded(product, dtype), rounded(0.5 * c - 2 * product, dtype)
        for x, y in itertools.product(layouts(a, dtype), layouts(b, dtype)):
            assert np.array_equal((x @ y).numpy(), plain), (m, n, k)
            found = ops.addmm(tensor(c, dtype), x, y, 0.5, -2)
            assert np.array_equal(found.numpy(), scaled), (m, n, k)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 37, 37), (37, 3, 37), (19, 70, 3), (19, 53, 37)])
def test_an_infinity_stays_in_its_row_or_column(dtype, m, n, k):
    for position in (0, k // 2, k - 1):
        a, b = np.ones((m, k)), np.ones((k, n))
        a[-1, position] = np.inf if m > 1 else 1
        b[position, -1] = np.inf
        expected = (a[:, :, None] * b).sum(1)
        for x, y in itertools.product(layouts(a, dtype), layouts(b, dtype)):
            assert_array_equal((x @ y).numpy(), expected)


@pytest.mark.parametrize(("small", "other"), [(-130, 100), (-133, 0), (-66, -66), (-60, -70)])
def test_bfloat16_keeps_subnormals(small, other):
    a, b = np.ones((40, 65)), np.full((65, 100), 2.0**other)
    a[17] = 2.0**small
    expected = rounded(a @ b, "bfloat16")
    assert expected[17].all()
    for x, y in itertools.product(layouts(a, "bfloat16"), layouts(b, "bfloat16")):
        assert_array_equal((x @ y).numpy(), expected)
        assert_array_equal((y.T @ x.T).numpy(), expected.T)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("m", [1, 9])
def test_a_long_sum_is_float32_throughout(dtype, m):
    # The first half alone would overflow float16, and hide the last term from bfloat16.
    terms = np.concatenate([np.full(20_000, 8.0), np.full(20_000, -8.0), [3.0]])
    x, y = tensor(np.tile(terms, (m, 1)), dtype), ops.full([len(terms), 9], 1, dtype)
    assert_array_equal((x @ y).numpy(), np.full((m, 9), 3))
    # And so is one over a batch.
    weight = tensor(np.ones((2, 1, 1)), dtype, requires_grad=True)
    out = tensor(np.tile(terms.reshape(-1, 1, 1, 1), (1, 2, 1, 1)), dtype) @ weight
    assert opwright.grad(out, weight, ops.full(out.shape, 1, dtype))[0].tolist() == [[[3]]] * 2


@pytest.mark.parametrize("k", [30_000, 400_000])
@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 8), (2, 9)])
def test_a_long_thin_sum_stays_accurate(m, n, k):
    a, b = np.full((m, k), np.float32(0.1)), np.ones((k, n), "float32")
    for x, y in itertools.product(layouts(a, "float32"), layouts(b, "float32")):
        assert_allclose((x @ y).numpy(), k * float(a[0, 0]), rtol=1e-5)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shapes", [[(70,), (70, 90)], [(90, 70), (70,)], [(3, 1, 9, 70), (4, 70, 33)], [(70,), (70,)]]
)
def test_gradients_of_vectors_and_batches(dtype, shapes):
    out_shape = (np.empty(shapes[0]) @ np.zeros(shapes[1])).shape
    (x, y, g), arrays = draw(dtype, *shapes, out_shape)
    a, b, d = (tensor(each, requires_grad=True) for each in arrays)
    with opwright.composite_gradients():
        expected = [each.numpy() for each in opwright.grad(a @ b, [a, b], d)]
    assert_close(
        [x @ y, *opwright.grad(x @ y, [x, y], g)], [arrays[0] @ arrays[1], *expected], dtype
    )


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("shape", [(), (1,), (29,), (1, 29), (31, 1), (1, 1), (31, 29)])
def test_addmm_sums_and_scales_its_gradient_before_rounding(dtype, shape):
    g = np.random.default_rng(0).integers(0, 100, (31, 29)).astype(float)
    start = tensor(np.zeros(shape), dtype, requires_grad=True)
    out = ops.addmm(start, ops.full([31, 2], 1, dtype), ops.full([2, 29], 1, dtype), 0.75)
    axes = tuple(i for i, size in enumerate((1, 1, *shape)[-2:]) if size == 1)
    expected = rounded(0.75 * g.sum(axes).reshape(shape), dtype)
    assert_array_equal(opwright.grad(out, start, tensor(g, dtype))[0].numpy(), expected)


@pytest.mark.parametrize(("level", "threads"), [("baseline", "1"), ("avx2", "3")])
def test_the_narrower_loops_agree(level, threads):
    settings = {
        "OPWRIGHT_CPU": level,
        "OPWRIGHT_NUM_THREADS": threads,
        "OMP_WAIT_POLICY": "passive",
    }
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not narrower"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()

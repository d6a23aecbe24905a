"""matmul and addmm. Small and large products have loops of their own, so each edge has a case."""

import functools
import itertools
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from gradients import evaluate, values
from ops.against_numpy import TOLERANCES, assert_close, draw
from ops.tenths import TENTH, assert_tenths
from opwright import ops, tensor
from samples import spread

SIDES = [3, 4, 7, 8, 9, 16, 17, 32, 35, 128, 129]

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


def padded_view(array):
    """A view with NaN beyond each of its rows."""
    padded = np.full((array.shape[0], array.shape[1] + 3), np.nan, array.dtype)
    padded[:, :-3] = array
    return opwright.tensor(padded)[:, :-3]


def whole_numbers(rows, columns, dtype):
    """An array whose products are exact, and tensors that store it by rows and by columns."""
    rng = np.random.default_rng([rows, columns])
    array = rng.integers(-9, 10, (rows, columns), "int8").astype(dtype)
    return array, (padded_view(array), ops.transpose(padded_view(array.T), [1, 0]))


def assert_exact(m, n, k, dtype, make=whole_numbers):
    (a, xs), (b, ys), (c, (z, _)) = make(m, k, dtype), make(k, n, dtype), make(m, n, dtype)
    product = a @ b
    scaled = 0.5 * c - 2 * product
    for x, y in itertools.product(xs, ys):
        assert np.array_equal(ops.matmul(x, y).numpy(), product), (m, n, k)
        assert np.array_equal(ops.addmm(z, x, y, beta=0.5, alpha=-2.0).numpy(), scaled), (m, n, k)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("k", [1, 5, 128, 129])
def test_every_small_edge_is_exact(dtype, k):
    make = functools.cache(whole_numbers)
    for m, n in itertools.product(SIDES, SIDES):
        assert_exact(m, n, k, dtype, make)


def test_every_large_edge_is_exact():
    for m, n, k in LARGE:
        assert_exact(m, n, k, "float32")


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
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "edge_is_exact or infinities"]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_addmm(dtype):
    (bias, x, y, g), (b, a, c, d) = draw(dtype, (29,), (67, 131), (67, 29), (131, 29))
    out = ops.addmm(bias, x.T, y, 0.5, -2)
    expected = [0.5 * b - 2 * a.T @ c, 0.5 * d.sum(0), -2 * c @ d.T, -2 * a @ d]
    assert_close([out, *opwright.grad(out, [bias, x, y], g)], expected, dtype)


def test_addmm_does_not_read_input_when_beta_is_zero():
    x = tensor([[2.0]])
    assert ops.addmm(tensor([np.nan]), x, x, beta=0).tolist() == [[4]]


def test_addmm_in_place_may_read_its_target():
    x = tensor([[1.0, 2.0], [3.0, 4.0]])
    assert ops.addmm_(x, x, x) is x
    assert x.tolist() == [[8, 12], [18, 26]]


def test_bad_arguments():
    m, v = ops.full([2, 3], 1), ops.full([3], 1)
    for error, message, op, *args in [
        (ValueError, "x and y must", ops.addmm, v, m, m),
        (ValueError, "input must broadcast", ops.addmm, v, m, m.T),
        (ValueError, "out_grad", ops.addmm_grad, v, m.T, m, m),
    ]:
        with pytest.raises(error, match=message):
            op(*args)


def leaf(values, dtype="float64"):
    return tensor(values, dtype, requires_grad=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matmul_takes_any_strides(dtype):
    a, b = spread(3, 70, 66).astype(dtype), spread(66, 140).astype(dtype)
    lefts = [
        a,
        a[1, ::2],
        a[:, ::-1],
        np.asfortranarray(a),
        a[0, :1],
        np.broadcast_to(a[0, 0], (5, 66)),
    ]
    for left, right in itertools.product(
        lefts, [b, b[:, ::2], np.asfortranarray(b), b[:, 3], b[:, :1]]
    ):
        found = opwright.from_dlpack(left) @ opwright.from_dlpack(right)
        assert_allclose(found, left @ right, atol=1e-4 if dtype == "float32" else 1e-12)


def test_empty_operands_give_zero_gradients():
    a, b, y = leaf([[1.0, 2.0, 3.0]]), leaf(np.ones((0, 3))), leaf(np.ones((3, 2)))
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.shape) == ([[0, 0, 0]], (0, 3))
    (b.detach() @ y).sum().backward()
    assert_array_equal(y.grad, np.zeros((3, 2)))


M, V = tensor(np.ones((2, 3))), tensor(np.ones(2))
LABELS, WHOLE = tensor([[0], [1]]), tensor([[1, 2, 3]])

MISTAKES = [
    ("matmul", (M, M), ValueError, "3 columns.*2 rows"),
    ("matmul", (WHOLE, M.T), TypeError, "x must have a floating dtype"),
    ("matmul", (M, M, "no"), TypeError, "transpose_x must be a bool, but is str"),
    ("matmul_grad", (M, M.T, M), ValueError, r"out_grad must have shape \[2, 2\]"),
]


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize(("name", "args", "error", "message"), MISTAKES)
def test_mistakes_name_the_op_and_the_argument(name, args, error, message, mode):
    with mode(), pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*args)


def test_a_wrong_argument_count_shows_the_signature():
    for args in [(M,), (M, M, False, False, False)]:
        with pytest.raises(TypeError, match=r"matmul\(x: Tensor, y: Tensor, transpose_x"):
            ops.matmul(*args)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 2), (70, 65)])
def test_a_long_product_of_random_matrices(m, n, transposed):
    rng = np.random.default_rng(0)
    x, y, start = (rng.random(shape, "float32") for shape in [(m, 33_001), (33_001, n), (m, n)])
    left, right = (tensor(a.T.copy()).T if transposed else tensor(a) for a in (x, y))
    found = ops.addmm(tensor(start), left, right, 1000, 0.5)
    assert_allclose(values(found), 1000 * start + 0.5 * x.astype("float64") @ y, rtol=2e-6)


def test_a_product_that_is_broadcast_over_a_long_batch():
    ones = ops.full([20_000, 2, 1, 1], 1)
    assert_tenths(evaluate(lambda w: ones @ w, [np.ones((2, 1, 1))], TENTH)[1], 20_000)

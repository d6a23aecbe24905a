"""Vector norms against NumPy, and their gradients at zeros, ties and extreme sizes."""

import numpy as np
import pytest

from gradients import both_paths, evaluate
from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ops, tensor
from opwright.testing import check_op
from samples import spread


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("p", [2, 1, 3, 0.75, -1, 0, np.inf, -np.inf])
def test_p_norm(p, dtype):
    (x,), (a,) = draw(dtype, (3, 37, 5))
    for axis in (0, 1, -1):
        for keepdim in (False, True):
            found = ops.p_norm(x, p, axis, keepdim=keepdim)
            assert_close([found], [np.linalg.norm(a, p, axis, keepdim)], dtype)
    assert_close([ops.p_norm(x, p, asvector=True)], [np.linalg.norm(a.ravel(), p)], dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_others(dtype):
    (x, y), (a, b) = draw(dtype, (3, 37, 5), (37, 1))
    length = np.sqrt((a * a).sum(1, keepdims=True) + 0.5)
    slices = np.linalg.norm(a, axis=(0, 2), keepdims=True)
    pairs = [
        (ops.frobenius_norm(x, [2, 0], True, False), slices),
        (ops.frobenius_norm(x, [1], False, True), np.linalg.norm(a)),
        (ops.l1_norm(x), np.abs(a).sum()),
        (ops.dist(x, y, 3), np.linalg.norm((a - b).ravel(), 3)),
        *zip(ops.norm(x, 1, 0.5, False), [a / length, length], strict=True),
        (ops.renorm(x, 2, 1, 4), a * np.minimum(4 / slices, 1)),
        (ops.renorm(y[:, 0], np.inf, 0, 1), b[:, 0].clip(-1, 1)),
        (ops.clip_by_norm(x, 2), a * 2 / np.linalg.norm(a)),
        (ops.clip_by_norm(x, 100), a),
        (ops.mean_all(x), a.mean()),
        (ops.reduce_as(x, y), a.sum((0, 2))[:, None]),
        (ops.reduce_as(x, x), a),
    ]
    assert_close(*zip(*pairs, strict=True), dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_16_bit_gradients(axis, dtype):
    # Their squares are beyond float16.
    a = 300 * draw(dtype, (3, 37))[1][0]
    _, slope = evaluate(lambda x: ops.p_norm(x, 2, axis), [a], dtype=dtype)
    expected = a / np.linalg.norm(a, axis=axis, keepdims=True)
    np.testing.assert_allclose(slope, expected, TOLERANCES[dtype])


def test_spectral_norm_converges_to_the_largest_singular_value():
    (w, u, v), (a, _, _) = draw("float64", (2, 3, 2), (3,), (4,))
    largest = np.linalg.norm(a.transpose(1, 0, 2).reshape(3, 4), 2)
    np.testing.assert_allclose(ops.spectral_norm(w, u, v, 1, 100).numpy(), a / largest)


def test_l1_norm_of_a_matrix_has_every_gradient():
    check_op(ops.l1_norm, spread(2, 2), reference=lambda x: np.abs(x).sum())


@both_paths
@pytest.mark.parametrize("p", [2, 1, 3, 0.5, -1, 0, np.inf, -np.inf])
def test_zeros_have_no_gradient(p, path):
    out, slope = evaluate(lambda x: ops.p_norm(x, p), [[[0, 0], [0, -3]]], path=path)
    np.testing.assert_allclose(out, [0, 0 if p < 0 else 1 if p == 0 else 3], rtol=1e-6)
    np.testing.assert_allclose(slope, [[0, 0], [0, -1 if p > 0 else 0]], rtol=1e-6)


def test_zeros_are_not_scaled():
    for function in (lambda x: ops.clip_by_norm(x, 0), lambda x: ops.norm(x, 0, 1, True)[0]):
        np.testing.assert_array_equal(evaluate(function, [[0, 0]]), [[0, 0], [1, 1]])


def test_ties_share_the_gradient():
    _, slope = evaluate(lambda x: ops.p_norm(x, np.inf), [[2, -2, 1]])
    assert slope.tolist() == [0.5, -0.5, 0]


@both_paths
@pytest.mark.parametrize(
    ("dtype", "unit"),
    [("float32", 1e30), ("float32", 1e-30), ("float64", 1e300), ("float64", 1e-300)],
)
def test_nothing_overflows_or_underflows(dtype, unit, path):
    x = np.array([3.0, -4.0])
    for p in (2, 3, 200, -2):
        norm = np.linalg.norm(x, p)
        out, slope = evaluate(lambda x, p=p: ops.p_norm(x, p), [x * unit], dtype=dtype, path=path)
        np.testing.assert_allclose(out / unit, norm, rtol=1e-6)
        np.testing.assert_allclose(slope, np.sign(x) * np.abs(x / norm) ** (p - 1), rtol=1e-4)
    out, slope = evaluate(lambda x: ops.norm(x, 0, 0, False)[0], [x * unit], dtype=dtype, path=path)
    np.testing.assert_allclose([out, slope * unit], [x / 5, [0.224, 0.168]], rtol=1e-5)


def test_clipping_a_huge_vector_keeps_its_gradient():
    out, slope = evaluate(lambda x: ops.clip_by_norm(x, 1), [[3e30, -4e30]])
    np.testing.assert_allclose([out, slope * 1e30], [[0.6, -0.8], [0.224, 0.168]], rtol=1e-5)


def test_nan_and_infinity():
    x = tensor([[np.nan, 1], [np.inf, 1], [np.inf, np.nan]])
    for p in (2, 1, 3, np.inf):
        np.testing.assert_array_equal(ops.p_norm(x, p).numpy(), [np.nan, np.inf, np.nan])
    assert ops.p_norm(x, 0).numpy().tolist() == [2, 2, 2]


def test_empty_and_0d():
    for p in (2, 0):
        out, slope = evaluate(lambda x, p=p: ops.p_norm(x, p), [np.ones((2, 0))])
        assert (out.tolist(), slope.shape) == ([0, 0], (2, 0))
    assert evaluate(ops.p_norm, [-2]) == [2, -1]
    assert evaluate(lambda x: ops.frobenius_norm(x, [0], False, False), [-2]) == [2, -1]
    assert ops.renorm(ops.ones([2, 0]), np.inf, 0, 1).shape == (2, 0)


X = ops.ones([2, 3])


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("p_norm", (X, 2, 2), IndexError, "axis"),
        ("p_norm", (X, np.nan), ValueError, "NaN"),
        ("p_norm", (X, 2, 0, 1e-3), ValueError, "epsilon"),
        ("p_norm", (tensor([1]),), TypeError, "floating"),
        ("p_norm", (X[:0], -1, 0), ValueError, "empty axis"),
        ("frobenius_norm", (X, [0, -2], False, False), ValueError, "twice"),
        ("norm", (X, 0, -1, False), ValueError, "epsilon"),
        ("renorm", (X, 0, 0, 1), ValueError, "p must be positive"),
        ("clip_by_norm", (X, -1), ValueError, "max_norm"),
        ("spectral_norm", (X, X[0], X[0]), ValueError, "2 and 3 elements"),
        ("spectral_norm", (X, X[:, 0], X[0], 0, -1), ValueError, "power_iters"),
        ("reduce_as", (X, X[:, 0]), ValueError, "does not broadcast"),
    ],
)
def test_errors(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*args)


def test_clip_by_norm_spreads_a_nan():
    assert np.isnan(ops.clip_by_norm(tensor([np.nan, 100.0, 3.0]), 1.0).numpy()).all()

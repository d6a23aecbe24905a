"""The scans against NumPy, and their gradients at zeros, ties and infinities."""

import numpy as np
import pytest

from gradients import both_paths, evaluate
from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ops, tensor

INF, NAN = np.inf, np.nan


def accumulated(function, a, axis, exclusive, reverse):
    lines = np.moveaxis(a, axis, 0)[:: -1 if reverse else 1]
    start = np.full_like(lines[:1], function.identity)
    totals = function.accumulate(np.concatenate([start, lines]))
    return np.moveaxis((totals[:-1] if exclusive else totals[1:])[:: -1 if reverse else 1], 0, axis)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exclusive", [False, True])
def test_values(exclusive, reverse, dtype):
    (x,), (a,) = draw(dtype, (3, 205, 5))
    for axis in (0, 1, -1):
        expected = accumulated(np.multiply, a, axis, exclusive, reverse)
        assert_close([ops.cumprod(x, axis, exclusive, reverse)], [expected], dtype)
        expected = accumulated(np.logaddexp, a, axis, exclusive, reverse)
        found = ops.logcumsumexp(x, axis, False, exclusive, reverse).numpy()
        np.testing.assert_allclose(found.astype("float64"), expected, TOLERANCES[dtype], 1e-12)


def test_linear_scan():
    x, gates = tensor([[1.0, 2, 3], [4, 5, 6]]), tensor([[10.0, 100], [0, -1]])
    assert ops.linear_scan(x, gates).numpy().tolist() == [[1, 12, 1203], [4, 5, 1]]
    assert ops.linear_scan(x, gates, 1, True).numpy().tolist() == [[3021, 302, 3], [4, -1, 6]]


@both_paths
def test_nothing_past_a_zero_gets_a_gradient(path):
    # The product of the rest is beyond float32.
    _, slope = evaluate(lambda x: ops.cumprod(x, 0), [[3, 0, 0, *[2] * 200]], path=path)
    assert slope.tolist() == [1, 3, *[0] * 201]


def test_even_if_the_rest_is_beyond_float64():
    _, slope = evaluate(lambda x: ops.cumprod(x, 0), [[3, 0, 0, *[1e30] * 20]])
    assert slope.tolist() == [1, 3, *[0] * 21]


def test_logcumsumexp_at_extremes():
    x = [-INF, -INF, 1e4, 1e4, -1e4, -INF]
    out, slope = evaluate(ops.logcumsumexp, [x])
    np.testing.assert_allclose(out, np.logaddexp.accumulate(x), rtol=1e-7)
    np.testing.assert_allclose(slope, [0, 0, 2.5, 1.5, 0, 0], rtol=1e-6)
    found = ops.logcumsumexp(tensor([0, -50, INF, INF, NAN, 1])).numpy()
    np.testing.assert_allclose(found, [0, np.exp(-50), INF, INF, NAN, NAN], rtol=1e-6)


@pytest.mark.parametrize(("op", "sign"), [(ops.cummax, 1), (ops.cummin, -1)])
def test_ties_and_nans(op, sign):
    x = sign * np.array([-INF, 1, 1, 0, NAN, 3, NAN])
    out, indices = op(tensor(x), 0, "int32")
    assert (indices.dtype, indices.numpy().tolist()) == ("int32", [0, 1, 2, 2, 4, 4, 6])
    np.testing.assert_array_equal(out.numpy(), x[indices.numpy()])
    assert evaluate(lambda x: op(x)[0], [x])[1].tolist() == [1, 1, 2, 0, 2, 0, 1]


@both_paths
@pytest.mark.parametrize("shape", [(), (1,), (2, 0), (0, 2)])
def test_empty_and_single_elements(shape, path):
    x = np.full(shape, 3.0)
    for function, expected in [
        (lambda x: ops.cumprod(x, -1), [x, x / 3]),
        (lambda x: ops.cumprod(x, -1, True), [x / 3, 0 * x]),
        (lambda x: ops.cummax(x)[0], [x, x / 3]),
        (ops.logcumsumexp, [x, x / 3]),
        (lambda x: ops.logcumsumexp(x, exclusive=True), [-INF * x, 0 * x]),
    ]:
        np.testing.assert_array_equal(evaluate(function, [x], path=path), expected, strict=True)


X = ops.ones([2, 3])


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("cumprod", (X, 2), IndexError, "dim"),
        ("cummax", (X, 0, "float32"), TypeError, "dtype"),
        ("logcumsumexp", (X, 1, True), IndexError, "axis"),
        ("linear_scan", (X, X), ValueError, "gates must have shape"),
    ],
)
def test_errors(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*args)

"""Float64 values, limits and higher orders. test_against_mpmath.py covers float32's range."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops, tensor

mp = pytest.importorskip("mpmath")

REALS = [1e-20, 0.3, 0.5, 1.9, 9.99, 10.01, 19.9, 20.1, 55.5, 712.5, -0.2, -2.5, -11.3, -30.75]
TRUTH = {
    "lgamma": lambda x: mp.log(abs(mp.gamma(x))),
    "digamma": mp.digamma,
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) / mp.exp(abs(x)),
    "i1e": lambda x: mp.besseli(1, x) / mp.exp(abs(x)),
}


def doubles(values, requires_grad=False):
    return tensor(values, "float64", requires_grad=requires_grad)


def exactly(function, *columns):
    with mp.workprec(120):
        return [float(function(*map(mp.mpf, row))) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("name", TRUTH)
def test_doubles_keep_their_digits(name):
    assert_allclose(getattr(ops, name)(doubles(REALS)), exactly(TRUTH[name], REALS), rtol=2e-14)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 10, 200])
def test_polygamma(n):
    points = REALS[7:10] if n > 100 else REALS
    expected = exactly(lambda x: mp.psi(n, x), points)
    assert_allclose(ops.polygamma(doubles(points), n), expected, rtol=1e-12)


def test_erfinv():
    points = [1e-300, 1e-9, -0.2, 0.5, 0.9, -0.999, 1 - 1e-9, 1 - 2**-53]
    assert_allclose(ops.erfinv(doubles(points)), exactly(mp.erfinv, points), rtol=1e-15)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "attributes", "points", "expected"),
    [
        ("lgamma", (), [0, -3, 1, 2, inf, -inf], [inf, inf, 0, 0, inf, inf]),
        ("digamma", (), [0, -0.0, -3, inf, -inf], [-inf, inf, nan, inf, nan]),
        ("polygamma", (1,), [0, -3, inf], [inf, inf, 0]),
        ("polygamma", (2,), [0, -3, inf], [-inf, -inf, 0]),
        ("polygamma", (2**24 - 2,), [0.5, -0.25, -0.75, 1e30], [-inf, inf, -inf, 0]),
        ("erfinv", (), [0, 1, -1, 1.5, -inf], [0, inf, -inf, nan, nan]),
        ("i0", (), [0, 800, -inf], [1, inf, inf]),
        ("i1", (), [0, -800, inf], [0, -inf, inf]),
        ("i0e", (), [0, -inf], [1, 0]),
        ("i1e", (), [0, inf], [0, 0]),
        ("logit", (0,), [0, 0.5, 1, -1, 2, inf], [-inf, 0, inf, nan, nan, nan]),
    ],
)
def test_limits(name, attributes, points, expected, dtype):
    found = getattr(ops, name)(tensor([*points, nan], dtype), *attributes)
    assert_array_equal(found.numpy(), [*expected, nan])


@pytest.mark.parametrize(
    ("name", "x"),
    [("i0", 0.0), ("i1", 0.0), ("i1", 1e-3), ("i1", 0.6), ("i0e", 21.0), ("i1e", -21.0)],
)
def test_bessel_functions_to_the_fourth_order(name, x):
    leaf = doubles(x, requires_grad=True)
    results = [getattr(ops, name)(leaf)]
    for _ in range(4):
        results += opwright.grad(results[-1], leaf, create_graph=True)
    expected = [float(each) for each in mp.diffs(TRUTH[name], x, 4)]
    assert_allclose([each.item() for each in results], expected, rtol=1e-8, atol=1e-15)


def test_gammaincc():
    pairs = [*itertools.product([1e-20, 0.01, 0.7, 1, 4.5, 25], [1e-9, 0.4, 1, 3, 24, 300])]
    pairs += [(a, a + each * a**0.5) for a in (900, 99_000, 101_000) for each in (-3, 0, 0.5, 9)]
    a, x = zip(*pairs, strict=True)
    leaf = doubles(x, requires_grad=True)
    found = ops.gammaincc(doubles(a), leaf)
    expected = exactly(lambda a, x: mp.gammainc(a, x, regularized=True), a, x)
    assert_allclose(found.detach(), expected, rtol=1e-12)
    slopes = exactly(lambda a, x: -(x ** (a - 1)) * mp.exp(-x) * mp.rgamma(a), a, x)
    assert_allclose(opwright.grad(found.sum(), leaf)[0], slopes, rtol=1e-12)


def test_gammaincc_at_its_edges_and_broadcast():
    a, x = [0, 0, 2, -1, 1, inf, 1, inf, 1e300, 3], [0, 1, 0, 1, -1, 1, inf, inf, 1e300, 1e308]
    expected = [nan, 0, 1, nan, nan, 1, 0, nan, 0.5, 0]
    assert_array_equal(ops.gammaincc(doubles(a), doubles(x)).numpy(), expected)
    y = tensor([0.0, 2.0], requires_grad=True)
    (slope,) = opwright.grad(ops.gammaincc(tensor([[1], [2]]), y).sum(), y)
    assert_allclose(slope, [-1, -3 * np.exp(-2)], rtol=1e-6)


def test_integers_give_float32():
    x = tensor([1, 4])
    for found in (ops.gammaln(x), ops.i0(x), ops.polygamma(x, 2), ops.gammaincc(x, x)):
        assert found.dtype == "float32"
    assert_allclose(ops.lgamma(x), [0, np.log(6)], rtol=1e-6)


def test_mistakes():
    x = tensor([0.5], requires_grad=True)
    with pytest.raises(ValueError, match="polygamma: the order of polygamma must be"):
        ops.polygamma(x, -1)
    with pytest.raises(ValueError, match=r"logit: eps must be at most 0\.5"):
        ops.logit(x, 0.6)
    with pytest.raises(RuntimeError, match="gammaincc: no gradient for x"):
        ops.gammaincc(x, x).sum().backward()

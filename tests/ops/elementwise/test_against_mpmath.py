"""Every elementwise op's value and first derivatives, across float32's finite range."""

import functools
import itertools
import math
import operator

import numpy as np
import pytest

import opwright
from opwright import ops, tensor

mp = pytest.importorskip("mpmath")

FLOAT32 = np.finfo("float32")
# Results this small may become zero.
FLUSHED = 1e-37
RELATIVE = 1e-5


def sigmoid(x):
    return 1 / (1 + exp(-x))


def exp(x):
    """mpmath is slow far beyond where any float is left."""
    return mp.exp(max(min(x, 10**4), -(10**4)))


def softplus(x):
    return max(x, 0) + mp.log1p(exp(-abs(x)))


def normal_cdf(x):
    return mp.ncdf(max(min(x, 50), -50))


def sech_squared(x):
    return 4 * sigmoid(2 * x) * sigmoid(-2 * x)


def power(x, y):
    sign = 1 if x > 0 else (-1) ** int(y % 2) if y == int(y) else mp.nan
    return sign * exp(y * mp.log(abs(x))) if x else mp.nan


def gelu(x, approximate):
    if not approximate:
        return x * normal_cdf(x), normal_cdf(x) + x * exp(-x * x / 2) / mp.sqrt(2 * mp.pi)
    scale = 2 * mp.sqrt(2 / mp.pi)
    u, slope = scale * (x + 0.044715 * x**3), scale * (1 + 3 * 0.044715 * x * x)
    return x * sigmoid(u), sigmoid(u) * (1 + x * sigmoid(-u) * slope)


def mish(x, threshold):
    inner, slope = (x, 1) if x > threshold else (softplus(x), sigmoid(x))
    return x * mp.tanh(inner), mp.tanh(inner) + x * sech_squared(inner) * slope


def polygamma(n, x):
    """mpmath is slow far below zero. Order -1 is lgamma."""
    if x > 0:
        return mp.loggamma(x) if n < 0 else mp.psi(n, x)
    cot, sine = mp.cospi(x) / mp.sinpi(x), abs(mp.sinpi(x))
    poles = [mp.log(mp.pi / sine), -cot, sine**-2, -2 * cot / sine**2, (2 + 6 * cot**2) / sine**2]
    return poles[n + 1] * mp.pi ** (n + 1) + (-1) ** (n % 2) * polygamma(n, 1 - x)


def with_slope(n):
    def truth(x):
        with mp.workprec(100):
            return polygamma(n, x), polygamma(n + 1, x)

    return truth


def bessel(order, is_scaled):
    def truth(x):
        value, *beside = (mp.besseli(abs(order + step), x) for step in (0, -1, 1))
        scale = mp.exp(-abs(x) * is_scaled)
        return scale * value, scale * (sum(beside) / 2 - is_scaled * mp.sign(x) * value)

    return truth


def erfinv(x):
    with mp.workprec(100):
        value = mp.erfinv(x) if abs(x) < 1 else mp.nan
    return value, mp.sqrt(mp.pi) / 2 * mp.exp(value**2)


def logit(x, eps):
    kept = min(max(x, mp.mpf(eps)), 1 - mp.mpf(eps)) if eps else x
    return mp.log(kept / (1 - kept)), (kept == x) / (kept * (1 - kept))


def extreme(wins):
    return lambda x, y: (x, 0.5, 0.5) if x == y else (x, 1, 0) if wins(x, y) else (y, 0, 1)


# From the inputs and attributes, the value and its derivative by each input.
TRUTH = {
    "abs": lambda x: (abs(x), mp.sign(x)),
    "acos": lambda x: (mp.acos(x), -1 / mp.sqrt(1 - x * x)),
    "acosh": lambda x: (mp.acosh(x), 1 / mp.sqrt(x * x - 1)),
    "add": lambda x, y: (x + y, 1, 1),
    "angle": lambda x: (mp.pi * (x < 0), 0),
    "asin": lambda x: (mp.asin(x), 1 / mp.sqrt(1 - x * x)),
    "asinh": lambda x: (mp.asinh(x), 1 / mp.sqrt(1 + x * x)),
    "atan": lambda x: (mp.atan(x), 1 / (1 + x * x)),
    "atan2": lambda x, y: (mp.atan2(x, y), y / (x * x + y * y), -x / (x * x + y * y)),
    "atanh": lambda x: (mp.atanh(x), 1 / (1 - x * x)),
    "ceil": lambda x: (mp.ceil(x), 0),
    "celu": lambda x, alpha: (x, 1) if x > 0 else (alpha * (exp(x / alpha) - 1), exp(x / alpha)),
    "clip": lambda x, low, high: (min(max(x, low), high), low <= x <= high),
    "copysign": lambda x, y: (abs(x) * mp.sign(y), mp.sign(x * y), 0),
    "cos": lambda x: (mp.cos(x), -mp.sin(x)),
    "cosh": lambda x: ((exp(x) + exp(-x)) / 2, (exp(x) - exp(-x)) / 2),
    "digamma": with_slope(0),
    "divide": lambda x, y: (x / y, 1 / y, -x / (y * y)),
    "elementwise_pow": lambda x, y: (
        power(x, y),
        y * power(x, y - 1),
        power(x, y) * mp.log(x),
    ),
    "elu": lambda x, alpha: (x, 1) if x > 0 else (alpha * (exp(x) - 1), alpha * exp(x)),
    "erf": lambda x: (mp.erf(max(min(x, 50), -50)), 2 * exp(-x * x) / mp.sqrt(mp.pi)),
    "erfc": lambda x: (2 * normal_cdf(-x * mp.sqrt(2)), -2 * exp(-x * x) / mp.sqrt(mp.pi)),
    "erfinv": erfinv,
    "exp": lambda x: (exp(x), exp(x)),
    "expm1": lambda x: (exp(x) - 1, exp(x)),
    "floor": lambda x: (mp.floor(x), 0),
    "floor_divide": lambda x, y: (mp.floor(x / y), 0, 0),
    "fmax": lambda x, y: (max(x, y), x >= y, x < y),
    "fmin": lambda x, y: (min(x, y), x <= y, x > y),
    "gelu": gelu,
    "hardshrink": lambda x, threshold: (x, 1) if abs(x) > threshold else (0, 0),
    "hardsigmoid": lambda x, slope, offset: (
        min(max(slope * x + offset, 0), 1),
        slope * (0 < slope * x + offset < 1),
    ),
    "hardswish": lambda x: (
        (0, 0) if x <= -3 else (x * (x + 3) / 6, x / 3 + 0.5) if x < 3 else (x, 1)
    ),
    "hardtanh": lambda x, low, high: (min(max(x, low), high), low < x < high),
    "heaviside": lambda x, y: (x > 0, 0, 0),
    "huber": lambda x, delta: (
        (x * x / 2, x) if abs(x) <= delta else (delta * (abs(x) - delta / 2), delta * mp.sign(x))
    ),
    "i0": bessel(0, False),
    "i0e": bessel(0, True),
    "i1": bessel(1, False),
    "i1e": bessel(1, True),
    "leaky_relu": lambda x, slope: (x, 1) if x > 0 else (x * slope, slope),
    "lgamma": with_slope(-1),
    "log": lambda x: (mp.log(x), 1 / x),
    "log10": lambda x: (mp.log(x, 10), 1 / (x * mp.log(10))),
    "log1p": lambda x: (mp.log1p(x), 1 / (1 + x)),
    "log2": lambda x: (mp.log(x, 2), 1 / (x * mp.log(2))),
    "logit": logit,
    "logsigmoid": lambda x: (-softplus(-x), sigmoid(-x)),
    "maximum": extreme(operator.gt),
    "minimum": extreme(operator.lt),
    "mish": mish,
    "multiply": lambda x, y: (x * y, y, x),
    "polygamma": lambda x, n: with_slope(n)(x),
    "pow": lambda x, y: (power(x, mp.mpf(y)), y * power(x, mp.mpf(y) - 1)),
    "reciprocal": lambda x: (1 / x, -1 / (x * x)),
    "relu": lambda x: (max(x, 0), x > 0),
    "relu6": lambda x: (min(max(x, 0), 6), 0 < x < 6),
    "remainder": lambda x, y: (x - y * mp.floor(x / y), 1, -mp.floor(x / y)),
    "round": lambda x, decimals: (mp.nint(x), 0),
    "rsqrt": lambda x: (1 / mp.sqrt(x), -0.5 / (x * mp.sqrt(x))),
    "scale": lambda x, scale, bias: (x * scale + bias, scale),
    "selu": lambda x, scale, alpha: (
        (scale * x, scale) if x > 0 else (scale * alpha * (exp(x) - 1), scale * alpha * exp(x))
    ),
    "sigmoid": lambda x: (sigmoid(x), sigmoid(x) * sigmoid(-x)),
    "sign": lambda x: (mp.sign(x), 0),
    "silu": lambda x: (x * sigmoid(x), sigmoid(x) * (1 + x * sigmoid(-x))),
    "sin": lambda x: (mp.sin(x), mp.cos(x)),
    "sinh": lambda x: ((exp(x) - exp(-x)) / 2, (exp(x) + exp(-x)) / 2),
    "sloped_relu": lambda x, y: (x, 1, 0) if x > 0 else (x * y, y, x),
    "softplus": lambda x, beta, threshold: (
        (x, 1) if beta * x > threshold else (softplus(beta * x) / beta, sigmoid(beta * x))
    ),
    "softshrink": lambda x, width: (x - width * mp.sign(x), 1) if abs(x) > width else (0, 0),
    "softsign": lambda x: (x / (1 + abs(x)), 1 / (1 + abs(x)) ** 2),
    "sqrt": lambda x: (mp.sqrt(x), 0.5 / mp.sqrt(x)),
    "square": lambda x: (x * x, 2 * x),
    "stanh": lambda x, a, b: (b * mp.tanh(a * x), a * b * sech_squared(a * x)),
    "subtract": lambda x, y: (x - y, 1, -1),
    "tan": lambda x: (mp.tan(x), 1 / mp.cos(x) ** 2),
    "tanh": lambda x: (sigmoid(2 * x) - sigmoid(-2 * x), sech_squared(x)),
    "tanh_shrink": lambda x: (x - mp.tanh(x), mp.tanh(x) ** 2),
    "thresholded_relu": lambda x, threshold, value: (x, 1) if x > threshold else (value, 0),
    "trunc": lambda x: (int(x), 0),
}
ATTRIBUTES = {
    "celu": [(1.5,)],
    "clip": [(-1.0, 1e20)],
    "elu": [(0.5,)],
    "gelu": [(False,), (True,)],
    "hardshrink": [(0.5,)],
    "hardsigmoid": [(0.25, 0.5)],
    "hardtanh": [(-1.0, 24.0)],
    "huber": [(0.5,)],
    "leaky_relu": [(0.125,)],
    "logit": [(1e-6,), (0.0,)],
    "mish": [(20.0,), (1.0,)],
    "polygamma": [(1,), (2,)],
    "pow": [(2,), (3,), (0.5,), (-2,), (2**-10,), (7,)],
    "round": [(0,)],
    "scale": [(0.5, 1.0)],
    "selu": [(1.25, 1.5)],
    "softplus": [(1.0, 20.0), (2.0, math.inf), (-0.5, 20.0)],
    "softshrink": [(0.5,)],
    "stanh": [(0.67, 1.7)],
    "thresholded_relu": [(1.0, 0.25)],
}
# Their gradients are given only the rounded output, so they are as exact as that is, and no more.
FROM_OUTPUT = {"expm1", "selu", "sigmoid", "tanh"}
# Where a derivative crosses zero, only its absolute error can be small.
ROOTS = {"gelu": -0.75, "hardswish": -1.5, "mish": -1.19, "silu": -1.28}
# These give truths or whole numbers, or copy what they are given.
EXACT = """equal not_equal less_than less_equal greater_than greater_equal logical_and logical_or
logical_xor logical_not isnan isinf isfinite where bitwise_and bitwise_or bitwise_xor
bitwise_not bitwise_left_shift bitwise_right_shift isclose"""
# These have tests of their own: more inputs than a grid has axes, or a loss's terms that cancel.
APART = """lerp multiply_add round_to_levels bce_loss log_loss hinge_loss relative_entropy
logistic_loss"""


def with_both_signs(sizes):
    sizes = np.unique(np.array(sizes, "float32"))
    return np.concatenate([-sizes, sizes])


EDGES = [FLOAT32.smallest_subnormal, FLOAT32.tiny, 1 - 2**-24, 1, 1 + 2**-23, FLOAT32.max]
LINE = with_both_signs(
    [
        *np.geomspace(1e-44, 3e38, 120),
        *np.geomspace(0.01, 16, 60),
        *np.linspace(8.5, 14, 12),
        *np.linspace(86, 92, 13),
        *EDGES,
    ]
)
GRID = with_both_signs([*np.geomspace(1e-41, 1e37, 11), *EDGES, 0.3, 2, 3, 127.5, 2**25])


def test_no_op_is_left_out():
    schemas = {name: opwright.schema(op) for name, op in vars(ops).items() if name in ops.__all__}
    found = {name for name, each in schemas.items() if each.has_formula and not each.forward}
    assert {name.rstrip("_") for name in found if schemas[name].elementwise} == {
        *TRUTH,
        *EXACT.split(),
        *APART.split(),
    }


@functools.cache
def truth(name, attributes):
    """The inputs, and then a row for the value and each derivative: NaN outside the domain."""
    is_binary = "y" in TRUTH[name].__code__.co_varnames[:2] and not attributes
    points = np.array(list(itertools.product(GRID, GRID))) if is_binary else LINE[:, None]

    def at(point):
        try:
            results = TRUTH[name](*(mp.mpf(float(each)) for each in point), *attributes)
        except ZeroDivisionError:
            return [math.nan] * (1 + len(point))
        is_outside = isinstance(results[0], mp.mpc)
        return [math.nan if is_outside or isinstance(r, mp.mpc) else float(r) for r in results]

    with mp.workprec(360):
        return points.T, np.array([at(point) for point in points]).T


@pytest.mark.parametrize("as_rule", [False, True], ids=["kernel", "rule"])
@pytest.mark.parametrize(
    ("name", "attributes"), [(name, each) for name in TRUTH for each in ATTRIBUTES.get(name, [()])]
)
def test_results_are_finite_and_close(name, attributes, as_rule):
    points, expected = truth(name, attributes)
    inputs = [tensor(np.ascontiguousarray(each), requires_grad=True) for each in points]
    out = getattr(ops, name)(*inputs, *attributes)
    gradients = opwright.grad(out, inputs, ops.full(out.shape, 1.0), create_graph=as_rule)
    for order, (result, exact) in enumerate(zip([out, *gradients], expected, strict=True)):
        found = result.numpy().astype("float64")
        allowed = RELATIVE * np.abs(exact) + FLUSHED
        if order and name in FROM_OUTPUT:
            allowed += 2 * FLOAT32.eps * np.abs(expected[0])
        if order and name in ROOTS:
            allowed += 2 * FLOAT32.eps * (np.abs(points[0] - ROOTS[name]) < 0.1)
        is_held = np.abs(exact) <= FLOAT32.max
        # Within rounding of the largest float, either answer will do.
        is_beyond = np.abs(exact) > float(FLOAT32.max) * (1 + RELATIVE)
        with np.errstate(invalid="ignore"):
            wrong = is_held & ~(np.abs(found - exact) <= allowed)
        wrong |= is_beyond & (found != np.copysign(np.inf, exact))
        assert is_held.any()
        examples = list(zip(points.T[wrong].tolist(), found[wrong], exact[wrong], strict=True))
        assert not examples, f"result {order}: {len(examples)} wrong, such as {examples[:4]}"


@pytest.mark.parametrize(
    ("name", "attributes", "x", "slope"),
    [("gelu", (True,), 3e19, 1), ("asinh", (), 4e19, 2.5e-20), ("acosh", (), 4e19, 2.5e-20)],
)
def test_a_decomposed_gradient_does_not_overflow(name, attributes, x, slope):
    gradient, args = getattr(ops, f"{name}_grad"), (tensor([x]), tensor([1.0]))
    program = opwright.ir.trace(lambda *each: gradient(*each, *attributes), *args).decompose()
    assert program(*args).item() == pytest.approx(slope, rel=1e-6, abs=0)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 3e38), ("float64", 1.7e308)])
def test_mish_is_straight_at_both_ends(dtype, size):
    x = tensor([-size, size], dtype, requires_grad=True)
    (slope,) = opwright.grad(ops.mish(x, 20.0).sum(), x, create_graph=True)
    assert slope.tolist() == [0, 1]
    assert opwright.grad(slope.sum(), x)[0].tolist() == [0, 0]

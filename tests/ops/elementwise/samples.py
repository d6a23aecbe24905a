import numpy as np

from samples import spread

ANYWHERE = """abs asinh atan ceil cos cosh elu erf erfc exp expm1 floor gelu hardswish leaky_relu
logsigmoid reciprocal relu relu6 round sigmoid sign silu sin sinh softplus softsign square tanh
tanh_shrink trunc isnan isinf isfinite logical_not scale pow"""
DOMAINS = {
    **dict.fromkeys(ANYWHERE.split(), (-4.0, 7.0)),
    **dict.fromkeys(["acos", "asin", "atanh", "tan"], (-0.9, 0.9)),
    **dict.fromkeys(["log", "log10", "log1p", "log2", "rsqrt", "sqrt"], (0.2, 3.0)),
    "acosh": (1.2, 4.0),
}
BINARY = """add subtract multiply divide elementwise_pow atan2 maximum minimum equal not_equal
less_than less_equal greater_than greater_equal logical_and logical_or logical_xor"""
BROADCASTS = [((2, 3), (2, 3)), ((2, 1), (3,)), ((2,), ()), ((), ()), ((1, 3), (0, 3))]
ATTRIBUTES = {
    "scale": [(2.5, -1.0, True), (2.5, -1.0, False)],
    "pow": [(0,), (2,), (3,), (-2,), (5,)],
    "clip": [(-1.0, 0.5)],
    "round": [(1,), (-1,)],
    "elu": [(0.3,), (-0.5,)],
    "gelu": [(True,)],
    "leaky_relu": [(0.3,)],
    "softplus": [(2.0, 1.0), (-1.5, 20.0)],
    "mish": [(20.0,), (1.0,)],
}

RECTIFIERS = {
    "celu": (1.5,),
    "selu": (1.25, 1.5),
    "hardshrink": (0.5,),
    "softshrink": (0.5,),
    "hardsigmoid": (0.5, 0.25),
    "hardtanh": (-1.0, 0.5),
    "thresholded_relu": (0.5, 3.0),
    "stanh": (0.5, 1.5),
    "swish": (),
}


def samples():
    for name, (low, high) in DOMAINS.items():
        for shape in [(2, 3), (), (0, 2)]:
            yield name, (spread(*shape, low=low, high=high),)
    for name, choices in ATTRIBUTES.items():
        for attributes in choices:
            yield name, (spread(2, 3), *attributes)
    yield "pow", (spread(4, low=0.3), 1.7)
    for name in BINARY.split():
        for first, second in BROADCASTS:
            low = 0.3 if name == "elementwise_pow" else -2.0
            yield name, (spread(*first, low=low), spread(*second, seed=1))
    mask = np.array([[True, False, True], [False, False, True]])
    yield "where", (mask, spread(2, 3), spread(2, 3, seed=1))
    yield "where", (mask[0], spread(2, 1), spread())
    yield "where", (mask[:0], spread(3), spread(0, 3))
    for name in ("remainder", "floor_divide"):
        yield name, (spread(2, 3, low=-7, high=7), np.array([1.3, -0.9, 2.1]))
    bits = np.array([[-77, 0, 90], [3, -128, 127]], "int32"), np.array([1, 5, 3], "int32")
    for name in ("and", "or", "xor", "left_shift", "right_shift"):
        yield f"bitwise_{name}", bits
    yield "bitwise_right_shift", (*bits, False)
    yield "bitwise_not", bits[:1]
    yield from rectifiers()
    x, y = spread(2, 3), spread(3, seed=1)
    for name in ("fmax", "fmin", "copysign", "heaviside"):
        yield name, (x, y)
    yield "lerp", (x, y, spread(2, 1, low=0, high=1))
    yield "increment", (spread(1), 2.5)
    yield "angle", (x,)
    yield "conj", (x,)


def rectifiers():
    x = spread(2, 3)
    for name, attributes in RECTIFIERS.items():
        yield name, (x, *attributes)
    yield "sloped_relu", (x, spread(3, seed=1))
    yield "prelu", (spread(2, 3, 2), spread(3), "NCHW", "channel")
    yield "prelu", (x, spread(1, 3), "NCHW", "element")
    yield "prelu", (x, spread(1))
    yield "rrelu", (x, 0.1, 0.3, False)
    yield "rrelu", (x, 0.1, 0.3, True)


def is_random(name, args):
    return name == "rrelu"


def integer_calls(x, y):
    for name in ("and", "or", "xor"):
        yield f"bitwise_{name}", (x, y), getattr(np, f"bitwise_{name}")(x, y)
    yield "bitwise_not", (x,), ~x
    for name in ("fmax", "fmin"):
        yield name, (x, y), getattr(np, name)(x, y)
    yield "copysign", (x, y), np.where(y < 0, -abs(x), abs(x))
    yield "heaviside", (x, y), np.where(x == 0, y, x > 0)
    yield "hardtanh", (x, 5, 100), np.clip(x, 5, 100)
    yield "thresholded_relu", (x, 5.5, 3), np.where(x > 5, x, 3)
    yield "increment", (x[0, 1:2], 3), x[0, 1:2] + 3
    yield "conj", (x,), x
    bits, unsigned = 8 * x.itemsize, f"u{x.itemsize}"
    for count in (y, y % (bits + 2)):
        yield "bitwise_left_shift", (x, count), x << count
        yield "bitwise_right_shift", (x, count), x >> count
        logical = x.view(unsigned) >> count.view(unsigned)
        yield "bitwise_right_shift", (x, count, False), logical.view(x.dtype)
    for divisor in (y + (y == 0), y % 7 + 1, ~(y % 7), ~(0 * y)):
        with np.errstate(over="ignore"):
            quotient = x // divisor
        yield "floor_divide", (x, divisor), quotient
        yield "remainder", (x, divisor), x % divisor


def differs_from_paddle(name, args):
    if name in ("erfc", "sloped_relu"):
        return "Paddle has no such op"
    if name == "rrelu" and not args[3]:
        return "the generators differ"
    if name in ("where", "atan2") and len({np.shape(each) for each in args}) > 1:
        return "Paddle's kernel does not broadcast"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "mish" and args[0].max() > args[1]:
        return "above the threshold, Paddle's gradient is not that of its own forward"
    if name in ("floor_divide", "increment", "lerp"):
        return "Paddle has none, or none for the weight"
    return None

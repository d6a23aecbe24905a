"""The built-in functions, and the derivative of each operation.

A derivative takes the graph's `apply`, the incoming gradient, the result and the arguments. It
gives one term for each argument. At kinks and singular points, these follow torch. They are
spelt so that they neither overflow nor cancel where the true derivative is an ordinary number.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from opwright_gen.formula import special
from opwright_gen.formula.graph import (
    BIT_OPERATORS,
    DIVISIONS,
    PREDICATES,
    REDUCTIONS,
    SHIFTS,
    Graph,
    Term,
)

CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
ALIASES = {
    "min": "minimum",
    "max": "maximum",
    "fabs": "abs",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}
_UNARY_STEPS = ("floor", "ceil", "round", "trunc", "sign", "detach")
_ON_BITS = (*BIT_OPERATORS, *SHIFTS, "bitwise_not")
# Their derivative is zero wherever it exists.
STEPS = (*_UNARY_STEPS, "number", "floor_divide", *_ON_BITS)
TRIGONOMETRIC = ("sin", "cos", "tan")
ON_INTEGERS = (*STEPS, *PREDICATES, "abs", "minimum", "maximum", "pow", "copysign")
# Only a formula that has one of these includes the header that defines them.
RARE = (*DIVISIONS, *_ON_BITS, "expect", "copysign", "polygamma", *special.UNARY)

_Apply = Callable[..., Term]


def _bell(f: _Apply, x: Term, scale: float) -> Term:
    return f("*", scale / math.sqrt(math.pi), f("exp", f("neg", f("*", x, x))))


def _one_minus_square(f: _Apply, x: Term) -> Term:
    return f("*", f("-", 1, x), f("+", 1, x))


def _root_near(graph: Graph, x: Term, square: Term) -> Term:
    """The root of x * x plus or minus 1, which is abs(x) long before the square overflows."""
    size = graph.apply("abs", x)
    return graph.select(graph.apply(">", size, 2**30), size, graph.apply("sqrt", square))


def _logistic_density(f: _Apply, x: Term) -> Term:
    return f("*", f("sigmoid", x), f("sigmoid", f("neg", x)))


def tanh_slope(f: _Apply, x: Term) -> Term:
    return f("*", 4, _logistic_density(f, f("*", 2, x)))


_UNARY: dict[str, Callable[[_Apply, Term, Term, Term], Term]] = {
    "abs": lambda f, g, y, x: f("*", g, f("sign", x)),
    "acos": lambda f, g, y, x: f("neg", f("*", g, f("rsqrt", _one_minus_square(f, x)))),
    "asin": lambda f, g, y, x: f("*", g, f("rsqrt", _one_minus_square(f, x))),
    "atan": lambda f, g, y, x: f("/", g, f("+", f("*", x, x), 1)),
    "atanh": lambda f, g, y, x: f("/", g, _one_minus_square(f, x)),
    "cos": lambda f, g, y, x: f("neg", f("*", g, f("sin", x))),
    "cosh": lambda f, g, y, x: f("*", g, f("sinh", x)),
    "erf": lambda f, g, y, x: f("*", g, _bell(f, x, 2)),
    "erfc": lambda f, g, y, x: f("*", g, _bell(f, x, -2)),
    "exp": lambda f, g, y, x: f("*", g, y),
    "expm1": lambda f, g, y, x: f("*", g, f("exp", x)),
    "log": lambda f, g, y, x: f("/", g, x),
    "log10": lambda f, g, y, x: f("/", f("*", g, 1 / math.log(10)), x),
    "log1p": lambda f, g, y, x: f("/", g, f("+", x, 1)),
    "log2": lambda f, g, y, x: f("/", f("*", g, 1 / math.log(2)), x),
    "normal_cdf": lambda f, g, y, x: f("*", g, f("normal_pdf", x)),
    "rsqrt": lambda f, g, y, x: f("*", g, f("*", f("*", -0.5, y), f("*", y, y))),
    "sigmoid": lambda f, g, y, x: f("*", g, _logistic_density(f, x)),
    "sin": lambda f, g, y, x: f("*", g, f("cos", x)),
    "sinh": lambda f, g, y, x: f("*", g, f("cosh", x)),
    "sqrt": lambda f, g, y, x: f("/", g, f("*", 2, y)),
    "tan": lambda f, g, y, x: f("*", g, f("+", 1, f("*", y, y))),
    "tanh": lambda f, g, y, x: f("*", g, tanh_slope(f, x)),
}

ARITY = {
    **dict.fromkeys((*_UNARY, "acosh", "asinh", *_UNARY_STEPS, *PREDICATES), 1),
    **dict.fromkeys(("atan2", "maximum", "minimum", "pow", "logical_right_shift"), 2),
    **dict.fromkeys(special.UNARY, 1),
    **dict.fromkeys(("copysign", "polygamma"), 2),
    "where": 3,
}
# With the number of their arguments.
OVER_AXES = {**dict.fromkeys((*REDUCTIONS, "any", "all", "softmax"), 2), "len": 1}


def derivatives(graph: Graph, term: Term, g: Term) -> list[Term]:
    f, select = graph.apply, graph.select
    a, b = term.args[0], term.args[-1]
    if term.op in _UNARY:
        return [_UNARY[term.op](f, g, term, a)]
    if term.op in (*special.UNARY, "polygamma"):
        return [graph.constant(0), f("*", g, special.slope(graph, term))][-len(term.args) :]
    if term.op == "copysign":
        return [f("*", g, f("*", f("sign", a), f("sign", term))), graph.constant(0)]
    if term.op == "acosh":
        return [f("/", g, _root_near(graph, a, f("-", 0, _one_minus_square(f, a))))]
    if term.op == "asinh":
        return [f("/", g, _root_near(graph, a, f("+", f("*", a, a), 1)))]
    if term.op == "log_cosh":
        return [f("*", g, f("tanh", a))]
    if term.op == "logaddexp":
        gap = _gap(graph, a, b)
        return [f("*", g, f("sigmoid", gap)), f("*", g, f("sigmoid", f("neg", gap)))]
    if term.op == "neg":
        return [f("neg", g)]
    if term.op == "power":
        assert isinstance(term.value, int)
        return [f("*", g, f("*", term.value, f("pow", a, term.value - 1)))]
    if term.op in ("+", "-"):
        return [g, g if term.op == "+" else f("neg", g)]
    if term.op == "*":
        return [select(o.args[0], g, 0) if o.op == "number" else f("*", g, o) for o in (b, a)]
    if term.op == "/":
        return [f("/", g, b), f("neg", f("*", g, f("/", term, b)))]
    if term.op == "remainder":
        return [g, f("neg", f("*", g, f("floor_divide", a, b)))]
    if term.op == "atan2":
        return _atan2_derivatives(graph, a, b, g)
    if term.op == "pow":
        by_base = f("*", g, f("*", b, _next_lower_power(graph, a, b)))
        by_exponent = f("*", g, f("*", term, f("log", a)))
        at_zero = f("and", f("==", a, 0), f(">=", b, 0))
        return [select(f("==", b, 0), 0, by_base), select(at_zero, 0, by_exponent)]
    loses = {"maximum": "<", "minimum": ">"}[term.op]
    share = select(f("==", a, b), f("*", 0.5, g), g)
    return [select(f(loses, a, b), 0, share), select(f(loses, b, a), 0, share)]


def _atan2_derivatives(graph: Graph, a: Term, b: Term, g: Term) -> list[Term]:
    f, select = graph.apply, graph.select
    larger = f("maximum", f("abs", a), f("abs", b))
    # In this unit, the squares neither overflow nor vanish.
    unit = select(f("isinf", larger), 1, larger)
    a, b = f("/", a, unit), f("/", b, unit)
    square = f("+", f("*", a, a), f("*", b, b))
    by_a, by_b = (f("*", g, f("/", f("/", each, square), unit)) for each in (b, f("neg", a)))
    at_origin = f("==", larger, 0)
    return [select(at_origin, 0, by_a), select(at_origin, 0, by_b)]


def _next_lower_power(graph: Graph, base: Term, exponent: Term) -> Term:
    f = graph.apply
    lower = f("-", exponent, 1)
    power = f("pow", base, lower)
    if exponent.uniform:
        return power
    # An exponent so large that it cannot be lowered by one is even, and the next is odd.
    is_rounded = f(">", f("abs", f("-", f("-", exponent, lower), 1)), 0.5)
    return f("*", graph.select(f("and", f("<", base, 0), is_rounded), -1, 1), power)


def _gap(graph: Graph, a: Term, b: Term) -> Term:
    """a - b, and zero between equal infinities."""
    f = graph.apply
    if b.op == "constant":
        return a if b.is_constant(0) else f("-", a, b)
    return graph.select(f("and", f("isinf", a), f("==", a, b)), 0, f("-", a, b))


def spell_out(graph: Graph, op: str, args: tuple[Term, ...]) -> Term | None:
    """The functions that are kept whole only until they have been differentiated.

    These forms choose by tests and not by `abs` or `maximum`, so they have no false kinks.
    """
    f, select = graph.apply, graph.select
    if op == "logaddexp":
        gap = _gap(graph, *args)
        is_first = f(">", gap, 0)
        rest = f("log1p", f("exp", select(is_first, f("neg", gap), gap)))
        return f("+", select(is_first, *args), rest)
    if op == "log_cosh":
        size, half = f("abs", args[0]), f("sinh", f("*", 0.5, args[0]))
        near_zero = f("log1p", f("*", 2, f("*", half, half)))
        return select(f(">", size, 20), f("-", size, math.log(2)), near_zero)
    return None

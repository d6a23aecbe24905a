"""The built-in functions, and the derivative of each operation.

A derivative takes the graph's `apply`, the incoming gradient, the result and the arguments. It
gives one term for each argument. At kinks and singular points, these follow torch.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from opwright_gen.formula.graph import Graph, Term

CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
ALIASES = {
    "min": "minimum",
    "max": "maximum",
    "fabs": "abs",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
}
# Their derivative is zero wherever it exists.
STEPS = ("floor", "ceil", "round", "trunc", "sign", "number")
PREDICATES = ("isnan", "isinf", "isfinite")
TRIGONOMETRIC = ("sin", "cos", "tan")
ON_INTEGERS = (*STEPS, *PREDICATES, "abs", "minimum", "maximum", "pow")

_Apply = Callable[..., Term]


def _bell(f: _Apply, x: Term, scale: float) -> Term:
    return f("*", scale / math.sqrt(math.pi), f("exp", f("neg", f("*", x, x))))


def _one_minus_square(f: _Apply, x: Term) -> Term:
    return f("*", f("-", 1, x), f("+", 1, x))


_UNARY: dict[str, Callable[[_Apply, Term, Term, Term], Term]] = {
    "abs": lambda f, g, y, x: f("*", g, f("sign", x)),
    "acos": lambda f, g, y, x: f("neg", f("*", g, f("rsqrt", _one_minus_square(f, x)))),
    "acosh": lambda f, g, y, x: f("*", g, f("rsqrt", f("-", 0, _one_minus_square(f, x)))),
    "asin": lambda f, g, y, x: f("*", g, f("rsqrt", _one_minus_square(f, x))),
    "asinh": lambda f, g, y, x: f("*", g, f("rsqrt", f("+", f("*", x, x), 1))),
    "atan": lambda f, g, y, x: f("/", g, f("+", f("*", x, x), 1)),
    "atanh": lambda f, g, y, x: f("/", g, _one_minus_square(f, x)),
    "cos": lambda f, g, y, x: f("neg", f("*", g, f("sin", x))),
    "cosh": lambda f, g, y, x: f("*", g, f("sinh", x)),
    "erf": lambda f, g, y, x: f("*", g, _bell(f, x, 2)),
    "erfc": lambda f, g, y, x: f("*", g, _bell(f, x, -2)),
    "exp": lambda f, g, y, x: f("*", g, y),
    "expm1": lambda f, g, y, x: f("*", g, f("exp", x)),
    "log": lambda f, g, y, x: f("/", g, x),
    "log10": lambda f, g, y, x: f("/", g, f("*", x, math.log(10))),
    "log1p": lambda f, g, y, x: f("/", g, f("+", x, 1)),
    "log2": lambda f, g, y, x: f("/", g, f("*", x, math.log(2))),
    "rsqrt": lambda f, g, y, x: f("*", g, f("*", -0.5, f("pow", y, 3))),
    "sigmoid": lambda f, g, y, x: f("*", g, f("*", y, f("-", 1, y))),
    "sin": lambda f, g, y, x: f("*", g, f("cos", x)),
    "sinh": lambda f, g, y, x: f("*", g, f("cosh", x)),
    "sqrt": lambda f, g, y, x: f("/", g, f("*", 2, y)),
    "tan": lambda f, g, y, x: f("*", g, f("+", 1, f("*", y, y))),
    "tanh": lambda f, g, y, x: f("*", g, f("-", 1, f("*", y, y))),
}

ARITY = {
    **dict.fromkeys((*_UNARY, *STEPS[:-1], *PREDICATES), 1),
    **dict.fromkeys(("atan2", "maximum", "minimum", "pow"), 2),
    "where": 3,
}


def derivatives(graph: Graph, term: Term, g: Term) -> list[Term]:
    f, select = graph.apply, graph.select
    a, b = term.args[0], term.args[-1]
    if term.op in _UNARY:
        return [_UNARY[term.op](f, g, term, a)]
    if term.op == "neg":
        return [f("neg", g)]
    if term.op == "power":
        assert isinstance(term.value, int)
        return [f("*", g, f("*", term.value, f("pow", a, term.value - 1)))]
    if term.op in ("+", "-"):
        return [g, g if term.op == "+" else f("neg", g)]
    if term.op == "*":
        return [f("*", g, b), f("*", g, a)]
    if term.op == "/":
        return [f("/", g, b), f("neg", f("*", g, f("/", term, b)))]
    if term.op == "atan2":
        square = f("+", f("*", a, a), f("*", b, b))
        scale = select(f("==", square, 0), 0, f("/", g, square))
        return [f("*", scale, b), f("neg", f("*", scale, a))]
    if term.op == "pow":
        by_base = f("*", g, f("*", b, f("pow", a, f("-", b, 1))))
        by_exponent = f("*", g, f("*", term, f("log", a)))
        at_zero = f("and", f("==", a, 0), f(">=", b, 0))
        return [select(f("==", b, 0), 0, by_base), select(at_zero, 0, by_exponent)]
    loses = {"maximum": "<", "minimum": ">"}[term.op]
    share = select(f("==", a, b), f("*", 0.5, g), g)
    return [select(f(loses, a, b), 0, share), select(f(loses, b, a), 0, share)]

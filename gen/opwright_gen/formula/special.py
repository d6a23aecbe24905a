"""The special functions, and their derivatives, which are made of the same few functions."""

from __future__ import annotations

import math

from opwright_gen.formula.graph import Graph, Term

UNARY = ("lgamma", "digamma", "trigamma", "erfinv", "i0", "i0e", "i1", "i1e")
# From here on, the slope of a scaled Bessel function would cancel, and its series is exact.
_FAR = 20
_FAR_TERMS = 16
_NEAR = 0.5
_NEAR_TERMS = 9


def polygamma(graph: Graph, order: Term | float, x: Term) -> Term:
    f, n = graph.apply, graph.number(order)
    if n.is_constant(0) or n.is_constant(1):
        return f("trigamma" if n.amount else "digamma", x)
    is_whole = f("==", f("remainder", n, 1), 0)
    is_order = f("and", is_whole, f("and", f(">=", n, 0), f("<", n, 2**24)))
    message = "the order of polygamma must be a whole number in [0, 2 ** 24)"
    return f("polygamma", graph.expect(n, is_order, message), x)


def slope(graph: Graph, term: Term) -> Term:
    """By its last argument."""
    f, op, x = graph.apply, term.op, term.args[-1]
    if op == "polygamma":
        return f(op, f("+", term.args[0], 1), x)
    if op in ("lgamma", "digamma", "trigamma"):
        return polygamma(graph, UNARY.index(op), x)
    if op == "erfinv":
        return f("*", math.sqrt(math.pi) / 2, f("exp", f("*", term, term)))
    if op == "i0":
        return f("i1", x)
    if op == "i1":
        return f("-", f("i0", x), _i1_over_x(graph, term, graph.constant(1)))
    if op == "i0e":
        unscaled = f("i1e", x)
    else:
        unscaled = f("-", f("i0e", x), _i1_over_x(graph, term, f("exp", f("neg", f("abs", x)))))
    is_far = f(">", f("abs", x), _FAR)
    far = _far_slope(graph, int(op == "i1e"), graph.select(is_far, f("abs", x), _FAR))
    far = far if op == "i1e" else f("*", f("sign", x), far)
    return graph.select(is_far, far, f("-", unscaled, f("*", f("sign", x), term)))


def _polynomial(graph: Graph, x: Term, coefficients: list[float]) -> Term:
    total = graph.constant(coefficients[-1])
    for each in reversed(coefficients[:-1]):
        total = graph.apply("+", each, graph.apply("*", x, total))
    return total


def _i1_over_x(graph: Graph, i1: Term, scale: Term) -> Term:
    """Near zero it is a series, whose higher derivatives do not cancel."""
    f, (x,) = graph.apply, i1.args
    is_near = f("<", f("abs", x), _NEAR)
    small = graph.select(is_near, x, 0)
    terms = [0.5 / (4**k * (k + 1) * math.factorial(k) ** 2) for k in range(_NEAR_TERMS)]
    series = f("*", scale, _polynomial(graph, f("*", small, small), terms))
    return graph.select(is_near, series, f("/", i1, graph.select(is_near, 1, x)))


def _far_slope(graph: Graph, order: int, size: Term) -> Term:
    """The derivative of the asymptotic series, term by term."""
    f, terms, coefficient = graph.apply, [], 1 / math.sqrt(2 * math.pi)
    for k in range(_FAR_TERMS):
        terms.append(-(k + 0.5) * coefficient)
        coefficient *= ((2 * k + 1) ** 2 - 4 * order**2) / (8 * (k + 1))
    inverse = f("/", 1, size)
    return f("*", f("*", inverse, f("sqrt", inverse)), _polynomial(graph, inverse, terms))

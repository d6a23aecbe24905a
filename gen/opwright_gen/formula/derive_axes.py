"""Reverse-mode differentiation over named axes. The gradient is again in the language.

A term's gradient may lack some of the term's axes, along which it is then the same. A test may vary
along an axis that is summed later, so a conditional makes its branches' gradients zero at once, and
those zeros are kept whatever they are multiplied by.
"""

from __future__ import annotations

from collections.abc import Iterable

from opwright_gen.formula.derive import OpCall, is_flat
from opwright_gen.formula.functions import derivatives
from opwright_gen.formula.graph import REDUCTIONS, Graph, Subscript, Term, walk
from opwright_gen.formula.zeros import split_zeros

# These only move a gradient about, and so keep its zeros.
_LINEAR = ("+", "-", "neg", "select", "sum", "mean", "read")
_DEPTH = 4


def backpropagate_over_axes(graph: Graph, seeds: Iterable[tuple[Term, Term]]) -> dict[Term, Term]:
    """The inputs' gradients, from a gradient for each of some terms."""
    gradients: dict[Term, Term] = {}

    def add(target: Term, part: Term | None, axes: frozenset[str]) -> None:
        if part is not None and not is_flat(target):
            part, before = _summed(graph, part, axes - target.axes), gradients.get(target)
            gradients[target] = graph.apply("+", before, part) if before else part

    for root, seed in seeds:
        add(root, seed, seed.axes)
    for term in sorted(walk(gradients, is_flat), key=lambda each: -each.index):
        if term.op == "input" or term not in gradients:
            continue
        axes = term.axes if term.op != "read" else _moved(term)
        for target, part in zip(term.args, _parts(graph, term, gradients.pop(term)), strict=False):
            add(target, part, axes)
    return gradients


def _summed(graph: Graph, part: Term, over: frozenset[str], depth: int = _DEPTH) -> Term:
    """A statistic of the row is taken out of the sum, which then need not wait for it."""
    f, (a, *rest) = graph.apply, part.args or [part]
    if depth and over & part.axes and not part.is_exact:
        if part.op == "neg":
            return f("neg", _summed(graph, a, over, depth - 1))
        if part.op in ("+", "-") and all(_statistic_of(each, over) for each in part.args):
            return f(part.op, *(_summed(graph, each, over, depth - 1) for each in part.args))
        if statistic := _statistic_of(part, over):
            other = rest[0] if statistic is a else a
            # The sum of nothing is zero, although the statistic of nothing may be NaN.
            statistic = graph.select(f("==", graph.size(over), 0), 0, statistic)
            return f("*", statistic, graph.reduce("sum", other, over))
    return graph.reduce("sum", part, over)


def _statistic_of(term: Term, over: frozenset[str]) -> Term | None:
    """Its factor, if it is a product with something that has been reduced over these very axes."""
    for factor in term.args if term.op == "*" else ():
        below = () if factor.axes & over else walk([factor], lambda each: each.op in REDUCTIONS)
        if any(each.op in REDUCTIONS and over == set(each.over) for each in below):
            return factor
    return None


def _parts(graph: Graph, term: Term, g: Term) -> Iterable[Term | None]:
    f, select, x = graph.apply, graph.select, term.args[0]
    if term.op in _LINEAR:
        if term.op == "select":
            return [None, select(x, g, 0), select(x, 0, g)]
        if term.op == "read":
            return [adjoint_of_read(graph, term, g)]
        if term.op in ("sum", "mean"):
            return [g if term.op == "sum" else f("/", g, graph.size(term.over))]
        return derivatives(graph, term, g)
    is_zero, value = split_zeros(graph, g)
    parts: Iterable[Term | None]
    if term.op == "softmax":
        # Each element's gradient reaches its whole row.
        value = g if is_zero.axes.intersection(term.over) else value
        is_zero = graph.reduce("all", is_zero, is_zero.axes.intersection(term.over))
        parts = [f("*", term, f("-", value, graph.reduce("sum", f("*", value, term), term.over)))]
    elif term.op == "logsumexp":
        parts = [f("*", value, f("decay", f("-", x, term)))]
    elif term.op in ("amax", "amin"):
        ties = f("==", x, term)
        share = f("/", value, graph.reduce("sum", ties, term.over))
        parts = [select(ties, share, select(f("isnan", term), term, 0))]
    elif (term.op == "*" and x is term.args[1]) or (term.op == "power" and term.value == 2):
        # The factor goes with the gradient, which often has fewer axes.
        parts = [f("*", f("*", 2, value), x)]
    elif isinstance(term.value, OpCall):
        parts = term.value.derivatives(term, value)
    else:
        parts = derivatives(graph, term, value)
    return [part and select(is_zero, 0, part) for part in parts]


def _moved(read: Term) -> frozenset[str]:
    """The axes of its operand, with those that it reads on although the operand is level there."""
    return read.args[0].axes.union(subscript.axis for subscript, _ in read.subscripts)


def adjoint_of_read(graph: Graph, read: Term, g: Term) -> Term:
    """For each element of the read's operand, the sum of `g` over the places that read it."""
    f = graph.apply
    is_here, inverse = graph.constant(True), []
    summed = set(read.axes - (read.args[0].axes - {each.axis for each, _ in read.subscripts}))
    for subscript, term in read.subscripts:
        if not subscript.steps:
            is_here = f("and", is_here, f("==", graph.leaf("position", subscript.axis), term))
            continue
        (own, sign), *others = subscript.steps
        steps = ((subscript.axis, sign), *((axis, -sign * each) for axis, each in others))
        inverse.append((Subscript(own, steps), f("*", -sign, term)))
        summed.remove(own)
    return graph.reduce("sum", graph.select(is_here, graph.read(g, inverse), 0), summed)

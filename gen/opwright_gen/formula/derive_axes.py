"""Reverse-mode differentiation over named axes. The gradient is again in the language.

A term's gradient may lack some of the term's axes, along which it is then the same. A test may vary
along an axis that is summed later, so a conditional makes its branches' gradients zero at once, and
those zeros are kept whatever they are multiplied by.
"""

from __future__ import annotations

from collections.abc import Iterable

from opwright_gen.formula.contraction import contraction_of
from opwright_gen.formula.derive import OpCall, is_flat
from opwright_gen.formula.functions import derivatives
from opwright_gen.formula.graph import Graph, Subscript, Term, walk
from opwright_gen.formula.zeros import is_steep, split_zeros

# These only move a gradient about, and so keep its zeros.
_LINEAR = ("+", "-", "neg", "select", "sum", "mean", "read")


def backpropagate_over_axes(
    graph: Graph, root: Term, seed: Term, may_be_idle: bool
) -> dict[Term, Term]:
    """The gradients that `seed` gives the inputs. With `may_be_idle`, its zeros must add nothing."""
    # The sums in whose addends the seed's zeros have been kept already.
    settled: set[Term] = set()

    def unless_idle(part: Term, axes: frozenset[str]) -> Term:
        if not may_be_idle or not is_steep(part, settled):
            return part
        extra = seed.axes - axes
        size = graph.reduce("sum", graph.apply("abs", seed), extra) if extra else seed
        return graph.select(graph.apply("idle", size, part), 0, part)

    def summed(part: Term, axes: frozenset[str], target: Term) -> Term:
        if not (extra := axes - target.axes):
            return part
        if contraction_of(graph, part, extra, gated=True):
            return graph.reduce("sum", part, extra)
        total = graph.reduce("sum", unless_idle(part, axes), extra)
        settled.add(total)
        return total

    gradients = {} if is_flat(root) else {root: summed(seed, seed.axes, root)}
    for term in sorted(walk([root], is_flat), key=lambda each: -each.index):
        if term.op == "input" or term not in gradients:
            continue
        axes = term.axes if term.op != "read" else _moved(term)
        for target, part in zip(term.args, _parts(graph, term, gradients.pop(term)), strict=False):
            if part is not None and not is_flat(target):
                part, before = summed(part, axes, target), gradients.get(target)
                gradients[target] = graph.apply("+", before, part) if before else part
    return {leaf: unless_idle(part, leaf.axes) for leaf, part in gradients.items()}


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
        parts = [f("*", value, f("exp", f("-", x, term)))]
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

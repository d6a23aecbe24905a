"""The functions over axes that take `by=`, in terms of scattered sums and extremes."""

from __future__ import annotations

import math
from typing import NamedTuple

from opwright_gen.formula.graph import Graph, Subscript, Term


class Segments(NamedTuple):
    """The value of a "softmax_by" term, whose arguments are its operand and the index."""

    over: tuple[str, ...]
    onto: str

    def scatter(self, graph: Graph, fold: str, operand: Term | float, index: Term) -> Term:
        return graph.scatter(fold, graph.number(operand), self.over, [(self.onto, index)])

    def gather(self, graph: Graph, operand: Term, index: Term) -> Term:
        return graph.read(operand, [(Subscript(self.onto), index)])


def by_segment(graph: Graph, op: str, x: Term, segments: Segments, index: Term) -> Term:
    f, select = graph.apply, graph.select

    def scatter(fold: str, operand: Term | float) -> Term:
        return segments.scatter(graph, fold, operand, index)

    if op in ("sum", "amax", "amin"):
        return scatter(op, x)
    if op == "softmax":
        return graph.intern("softmax_by", (graph.number(x), index), segments, False)
    if op == "any":
        return f("!=", scatter("sum", graph.truth(x)), 0)
    if op == "all":
        return f("==", scatter("sum", f("not", x)), 0)
    if op == "mean":
        count = scatter("sum", 1)
        return select(f("==", count, 0), math.nan, f("/", scatter("sum", x), count))
    top = f("detach", scatter("amax", x))
    # As for a whole axis, a segment with no finite element has a sum of 0.
    large = select(f("isinf", top), 0, top)
    total = scatter("sum", f("exp", f("-", x, segments.gather(graph, large, index))))
    return f("+", large, f("log", total))


def spelt_out_softmax(graph: Graph, x: Term, segments: Segments, index: Term) -> Term:
    f = graph.apply
    top = f("detach", segments.scatter(graph, "amax", x, index))
    weights = f("decay", f("-", x, segments.gather(graph, top, index)))
    total = segments.scatter(graph, "sum", weights, index)
    return f("/", weights, segments.gather(graph, total, index))

"""The functions over axes that take `by=`, in terms of scattered sums and extremes."""

from __future__ import annotations

import math
from collections.abc import Collection

from opwright_gen.formula.graph import Graph, Subscript, Term


def by_segment(
    graph: Graph, op: str, x: Term, over: Collection[str], onto: str, index: Term
) -> Term:
    f, select = graph.apply, graph.select

    def scatter(fold: str, operand: Term | float) -> Term:
        return graph.scatter(fold, graph.number(operand), over, [(onto, index)])

    def gather(segments: Term) -> Term:
        return graph.read(segments, [(Subscript(onto), index)])

    if op in ("sum", "amax", "amin"):
        return scatter(op, x)
    if op == "any":
        return f("!=", scatter("sum", graph.truth(x)), 0)
    if op == "all":
        return f("==", scatter("sum", f("not", x)), 0)
    if op == "mean":
        count = scatter("sum", 1)
        return select(f("==", count, 0), math.nan, f("/", scatter("sum", x), count))
    top = f("detach", scatter("amax", x))
    # As for a whole axis, a segment with no finite element has a sum of 0, and no softmax.
    large = top if op == "softmax" else select(f("isinf", top), 0, top)
    weights = f("exp", f("-", x, gather(large)))
    total = scatter("sum", weights)
    if op == "softmax":
        return f("/", weights, gather(total))
    return f("+", large, f("log", total))

"""Recognises the sums that are matrix products."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection
from typing import NamedTuple

from opwright_gen.formula.graph import Graph, Term

_MOST_FACTORS = 16


class Contraction(NamedTuple):
    first: Term
    second: Term
    # The first's negative zeros come from a test, and must win over the second's NaNs.
    is_gated: bool


def contraction_of(
    graph: Graph, addend: Term, over: Collection[str], gated: bool
) -> Contraction | None:
    """Two factors of `addend` that share a summed axis, and each have another that the other lacks.

    With `gated`, a product that a test makes zero counts too.
    """
    gates = []
    while gated and addend.op == "select" and any(a.is_constant(0) for a in addend.args[1:]):
        gates.append(addend)
        addend = addend.args[2 if addend.args[1].is_constant(0) else 1]
    factors = _factors(graph, addend)
    tested = frozenset[str]().union(*(each.args[0].axes for each in gates))
    choices = []
    for row, column in itertools.permutations(sorted(addend.axes.difference(over)), 2):
        second = [each for each in factors if column in each.axes]
        if addend.is_exact or column in tested or any(row in each.axes for each in second):
            continue
        first = [each for each in factors if column not in each.axes]
        a, b = (functools.reduce(functools.partial(graph.apply, "*"), s) for s in (first, second))
        if (a.axes | tested) & b.axes & set(over):
            choices.append((a, b))
    if not choices:
        return None
    a, b = min(choices, key=lambda pair: len(tested - pair[0].axes))
    # Adding zero leaves the factor no negative zero of its own.
    a = graph.apply("+", a, 0) if gates else a
    for gate in gates:
        test, is_zero_first = gate.args[0], gate.args[1].is_constant(0)
        a = graph.select(test, -0.0, a) if is_zero_first else graph.select(test, a, -0.0)
    return Contraction(a, b, bool(gates))


def _factors(graph: Graph, term: Term) -> list[Term]:
    """A factor is taken apart only where that parts some axes."""
    factors, whole = [term], term.axes
    for _ in range(_MOST_FACTORS):
        parts = (t for t in factors if t.op in ("*", "/", "neg") and t.axes == whole)
        if (product := next(parts, None)) is None:
            break
        factors.remove(product)
        a, b = product.args[0], product.args[-1]
        if product.op == "/" and not b.uniform:
            return [term]
        if product.op == "/":
            b = graph.apply("/", 1, b)
        factors += [a, graph.constant(-1) if product.op == "neg" else b]
    return factors

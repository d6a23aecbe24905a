"""Writes out the short axes that a formula reads, counts or folds along, as in `x[2 * h]`.

The halves of an output are then computed side by side, with no test of the position.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from opwright_gen.formula.compile import Formula
from opwright_gen.formula.graph import Graph, Subscript, Term, walk
from opwright_gen.formula.shapes import Shapes
from opwright_gen.model import Entry

_LONGEST = 4
_MOST_COPIES = 9
_PAIRWISE = {"sum": "+", "amax": "maximum", "amin": "minimum"}


class Root(NamedTuple):
    """A term that the kernel must compute: part of an output, or the check of an index input."""

    term: Term
    axes: frozenset[str]
    output: int | None = None
    # The position on each axis that has been written out.
    at: tuple[tuple[str, int], ...] = ()
    checks: str | None = None


def unrolled(entry: Entry, formula: Formula, shapes: Shapes) -> list[Root]:
    roots = [Root(c.worst, frozenset(), checks=c.input) for c in formula.checks if not c.is_plain]
    for index, (output, term) in enumerate(zip(entry.outputs, formula.outputs, strict=True)):
        roots.append(Root(term, frozenset(shapes.of(output.name).axes), index))
    copies = 1
    for axis in shapes.axes:
        size = shapes.fixed_size(axis) or 0
        terms = walk(root.term for root in roots)
        if 0 < size <= min(_LONGEST, _MOST_COPIES // copies) and _gains(terms, axis):
            copies *= size
            writer = _Unroller(formula.graph, axis, size, terms)
            roots = [piece for root in roots for piece in writer.pieces(root)]
    return roots


def _gains(terms: list[Term], axis: str) -> bool:
    """Whether it is read, counted or folded along, and only in ways that can be written out."""
    found = False
    for term in terms:
        found |= term.op == "position" and term.value == axis
        found |= term.op in _PAIRWISE and axis in term.over
        if (term.op in ("recall", "scan") or term.is_open) and axis in term.axes:
            return False
        if any(axis in (each.axis, *at.axes, *term.over) for each, at in term.targets):
            return False
        if term.op == "loop" and any(axis in state.axes for state in term.loop.states):
            return False
        for subscript, at in term.subscripts if term.op == "read" else ():
            is_known = at.op == "constant" and dict(subscript.steps).keys() <= {axis}
            if axis in at.axes or (subscript.axis == axis and not is_known):
                return False
            found |= subscript.axis == axis
    return found


class _Unroller:
    def __init__(self, graph: Graph, axis: str, size: int, terms: list[Term]) -> None:
        self.graph = graph
        self.axis = axis
        self.size = size
        # Each term at each position on the axis.
        self.copies: dict[Term, list[Term]] = {}
        for term in terms:
            count = size if axis in term.axes else 1
            self.copies[term] = [self.at(term, i) for i in range(count)] * (size // count)

    def pieces(self, root: Root) -> list[Root]:
        copies = self.copies[root.term]
        if self.axis not in root.axes:
            return [root._replace(term=copies[0])]
        axes = root.axes - {self.axis}
        return [
            root._replace(term=term, axes=axes, at=(*root.at, (self.axis, position)))
            for position, term in enumerate(copies)
        ]

    def at(self, term: Term, position: int) -> Term:
        graph, axis = self.graph, self.axis
        if not term.args:
            if axis not in term.axes:
                return term
            here = graph.constant(position)
            return here if term.op == "position" else graph.read(term, [(Subscript(axis), here)])
        if term.op == "read":
            return self.read_at(term, position)
        if term.op in _PAIRWISE and axis in term.over:
            combine = functools.partial(graph.apply, _PAIRWISE[term.op])
            total = functools.reduce(combine, self.copies[term.args[0]])
            return graph.reduce(term.op, total, set(term.over) - {axis})
        return graph.rebuild(term, tuple(self.copies[arg][position] for arg in term.args))

    def read_at(self, term: Term, position: int) -> Term:
        graph, axis = self.graph, self.axis
        operand, others = self.copies[term.args[0]][position], []
        for subscript, at in term.subscripts:
            if sign := dict(subscript.steps).get(axis):
                at = graph.apply("+", at, sign * position)
            if subscript.axis != axis:
                steps = tuple(step for step in subscript.steps if step[0] != axis)
                others.append((subscript._replace(steps=steps), at))
            elif 0 <= at.amount < self.size:
                operand = self.copies[term.args[0]][int(at.amount)]
            else:
                return graph.constant(False if term.is_truth else 0)
        moved = {subscript.axis for subscript, _ in others}
        inner = operand.subscripts if operand.op == "read" else []
        if inner and all(at.uniform and not s.steps and s.axis not in moved for s, at in inner):
            return graph.read(operand.args[0], [*operand.subscripts, *others])
        return graph.read(operand, others)

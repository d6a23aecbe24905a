"""Checks that a recurrence reads only what it has computed, and makes a loop of its steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from opwright_gen.diagnostics import LocatedError, Position
from opwright_gen.formula.graph import Graph, Loop, State, Subscript, Term
from opwright_gen.formula.loops import after_loop, make_loop
from opwright_gen.formula.shapes import Shapes


class OpenLoop:
    """The steps from the first read of an earlier position, until every such step is given."""

    def __init__(self, graph: Graph, shapes: Shapes) -> None:
        self.graph = graph
        self.shapes = shapes
        self.axis = ""
        self.is_backwards = False
        self.states: dict[str, State] = {}

    def state(self, name: str, subscripts: Sequence[tuple[Subscript, Term]], at: Position) -> Term:
        """The leaf for a read of the step `name`."""
        shifted = [(each, offset) for each, offset in subscripts if (each.axis, 1) in each.steps]
        axes = {each.axis for each, _ in shifted} | ({self.axis} if self.states else set())
        if len(axes) > 1 and shifted:
            message = f"a recurrence runs along one axis, but this has {self.shapes.listed(axes)}"
            cure = "to shift an earlier position along another, make that read a step of its own"
            raise LocatedError(at, f"{message}; {cure}")
        if not shifted:
            example = f"{self.axis or 't'} - 1"
            message = f"inside its recurrence, '{name}' can be read only at earlier positions"
            raise LocatedError(at, f"{message}, as with the subscript '{example}'")
        ((subscript, offset),) = shifted
        is_backwards = self._looks_ahead(name, subscript, offset, at)
        if self.states and is_backwards != self.is_backwards:
            message = f"a recurrence runs one way along {self.axis}"
            raise LocatedError(at, f"{message}, but this reads both earlier and later positions")
        self.axis, self.is_backwards = subscript.axis, is_backwards
        self.states[name] = State(name, tuple(sorted(self.shapes.of(name).axes)))
        return self.graph.leaf("state", self.states[name])

    def _looks_ahead(self, name: str, subscript: Subscript, offset: Term, at: Position) -> bool:
        """Whether the read is after its own position for all sizes. Else it must be before it."""
        axis = subscript.axis
        if (distance := self._in_lengths(offset)) is None:
            message = f"how far back '{name}' is read must be a number, and not an attribute"
            raise LocatedError(at, message)
        # If one of these is empty, nothing is read.
        not_empty = {"", *dict(subscript.steps), *self.shapes.of(name).axes}
        for side in (-1, 1):
            nearest = Counter(distance)
            for other, sign in subscript.steps:
                if other != axis and sign != side:
                    nearest.update(self._length(other, sign))
                    nearest[""] -= sign
            grows = all(side * count >= 0 for each, count in nearest.items() if each)
            if grows and side * sum(nearest[each] for each in not_empty) > 0:
                return side > 0
        message = f"'{name}' may read its own position on {axis} here, or both sides of it"
        raise LocatedError(at, f"{message}; write '{axis} - 1', or '{axis} + 1' to run backwards")

    def _length(self, axis: str, times: int) -> dict[str, int]:
        size = self.shapes.fixed_size(axis)
        return {axis: times} if size is None else {"": size * times}

    def _in_lengths(self, term: Term) -> dict[str, int] | None:
        """As multiples of the axes' lengths, with its constant under ""."""
        if term.op == "constant":
            return {"": int(term.amount)}
        if term.op == "len":
            return self._length(str(term.value), 1)
        parts = [found for arg in term.args if (found := self._in_lengths(arg)) is not None]
        if term.op not in ("+", "-", "neg", "*") or len(parts) < len(term.args):
            return None
        if term.op == "*":
            factor, other = sorted(parts, key=lambda each: set(each) != {""})
            return {a: n * factor[""] for a, n in other.items()} if set(factor) == {""} else None
        total = Counter(parts[0] if term.op != "neg" else {})
        total.update({a: n if term.op == "+" else -n for a, n in parts[-1].items()})
        return total

    def closed(self, steps: Mapping[str, Term]) -> dict[str, Term]:
        """The steps as they are after the loop, if all of its states are among them."""
        if not self.states or not self.states.keys() <= steps.keys():
            return {}
        graph, states, self.states = self.graph, self.states, {}
        loop = Loop(self.axis, self.is_backwards, tuple(states.values()))
        whole = make_loop(graph, loop, (steps[name] for name in states))
        found = {name: term for name, term in steps.items() if term.is_open}
        for name in found.keys() & states.keys():
            leaf = graph.leaf("state", states[name])
            found[name] = graph.truth(leaf) if found[name].is_truth else leaf
        return dict(zip(found, after_loop(graph, whole, list(found.values())), strict=True))

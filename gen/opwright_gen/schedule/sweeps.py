"""Joins values into sweeps, so that each pass over the data computes all that it can."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from opwright_gen.formula.graph import Term, walk
from opwright_gen.schedule.values import Cycle, Value

# More would not stay in registers.
_MOST_VALUES = 10
_MOST_JOINED_READS = 12
# The runtime keeps so many earlier rows beside a block.
_FARTHEST_CARRY = 16


@dataclass(eq=False)
class Sweep:
    values: list[Value] = field(default_factory=list)
    # The values that leave it. The others are only steps towards these.
    results: list[Value] = field(default_factory=list)
    # The axis that is likely to be the fastest in memory, if it is worth a loop of its own.
    along: str | None = None
    # The recurrence that it is one part of.
    cycle: Cycle | None = None

    @property
    def space(self) -> frozenset[str]:
        return self.values[0].space

    @property
    def reads(self) -> dict[Term, Value | None]:
        """The terms that come from memory, with the result behind each."""
        pairs = (pair for value in self.values for pair in value.reads.items())
        return {term: source for term, source in pairs if not self.computes(term, source)}

    def computes(self, term: Term, source: Value | None) -> bool:
        return source is not None and source in self.values and source.result is term

    def carries(self, term: Term, source: Value | None) -> bool:
        """Whether this is a read of its own state, a fixed and short way back."""
        if not (self.cycle and source and source.is_state and source in self.values):
            return False
        if term.op != "read" or len(term.subscripts) > 1:
            return False
        ((subscript, at),), loop = term.subscripts, self.cycle.loop
        is_shift = (subscript.axis, subscript.steps) == (loop.axis, ((loop.axis, 1),))
        if not is_shift or at.op != "constant":
            return False
        return 0 < (at.amount if loop.is_backwards else -at.amount) <= _FARTHEST_CARRY

    @property
    def is_whole_recurrence(self) -> bool:
        """Whether one loop over a block's rows can carry its states from each to the next."""
        if not self.cycle or not set(self.cycle.values) <= set(self.values):
            return False
        return all(self.carries(t, s) for t, s in self.reads.items() if s in self.values)

    @property
    def is_linear(self) -> bool:
        """Whether each state is a multiple of its earlier self, plus what depends on none."""
        if not self.is_whole_recurrence:
            return False
        earlier = {term for term, source in self.reads.items() if source in self.values}
        states = [value.term for value in self.values if value.is_state]
        moving = set(earlier)
        for term in walk(states, self.reads.__contains__):
            found = [term not in self.reads and arg in moving for arg in term.args]
            if any(found):
                if not _is_linear_in(term.op, found):
                    return False
                moving.add(term)
        return True

    def has_room(self, *values: Value) -> bool:
        joined = Sweep([*self.values, *values])
        if any(each.product or each.is_in_order for each in joined.values):
            return False
        return len(joined.values) <= _MOST_VALUES and len(joined.reads) <= _MOST_JOINED_READS

    def reads_for(self, value: Value) -> set[Term]:
        found: dict[Value, set[Term]] = {}
        for each in self.values:
            parts = (
                found[source] if source and self.computes(term, source) else {term}
                for term, source in each.reads.items()
            )
            found[each] = set[Term]().union(*parts)
        return found[value]


def _is_linear_in(op: str, operands: list[bool]) -> bool:
    if op in ("+", "-", "neg", "detach"):
        return True
    return (
        sum(operands) == 1
        if op == "*"
        else {"/": not operands[-1], "select": not operands[0]}.get(op, False)
    )


def sweeps_of(values: Sequence[Value], stages: Sequence[Collection[Value]]) -> list[Sweep]:
    """Each value is in one sweep, so it has the same bits in every stage that computes it."""
    homes = {value: [value in each for each in stages] for value in values}
    owners: dict[Value, Sweep] = {}
    # All the sweeps that must run before each.
    before: dict[Sweep, set[Sweep]] = {}

    def may_join(value: Value, sweep: Sweep) -> bool:
        first = sweep.values[0]
        if (value.space, homes[value]) != (first.space, homes[first]) or not sweep.has_room(value):
            return False
        # What does not use a recurrence must not pay for it in a call that can skip it.
        follows = sweep.is_whole_recurrence and any(each in sweep.values for each in value.sources)
        if value.cycle is not sweep.cycle and (value.cycle or not follows):
            return False
        for term, source in _awaited(value):
            is_in_line = source.result is term and not source.is_barrier
            if sweep in before[owners[source]] or (
                owners[source] is sweep and not (is_in_line or sweep.carries(term, source))
            ):
                return False
        return True

    def runs_after(sweep: Sweep, sources: set[Sweep]) -> None:
        earlier = sources.union(*(before[each] for each in sources))
        for each, its_earlier in before.items():
            if each is sweep or sweep in its_earlier:
                its_earlier |= earlier

    def with_its_cycle(value: Value) -> set[Sweep]:
        return {owners[each] for each in (value.cycle.values if value.cycle else [value])}

    for value in values:
        sweep = next((each for each in before if may_join(value, each)), None)
        sweep = owners[value] = sweep or Sweep(cycle=value.cycle)
        sweep.values.append(value)
        before.setdefault(sweep, set())
        inside = {owners[s] for _, s in _awaited(value) if value.cycle and s.cycle is value.cycle}
        outside = value.cycle.outside if value.cycle else value.sources
        runs_after(sweep, inside.union(*map(with_its_cycle, outside)) - {sweep})
    for sweep in [each for each in before if each.is_whole_recurrence]:
        for other in reversed(list(before)):
            if (
                _only_feeds(other, sweep, before)
                and homes[other.values[0]] == homes[sweep.values[0]]
            ):
                sweep.values[:0] = other.values
                del before[other]
                for earlier in before.values():
                    earlier.discard(other)
    read = {source for sweep in before for source in sweep.reads.values()}
    for sweep in before:
        sweep.results = [each for each in sweep.values if each in read or not each.result]
    # A cycle's sweeps are next to each other, where the last of them would be.
    order = sorted(before, key=lambda sweep: len(before[sweep]))
    places = {sweep.cycle or sweep: place for place, sweep in enumerate(order)}
    return sorted(order, key=lambda sweep: places[sweep.cycle or sweep])


def _only_feeds(sweep: Sweep, recurrence: Sweep, before: Mapping[Sweep, set[Sweep]]) -> bool:
    """Whether the recurrence could compute the sweep's values as it goes, and delay no reader."""
    if sweep.cycle or sweep.space != recurrence.space or not recurrence.has_room(*sweep.values):
        return False
    reads = [(s, t, v) for s in before for t, v in s.reads.items() if v and v in sweep.values]
    return (
        any(reader is recurrence for reader, _, _ in reads)
        and all(v.result is t if s is recurrence else recurrence in before[s] for s, t, v in reads)
        and all(each.result and not each.is_barrier for each in sweep.values)
    )


def _awaited(value: Value) -> list[tuple[Term, Value]]:
    """Its reads of other values, but for those of its own recurrence's earlier positions."""
    return [
        (term, source)
        for term, source in value.reads.items()
        if source and not (source.is_state and source.cycle is value.cycle)
    ]

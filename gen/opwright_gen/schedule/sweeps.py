"""Joins values into sweeps, so that each pass over the data computes all that it can."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from opwright_gen.formula.graph import Term
from opwright_gen.schedule.values import Value

# More would not stay in registers.
_MOST_VALUES = 10
_MOST_JOINED_READS = 12


@dataclass(eq=False)
class Sweep:
    values: list[Value] = field(default_factory=list)
    # The values that leave it. The others are only steps towards these.
    results: list[Value] = field(default_factory=list)
    # The axis that is likely to be the fastest in memory, if it is worth a loop of its own.
    along: str | None = None

    @property
    def space(self) -> frozenset[str]:
        return self.values[0].space

    @property
    def reads(self) -> dict[Term, Value | None]:
        """The terms that come from memory, with the result behind each."""
        pairs = (pair for value in self.values for pair in value.reads.items())
        return {term: source for term, source in pairs if source not in self.values}

    def has_room(self, value: Value) -> bool:
        joined = Sweep([*self.values, value])
        if any(each.product or each.is_in_order for each in joined.values):
            return False
        return len(joined.values) <= _MOST_VALUES and len(joined.reads) <= _MOST_JOINED_READS

    def reads_for(self, value: Value) -> set[Term]:
        found: dict[Value, set[Term]] = {}
        for each in self.values:
            parts = (found.get(source, {term}) for term, source in each.reads.items())  # type: ignore[arg-type]
            found[each] = set[Term]().union(*parts)
        return found[value]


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
        for term, source in value.reads.items():
            is_in_line = source and source.result is term and not source.is_barrier
            if source and (
                sweep in before[owners[source]] or (owners[source] is sweep and not is_in_line)
            ):
                return False
        return True

    for value in values:
        sweep = next((each for each in before if may_join(value, each)), None) or Sweep()
        sweep.values.append(value)
        owners[value] = sweep
        sources = {owners[each] for each in value.sources} - {sweep}
        earlier = sources.union(*(before[each] for each in sources))
        before.setdefault(sweep, set())
        for each, its_earlier in before.items():
            if each is sweep or sweep in its_earlier:
                its_earlier |= earlier
    read = {source for sweep in before for source in sweep.reads.values()}
    for sweep in before:
        sweep.results = [each for each in sweep.values if each in read or not each.result]
    return sorted(before, key=lambda sweep: len(before[sweep]))

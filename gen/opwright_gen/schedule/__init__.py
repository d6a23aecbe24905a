"""Turns a formula with named axes into loops. Nothing here knows a target, or any size.

Short axes are written out, the formula is cut into values, the values are placed in stages, and
those of a stage that can be computed side by side are joined into sweeps.
"""

from __future__ import annotations

from collections import Counter
from statistics import multimode
from typing import NamedTuple

from opwright_gen.analyse.function import Function
from opwright_gen.formula.graph import COMPARISONS, Term, walk
from opwright_gen.formula.shapes import Shapes
from opwright_gen.schedule.stages import Stages
from opwright_gen.schedule.sweeps import Sweep, sweeps_of
from opwright_gen.schedule.ties import tied_terms
from opwright_gen.schedule.unrolling import unrolled
from opwright_gen.schedule.values import Cycle, Value, made_from, values_of


class Stage(NamedTuple):
    tiled: frozenset[str]
    sweeps: list[Sweep]

    @property
    def scanned(self) -> set[str]:
        return {sweep.cycle.loop.axis for sweep in self.sweeps if sweep.cycle}


class Schedule(NamedTuple):
    # Each after those that it reads.
    sweeps: list[Sweep]
    stages: list[Stage]
    # The results that are kept for all positions. Any other is kept for one tile of its stage.
    whole: set[Value]
    # The axes of each temporary that holds more than any argument does.
    large: list[frozenset[str]]

    @property
    def results(self) -> list[Value]:
        return [result for sweep in self.sweeps for result in sweep.results]

    @property
    def only_carried(self) -> set[Value]:
        """The states that are needed no longer than a few steps."""
        own = {v for s in self.sweeps if s.is_whole_recurrence for v in s.results if v.is_state}
        return own - {v for s in self.sweeps for v in s.reads.values() if v not in s.values}


def _without_final_copies(values: list[Value], placed: Stages) -> list[Value]:
    """A sum that is kept whole only to become an output is that output."""
    readers = Counter(source for value in values for source in value.sources)
    left = []
    for value in values:
        total = value.reads.get(value.term)
        is_copy = total and total.result is value.term and total.axes == value.axes
        if (
            is_copy
            and total
            and total.fold == "sum"
            and not total.cycle
            and total in placed.whole
            and readers[total] == 1
        ):
            if value.output is not None:
                total.output, total.at, total.result = value.output, value.at, None
                continue
        left.append(value)
    return left


def _is_windowed_or_indexed(value: Value) -> bool:
    subscripts = (each for term in value.reads if term.op == "read" for each in term.subscripts)
    return bool(value.targets) or any(len(s.steps) > 1 or not at.uniform for s, at in subscripts)


def _likely_fastest(
    space: frozenset[str], values: list[Value], arguments: list[tuple[str, ...]], shapes: Shapes
) -> str | None:
    """None for a sweep over statistics, which is too short to matter."""
    if covering := [axes for axes in arguments if space <= set(axes)]:
        widest = max(covering, key=len)
        return widest[-1] if space.intersection(widest[-1:]) else None
    # A window or a gather goes along its tensor's rows.
    if any(map(_is_windowed_or_indexed, values)):
        if ending := [axes for axes in arguments if space.intersection(axes[-1:])]:
            return max(ending, key=len)[-1]
    # Of a pairwise sum's axes, those that most often come last in an argument tend to be short.
    last = set(multimode(axes[-1] for axes in arguments if len(axes) > 1))
    folded = {a for each in values if not each.product for a in each.folded & space}
    return next(reversed(shapes.ordered(folded - last or space - last or space)), None)


def _across_recurrence(
    cycle: Cycle, arguments: list[tuple[str, ...]], shapes: Shapes
) -> str | None:
    """The axis for a recurrence's vectors, which cannot run along its own."""
    space = max((value.space for value in cycle.values), key=len) - {cycle.loop.axis}
    last = [axes[-1] for axes in arguments if axes and axes[-1] in space and space <= set(axes)]
    return next(iter([*last, *reversed(shapes.ordered(space))]), None)


def _repeated_for_ties(values: list[Value], placed: Stages) -> set[Value]:
    """What several stages make again, for a term that is compared with its own extreme."""
    tied = set(walk(tied_terms((value.term for value in values), COMPARISONS)))
    below = made_from([value for value in values if value.result in tied])
    return {v for v in below if sum(v in members for _, members in placed.groups) > 1}


def schedule(function: Function) -> Schedule:
    entry, formula, shapes = function.entry, function.formula, function.shapes
    assert formula and shapes
    roots, settled = unrolled(entry, formula, shapes), set[Term]()
    while True:
        values = values_of(formula.graph, roots, {term for term in settled if term.op == "sum"})
        # Any two loops agree on a sum that is added in order. A scattered one is made only once.
        once = {value for value in values if value.targets and value.result in settled}
        placed = Stages(values, entry, shapes, once)
        repeated = _repeated_for_ties(values, placed)
        if (found := {v.result for v in repeated if v.fold == "sum" and v.result}) <= settled:
            break
        settled |= found
    values = _without_final_copies(values, placed)
    sweeps = sweeps_of(values, [members for _, members in placed.groups])
    written_out = set(shapes.axes).difference(*(value.space for value in values))
    names = [*(arg.name for arg in entry.inputs), *(output.name for output in entry.outputs)]
    arguments = [tuple(a for a in shapes.of(name).axes if a not in written_out) for name in names]
    stages = [
        Stage(tiled, [sweep for sweep in sweeps if sweep.results[0] in members])
        for tiled, members in placed.groups
        if not members.isdisjoint(values)
    ]
    for stage in stages:
        cycles = [sweep.cycle for sweep in stage.sweeps if sweep.cycle]
        across = _across_recurrence(cycles[0], arguments, shapes) if cycles else None
        # Two loops may round differently.
        for sweep in (each for each in stage.sweeps if repeated.isdisjoint(each.values)):
            if across in sweep.space:
                sweep.along = across
            elif not sweep.cycle:
                sweep.along = _likely_fastest(sweep.space, values, arguments, shapes)
    # A recurrence cannot do without all its steps for one tile.
    held = (
        result.axes if result in placed.whole else result.axes - stage.tiled - stage.scanned
        for stage in stages
        for sweep in stage.sweeps
        for result in sweep.results
    )
    room = list(map(shapes.lengths, placed.arguments))
    large = (axes for axes in held if not any(shapes.lengths(axes) <= each for each in room))
    return Schedule(sweeps, stages, placed.whole, list(dict.fromkeys(large)))

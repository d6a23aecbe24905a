"""Turns a formula with named axes into loops. Nothing here knows a target, or any size."""

from __future__ import annotations

from typing import NamedTuple

from opwright_gen.analyse.function import Function
from opwright_gen.schedule.stages import Stage, Stages
from opwright_gen.schedule.sweeps import Sweep, sweeps_of


class Schedule(NamedTuple):
    # Each after those that it reads.
    sweeps: list[Sweep]
    stages: list[Stage]
    # The results that are kept for all positions. Any other is kept for one tile of its stage.
    whole: set[Sweep]
    # The results of which more is kept than any argument holds, each with the axes of that.
    large: dict[Sweep, frozenset[str]]


def schedule(function: Function) -> Schedule:
    formula, shapes = function.formula, function.shapes
    assert formula and shapes
    sweeps = sweeps_of(function.entry, formula, shapes)
    stages = Stages(sweeps, function.entry, shapes)
    return Schedule(sweeps, stages.stages, stages.whole, stages.large())

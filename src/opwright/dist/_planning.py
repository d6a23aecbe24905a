"""Chooses, along each dimension of the mesh, the way to split a call that moves the least data."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from opwright._call.boxed import Type
from opwright._dtypes import bool_
from opwright.dist._placements import PARTIAL, REPLICATE, Placement, Placements, Shard
from opwright.dist._rules import Plan


class Operand(NamedTuple):
    name: str
    # The name of what it is the gradient of, else its own.
    primal: str
    type: Type
    # For an input.
    placements: Placements = ()
    labels: tuple[Hashable | None, ...] = ()
    # Its position in its list, if it is in one.
    member: int | None = None
    # Whether it is a gradient whose sum has been put off.
    is_owed: bool = False


class Split(NamedTuple):
    """What one dimension of the mesh does."""

    label: Hashable | None
    inputs: tuple[Placement, ...]
    outputs: tuple[Placement, ...]


def choose(
    plan: Plan,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    grid: Sequence[int],
    owed_may_grow: bool = False,
) -> list[Split]:
    """`owed_may_grow` lets an owed sum be put off even where it then has more elements."""
    chosen: list[Split] = []

    def is_even(split: Split) -> bool:
        pairs = zip([*chosen, split], grid, strict=False)
        parts = math.prod(size for each, size in pairs if each.label == split.label)
        return plan.even.get(split.label, 0) % parts == 0

    def cheapest(dimension: int) -> Split:
        def cost(split: Split) -> float:
            pairs = zip(inputs, split.inputs, strict=True)
            return sum(_cost(each.type, each.placements[dimension], new) for each, new in pairs)

        if carrying := _carrying(plan, inputs, outputs, dimension, owed_may_grow):
            return carrying
        # Of equals the first wins, and replicating comes last.
        return min(filter(is_even, _splits(plan, inputs, outputs, dimension)), key=cost)

    for dimension in range(len(grid)):
        chosen.append(cheapest(dimension))
    return chosen


def forced_gather(
    plan: Plan | None, inputs: Sequence[Operand], targets: Sequence[Placements], grid: Sequence[int]
) -> tuple[str, int] | None:
    """An input and an axis of it that is gathered because the op cannot be split along it."""
    for each, target in zip(inputs, targets, strict=True):
        for old, new, parts in zip(each.placements, target, grid, strict=True):
            if not isinstance(old, Shard) or new != REPLICATE or parts == 1:
                continue
            label = each.labels[old.axis] if each.labels else None
            cuts = math.prod(n for p, n in zip(each.placements, grid, strict=True) if p == old)
            if plan is None or label is None or plan.even.get(label, 0) % cuts:
                return each.name, old.axis
    return None


def labelled(plan: Plan, operands: Sequence[Operand]) -> list[Operand]:
    """With a label or None for each axis. An axis that is broadcast stays whole."""
    axes = [list(zip(_aligned(plan, each), each.type.shape, strict=True)) for each in operands]
    long = {label for pairs in axes for label, size in pairs if size != 1}
    return [
        each._replace(
            labels=tuple(None if n == 1 and label in long else label for label, n in pairs)
        )
        for each, pairs in zip(operands, axes, strict=True)
    ]


def _aligned(plan: Plan, operand: Operand) -> list[Hashable | None]:
    given = plan.axes.get(operand.name, plan.axes.get(operand.primal, ()))
    padded = [*[None] * len(operand.type.shape), *given][len(given) :]
    labels = [None if each == "." else each for each in padded]
    named = [each for each in labels if each is not None]
    if len(set(named)) != len(named):
        raise ValueError(f"a sharding rule gave two axes of {operand.name} one label: {given!r}")
    return labels


def _carrying(
    plan: Plan,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    dimension: int,
    may_grow: bool,
) -> Split | None:
    carried = [each for each in inputs if each.name in plan.carries]
    if not any(each.is_owed and each.placements[dimension] == PARTIAL for each in carried):
        return None
    if any(isinstance(each.placements[dimension], Shard) for each in inputs):
        return None
    before, after = (sum(math.prod(e.type.shape) for e in some) for some in (carried, outputs))
    if len(outputs) != 1 or (after > before and not may_grow):
        return None
    wanted = tuple(PARTIAL if each.name in plan.carries else REPLICATE for each in inputs)
    return Split(None, wanted, (PARTIAL,))


def _splits(
    plan: Plan, inputs: Sequence[Operand], outputs: Sequence[Operand], dimension: int
) -> Iterator[Split]:
    for split in _unchecked_splits(plan, inputs, outputs, dimension):
        pairs = zip(outputs, split.outputs, strict=True)
        if not any(new == PARTIAL and each.type.dtype is bool_ for each, new in pairs):
            yield split


def _unchecked_splits(
    plan: Plan, inputs: Sequence[Operand], outputs: Sequence[Operand], dimension: int
) -> Iterator[Split]:
    for group in plan.linear:
        present = [each.placements[dimension] for each in inputs if each.name in group]
        if present and all(each == PARTIAL for each in present):
            wanted = tuple(PARTIAL if each.name in group else REPLICATE for each in inputs)
            yield Split(None, wanted, (PARTIAL,) * len(outputs))

    # Only what is split already, so that a replicated tensor stays so.
    for operand in inputs:
        placement = operand.placements[dimension]
        if not isinstance(placement, Shard) or (label := operand.labels[placement.axis]) is None:
            continue
        # What an op makes of no elements at all, such as a mean, need not be a sum of zeros.
        if operand.type.shape[placement.axis] or all(label in each.labels for each in outputs):
            yield Split(
                label,
                tuple(_placement(plan, each, label, REPLICATE, PARTIAL) for each in inputs),
                tuple(_result(plan, each, label) for each in outputs),
            )
    yield Split(None, (REPLICATE,) * len(inputs), (REPLICATE,) * len(outputs))


def _placement(
    plan: Plan, operand: Operand, label: Hashable, lacking: Placement, as_addend: Placement
) -> Placement:
    if label in operand.labels:
        return Shard(operand.labels.index(label))
    after = plan.addends.get(operand.primal)
    return as_addend if label in (after if isinstance(after, set) else [after]) else lacking


def _result(plan: Plan, operand: Operand, label: Hashable) -> Placement:
    lacking = REPLICATE if operand.primal in plan.complete else PARTIAL
    return _placement(plan, operand, label, lacking, REPLICATE)


def _cost(of: Type, old: Placement, new: Placement) -> float:
    """Roughly, the elements that each rank receives."""
    if old in (new, REPLICATE) or new == PARTIAL:
        return 0
    size = math.prod(of.shape)
    return size * (2 if old == PARTIAL else 1) / (1 if new == REPLICATE else 2)

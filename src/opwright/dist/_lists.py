"""Shards a formula over lists. Each member is split in its own way, and all run in one call."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from opwright import _core
from opwright._call.boxed import members
from opwright._call.schema import Argument, Schema
from opwright._core import Tensor
from opwright.dist._pieces import Piece
from opwright.dist._placements import REPLICATE, Placement
from opwright.dist._planning import Operand, Split, choose, labelled
from opwright.dist._rules import Plan


def is_over_lists(schema: Schema) -> bool:
    return schema.elementwise and any(each.type == "Tensor[]" for each in schema.inputs)


def split_members(
    inputs: Sequence[Operand], outputs: Sequence[Operand], grid: Sequence[int]
) -> list[Split]:
    """What each dimension of the mesh does."""
    operands = [*inputs, *outputs]
    positions: dict[int | None, list[int]] = {}
    for position, each in enumerate(operands):
        positions.setdefault(each.member, []).append(position)
    shared = positions.pop(None, [])
    # For each dimension and operand, the placements that the members ask for.
    asked: list[list[set[Placement]]] = [[set() for _ in operands] for _ in grid]
    for own in positions.values():
        used = sorted(own + shared)
        count = sum(position < len(inputs) for position in used)
        plan, member = _labelled([operands[position] for position in used])
        splits = choose(plan, member[:count], member[count:], grid)
        for wishes, split in zip(asked, splits, strict=True):
            for position, placement in zip(used, split.inputs + split.outputs, strict=True):
                wishes[position].add(placement)
    return [_agreed(wishes, len(inputs)) for wishes in asked]


def _labelled(operands: list[Operand]) -> tuple[Plan, list[Operand]]:
    """A tensor that all members share is placed in one way, so its axes stay whole."""
    plan = Plan({each.name: range(-len(each.type.shape), 0) for each in operands})
    operands = labelled(plan, operands)
    whole = {label for each in operands if each.member is None for label in each.labels}
    return plan, [
        each._replace(labels=tuple(None if label in whole else label for label in each.labels))
        for each in operands
    ]


def _agreed(wishes: list[set[Placement]], inputs: int) -> Split:
    # A shared tensor's gradient cannot be Partial in some members and whole in others.
    if any(len(each) > 1 for each in wishes):
        wishes = [set() for _ in wishes]
    placements = tuple(next(iter(each), REPLICATE) for each in wishes)
    return Split(None, placements[:inputs], placements[inputs:])


def _targets(schema: Schema) -> list[Argument]:
    overwritten = {each.overwrites for each in schema.outputs}
    return [each for each in schema.inputs if each.name in overwritten and not each.mutated]


def writes_several(schema: Schema) -> bool:
    targets = _targets(schema)
    return len(targets) > 1 or any(each.type == "Tensor[]" for each in targets)


def expect_written_apart(
    schema: Schema, tensors: Mapping[str, Any], pieces: Mapping[str, Any]
) -> None:
    """The kernel may be given copies, or nothing on this rank, and so cannot tell."""

    def refuse(first: str, second: str) -> None:
        raise ValueError(
            f"{schema.name}: {first} and {second} are both written in place, but share memory"
        )

    roots: dict[Piece, str] = {}
    plain: list[tuple[int, str, Tensor]] = []
    for target in _targets(schema):
        name = target.name
        pairs = zip(members([tensors[name]]), members([pieces[name]]), strict=True)
        for index, (tensor, piece) in enumerate(pairs):
            # A kernel may leave a number alone, which many members then share. It is given that
            # whole, and so can tell for itself.
            if tensor.size == 1 and not schema.has_formula:
                continue
            member = f"{name}[{index}]" if target.type == "Tensor[]" else name
            if (first := roots.setdefault(piece.root(), member)) is not member:
                refuse(first, member)
            if _core.payload_of(tensor) is None and tensor.size and tensor.place == "cpu":
                plain.append((_core.data_address(tensor), member, tensor))
    plain.sort(key=lambda each: each[0])
    for (_, first, a), (_, second, b) in itertools.pairwise(plain):
        if _core.shares_memory(a, b):
            refuse(first, second)

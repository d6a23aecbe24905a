"""How a tensor lies along each dimension of a mesh, and which elements that gives each rank."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, TypeAlias

from opwright._dtypes import DType, bool_
from opwright.dist._mesh import Mesh

# Every op hashes and compares placements. Equal ones are one object, which makes both free.
_unique: dict[object, Any] = {}


@dataclass(frozen=True, eq=False)
class _Unique:
    def __new__(cls) -> Any:
        return _unique.setdefault(cls, object.__new__(cls))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)


@dataclass(frozen=True, eq=False)
class Replicate(_Unique):
    """Each rank holds all of it."""


@dataclass(frozen=True, eq=False)
class Partial(_Unique):
    """Each rank holds an addend, and the tensor is their sum."""


@dataclass(frozen=True, eq=False, init=False)
class Shard(_Unique):
    """Each rank holds a run of this axis, cut as by `numpy.array_split`."""

    axis: int

    def __new__(cls, axis: int) -> Any:
        return _unique.setdefault((cls, _as_axis(axis)), object.__new__(cls))

    def __init__(self, axis: int) -> None:
        object.__setattr__(self, "axis", _as_axis(axis))

    def __repr__(self) -> str:
        return f"Shard({self.axis})"


Placement: TypeAlias = Replicate | Partial | Shard
Placements: TypeAlias = tuple[Placement, ...]
# The indices that a piece covers along each axis.
Box: TypeAlias = tuple[range, ...]

REPLICATE = Replicate()
PARTIAL = Partial()


def _as_axis(axis: int) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"Shard: axis must be an int, but is {type(axis).__name__}")
    return operator.index(axis)


def checked(function: str, mesh: Mesh, placements: Any, rank: int, dtype: DType) -> Placements:
    """With each axis counted from the front."""
    if not isinstance(mesh, Mesh):
        raise TypeError(f"{function}: mesh must be a Mesh, but is {type(mesh).__name__}")
    if not isinstance(placements, list | tuple) or not all(
        isinstance(each, Placement) for each in placements
    ):
        raise TypeError(
            f"{function}: placements must be a list of Replicate(), Shard(axis) or Partial(), "
            f"but is {placements!r}"
        )
    if len(placements) != mesh.ndim:
        raise ValueError(
            f"{function}: {mesh} needs one placement for each of its {mesh.ndim} dimensions, "
            f"but there are {len(placements)}"
        )
    if dtype is bool_ and PARTIAL in placements:
        raise TypeError(f"{function}: a bool tensor cannot be Partial, as bools have no sum")
    for each in placements:
        if isinstance(each, Shard) and not -rank <= each.axis < rank:
            raise IndexError(f"{function}: {each} names no axis of a tensor that has {rank}")
    return tuple(Shard(p.axis % rank) if isinstance(p, Shard) else p for p in placements)


@functools.lru_cache(1024)
def summed(placements: Placements) -> Placements:
    return tuple(REPLICATE if each == PARTIAL else each for each in placements)


def has_replicas(placements: Placements, mesh: Mesh) -> bool:
    pairs = zip(placements, mesh.shape, strict=True)
    return any(each == REPLICATE and parts > 1 for each, parts in pairs)


def box_of(
    shape: Sequence[int], placements: Placements, grid: Sequence[int], coordinate: Sequence[int]
) -> Box:
    """Dimensions that shard the same axis cut it in turn, the first one most coarsely."""
    box = list(map(range, shape))
    for placement, parts, index in zip(placements, grid, coordinate, strict=True):
        if isinstance(placement, Shard):
            size, longer = divmod(len(box[placement.axis]), parts)
            start = index * size + min(index, longer)
            box[placement.axis] = box[placement.axis][start : start + size + (index < longer)]
    return tuple(box)


def sizes(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def overlap(a: Box, b: Box) -> Box:
    return tuple(
        range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True)
    )


def within(inner: Box, outer: Box) -> tuple[slice, ...]:
    """The index that takes `inner` out of a piece that covers `outer`."""
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(a.start - b.start, a.start - b.start + len(a)) for a, b in pairs)

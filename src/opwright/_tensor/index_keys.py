"""Reads what stands between a tensor's brackets, by NumPy's rules."""

from __future__ import annotations

import operator
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from opwright import _dtypes, ops
from opwright._core import Tensor
from opwright._tensor.creation import tensor

# A Tensor is a mask or holds indices. A bool is a mask with no axes.
Part: TypeAlias = int | slice | EllipsisType | Tensor | None

_BASIC = frozenset({int, slice, EllipsisType, type(None)})


class NotAnIndexError(IndexError, TypeError):
    """NumPy raises the first for such a key, and Python's sequences the second."""


class Key:
    """Each part with the first axis that it applies to. Its ints are in range."""

    __slots__ = ("has_arrays", "parts", "skipped")

    def __init__(self, key: object, shape: tuple[int, ...]) -> None:
        parts: list[Part] = []
        named = ellipses = 0
        self.has_arrays = False
        # Plain loops and exact types, as a small view costs little more than this.
        for part in key if isinstance(key, tuple) else (key,):
            if type(part) not in _BASIC:
                part = _as_part(part)
                self.has_arrays |= type(part) is not int
            if type(part) is int or type(part) is slice:
                named += 1
            elif part is Ellipsis:
                ellipses += 1
            elif isinstance(part, Tensor):
                named += _axes_taken(part)
            parts.append(part)
        if ellipses > 1:
            raise IndexError(f"an index may hold one ellipsis (...), but this holds {ellipses}")
        if named > len(shape):
            raise IndexError(f"a tensor of shape {shape} cannot take {named} indices")
        # How many axes the ellipsis stands for.
        self.skipped = len(shape) - named

        self.parts: list[tuple[int, Part]] = []
        axis = 0
        for part in parts:
            self.parts.append((axis, part))
            if type(part) is slice:
                axis += 1
            elif type(part) is int:
                size = shape[axis]
                if not -size <= part < size:
                    raise IndexError(f"index {part} is out of range for axis {axis} of size {size}")
                axis += 1
            elif part is Ellipsis:
                axis += self.skipped
            elif isinstance(part, Tensor):
                _expect_mask_to_fit(part, shape, axis)
                axis += _axes_taken(part)

    def lone_tensor(self) -> tuple[int, Tensor] | None:
        """Its axis and the tensor, if every other part is `:` or `...`."""
        rest = [(axis, part) for axis, part in self.parts if not _takes_all(part)]
        if len(rest) != 1:
            return None
        axis, part = rest[0]
        return (axis, part) if isinstance(part, Tensor) else None


def is_mask(part: Tensor) -> bool:
    return part.dtype is _dtypes.bool_


def _takes_all(part: Part) -> bool:
    return part is Ellipsis or (
        type(part) is slice and part.start is part.stop is part.step is None
    )


def _axes_taken(part: Tensor) -> int:
    return part.ndim if is_mask(part) else 1


def _expect_mask_to_fit(part: Tensor, shape: tuple[int, ...], axis: int) -> None:
    # NumPy lets an empty axis of a mask stand for any.
    if is_mask(part) and any(size not in (0, shape[axis + i]) for i, size in enumerate(part.shape)):
        raise IndexError(f"a mask of shape {part.shape} does not fit shape {shape} at axis {axis}")


def _as_part(part: Any) -> Part:
    if isinstance(part, bool | np.bool_):
        return bool(part)
    if isinstance(part, Tensor):
        if part.dtype.is_floating:
            raise _not_an_index(f"a tensor of {part.dtype}")
        is_narrow = part.dtype.name not in ("bool", "int32", "int64")
        return ops.cast(part, "int64") if is_narrow else part
    if isinstance(part, np.ndarray):
        return _as_tensor(part)
    try:
        return operator.index(part)
    except TypeError:
        pass
    if not hasattr(part, "__len__") or isinstance(part, str | bytes):
        raise _not_an_index(type(part).__name__)
    array = np.asarray(part)
    # NumPy makes floats of an empty list.
    return _as_tensor(array if array.size else array.astype(np.int64))


def _as_tensor(array: np.ndarray[Any, Any]) -> Tensor:
    if array.dtype.kind not in "biu":
        raise _not_an_index(f"an array of {array.dtype}")
    return tensor(array, "bool" if array.dtype.kind == "b" else "int64")


def _not_an_index(what: str) -> NotAnIndexError:
    return NotAnIndexError(
        f"an index must be an int, a slice, None, ..., or hold integers or bools, but is {what}"
    )

"""NumPy's basic indexing, as calls of the slicing ops."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from opwright import _dtypes, ops
from opwright._core import Tensor


class _Window:
    """What a key selects from a tensor of some shape, in the terms of the ops."""

    __slots__ = ("axes", "dropped", "ends", "new_axes", "starts", "steps")

    def __init__(self, key: object, shape: tuple[int, ...]) -> None:
        self.axes: list[int] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.steps: list[int] = []
        self.dropped: list[int] = []
        # Positions in the result.
        self.new_axes: list[int] = []

        parts = key if isinstance(key, tuple) else (key,)
        named = ellipses = 0
        for part in parts:
            ellipses += part is Ellipsis
            named += part is not Ellipsis and part is not None
        if ellipses > 1:
            raise IndexError(f"an index may hold one ellipsis (...), but this holds {ellipses}")
        if named > len(shape):
            raise IndexError(f"a tensor of shape {shape} cannot take {named} indices")

        axis = 0
        for part in parts:
            if part is None:
                self.new_axes.append(axis - len(self.dropped) + len(self.new_axes))
            elif part is Ellipsis:
                axis += len(shape) - named
            else:
                select = self._select_slice if isinstance(part, slice) else self._select_one
                select(part, axis, shape[axis])
                axis += 1

    def _select_one(self, part: Any, axis: int, size: int) -> None:
        # To NumPy a bool is a mask, not 0 or 1.
        if isinstance(part, bool | np.bool_):
            raise _not_basic(part)
        try:
            index = operator.index(part)
        except TypeError:
            raise _not_basic(part) from None
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for axis {axis} of size {size}")
        self._add(axis, index % size, index % size + 1, 1)
        self.dropped.append(axis)

    def _select_slice(self, part: slice, axis: int, size: int) -> None:
        start, end, step = part.indices(size)
        count = len(range(start, end, step))
        if count <= 1:
            # The step may not fit 64 bits, and makes no difference.
            start = max(start, 0)
            end, step = start + count, 1
        # An end of -1 is before the first element here, but the last one to the ops.
        self._add(axis, start, end if end >= 0 else -size - 1, step)

    def _add(self, axis: int, start: int, end: int, step: int) -> None:
        self.axes.append(axis)
        self.starts.append(start)
        self.ends.append(end)
        self.steps.append(step)


def _not_basic(part: object) -> TypeError:
    return TypeError(
        f"an index must be an int, a slice, None or ..., but is {type(part).__name__}; "
        "for arrays of indices or masks use ops.gather, ops.take_along_axis or ops.where"
    )


def get_item(self: Tensor, key: object) -> Tensor:
    window = _Window(key, self.shape)
    if window.steps.count(1) == len(window.steps):
        view = ops.slice(self, window.axes, window.starts, window.ends, (), window.dropped)
    else:
        view = ops.strided_slice(self, window.axes, window.starts, window.ends, window.steps)
        if window.dropped:
            view = ops.squeeze(view, window.dropped)
    return ops.unsqueeze(view, window.new_axes) if window.new_axes else view


def set_item(self: Tensor, key: object, value: object) -> None:
    window = _Window(key, self.shape)
    ops.set_value_with_tensor_(
        self,
        value if isinstance(value, Tensor) else _as_element(value, self),
        window.starts,
        window.ends,
        window.steps,
        window.axes,
        window.dropped,
        window.new_axes,
    )


def _as_element(value: object, target: Tensor) -> Tensor:
    number = value if isinstance(value, int | float) else _dtypes.plain_number(value)
    if number is None:
        raise TypeError(
            f"a number or a Tensor can be assigned, but the value is {type(value).__name__}; "
            "convert it with opwright.tensor()"
        )
    dtype = target.dtype
    if dtype.is_floating:
        number = float(number)
    elif dtype is _dtypes.bool_:
        number = bool(number)
    else:
        limits = np.iinfo(dtype.name)
        # A float is cut towards zero.
        if not limits.min - 1 < number < limits.max + 1:
            raise ValueError(f"the number {number} does not fit a tensor of {dtype}")
        number = int(number)
    return ops.full((), number, dtype, target.place)


def delete_item(self: Tensor, key: object) -> None:
    raise TypeError("a tensor's elements cannot be deleted")


def iterate(self: Tensor) -> Iterator[Tensor]:
    if self.ndim == 0:
        raise TypeError("a 0-d tensor cannot be iterated over")
    return (ops.slice(self, (0,), (i,), (i + 1,), (), (0,)) for i in range(self.shape[0]))

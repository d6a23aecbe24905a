"""NumPy's indexing, as calls of the slicing and indexing ops."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from opwright import _dtypes, ops
from opwright._core import Tensor
from opwright._tensor.creation import tensor
from opwright._tensor.index_arrays import Selection, coordinates_of
from opwright._tensor.index_keys import Key, is_mask


class _Window:
    """What a key without arrays selects, in the terms of the slicing ops."""

    __slots__ = ("axes", "dropped", "ends", "new_axes", "starts", "steps")

    def __init__(self, key: Key, shape: tuple[int, ...]) -> None:
        self.axes: list[int] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.steps: list[int] = []
        self.dropped: list[int] = []
        # Positions in the result.
        self.new_axes: list[int] = []

        for axis, part in key.parts:
            if part is None:
                self.new_axes.append(axis - len(self.dropped) + len(self.new_axes))
            elif isinstance(part, slice):
                self._select_slice(part, axis, shape[axis])
            elif isinstance(part, int):
                start = part % shape[axis]
                self._add(axis, start, start + 1, 1)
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


def get_item(self: Tensor, index: object) -> Tensor:
    shape = self.shape
    key = Key(index, shape)
    return _get_by_arrays(self, key) if key.has_arrays else _view(self, _Window(key, shape))


def _view(self: Tensor, window: _Window) -> Tensor:
    if window.steps.count(1) == len(window.steps):
        view = ops.slice(self, window.axes, window.starts, window.ends, (), window.dropped)
    else:
        view = ops.strided_slice(self, window.axes, window.starts, window.ends, window.steps)
        if window.dropped:
            view = ops.squeeze(view, window.dropped)
    return ops.unsqueeze(view, window.new_axes) if window.new_axes else view


def _get_by_arrays(self: Tensor, key: Key) -> Tensor:
    if (lone := key.lone_tensor()) and lone[1].ndim == 1:
        # gather needs no indices for the other axes, and has a sharding rule.
        axis, index = lone
        index = coordinates_of(index) if is_mask(index) else index
        return ops.gather(self, _beside(self, index), axis)
    indices = [_beside(self, each) for each in Selection(key, self.shape).indices]
    return ops.index_get(self if self.ndim else ops.reshape(self, (1,)), indices)


def set_item(self: Tensor, index: object, value: object) -> None:
    shape = self.shape
    key, values = Key(index, shape), _as_values(value, self)
    if key.has_arrays:
        _set_by_arrays(self, key, values)
        return
    window = _Window(key, shape)
    ops.set_value_with_tensor_(
        self,
        values,
        window.starts,
        window.ends,
        window.steps,
        window.axes,
        window.dropped,
        window.new_axes,
    )


def _set_by_arrays(self: Tensor, key: Key, values: Tensor) -> None:
    if values.dtype is not self.dtype:
        values = ops.cast(values, self.dtype)
    if (lone := key.lone_tensor()) and is_mask(lone[1]) and lone[1].size and values.size == 1:
        # No shape depends on the mask's values then, so this can be traced and sharded.
        axis, mask = lone
        keeps = ops.reshape(~mask, (*mask.shape, *[1] * (self.ndim - axis - mask.ndim)))
        ops.where_(_beside(self, keeps), self, _without_leading_units(values, 0))
        return
    selection = Selection(key, self.shape)
    indices = [_beside(self, each) for each in selection.indices]
    values = _without_leading_units(values, len(selection.shape))
    if self.ndim:
        ops.index_put_(self, indices, values)
    else:
        row = ops.reshape(ops.assign(self), (1,))
        self[...] = ops.index_put(row, indices, values)


def _beside(self: Tensor, index: Tensor) -> Tensor:
    """An op copies an index to a device, but not to meta."""
    return index.to("meta") if self.place == "meta" else index


def _without_leading_units(values: Tensor, rank: int) -> Tensor:
    extra = values.shape[: max(values.ndim - rank, 0)]
    return ops.reshape(values, values.shape[len(extra) :]) if set(extra) == {1} else values


def _as_values(value: object, target: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, np.ndarray) and value.ndim:
        return tensor(value, target.dtype).to(target.place)
    number = value if isinstance(value, int | float) else _dtypes.plain_number(value)
    if number is None:
        raise TypeError(
            f"a number, array or Tensor can be assigned, but the value is {type(value).__name__}; "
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

"""Turns a key that holds arrays or masks into the indices of `index_get` and `index_put`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from opwright import _core, ops
from opwright._core import Tensor
from opwright._tensor.creation import tensor
from opwright._tensor.index_keys import Key, is_mask


class _Run(NamedTuple):
    """What a slice selects, and which axis of the result that is, not counting the arrays' axes."""

    positions: range
    kept_as: int


class Selection:
    """`indices` are for the leading axes, and broadcast to the leading axes of the result.

    A slice becomes indices too, so a write needs no view, which autograd would refuse.
    """

    def __init__(self, key: Key, shape: tuple[int, ...]) -> None:
        # One for each axis of the tensor.
        self._sources: list[Tensor | _Run] = []
        # The sizes of the axes that slices and None give.
        self._kept: list[int] = []
        self._array_shapes: list[tuple[int, ...]] = []

        starts, follows_array = [], False
        for axis, part in key.parts:
            # Beside an array, an int is one too.
            if isinstance(part, Tensor | int):
                if not follows_array:
                    starts.append(len(self._kept))
                self._add_array(part)
            elif part is None:
                self._kept.append(1)
            elif isinstance(part, slice):
                self._add_run(range(shape[axis])[part])
            else:
                for size in shape[axis : axis + key.skipped]:
                    self._add_run(range(size))
            follows_array = isinstance(part, Tensor | int)
        for size in shape[len(self._sources) :]:
            self._add_run(range(size))

        # The arrays' axes stay in their place if the arrays are neighbours, and else come first.
        self._start = starts[0] if len(starts) == 1 else 0
        self._common = _broadcast(self._array_shapes)
        self.shape = (*self._kept[: self._start], *self._common, *self._kept[self._start :])
        self.indices = self._leading_indices(shape)

    def _add_run(self, positions: range) -> None:
        self._sources.append(_Run(positions, len(self._kept)))
        self._kept.append(len(positions))

    def _add_array(self, part: Tensor | int) -> None:
        if isinstance(part, bool):
            self._array_shapes.append((int(part),))
        elif isinstance(part, int):
            self._sources.append(tensor(part))
        elif is_mask(part):
            coordinates = coordinates_of(part)
            self._sources += ops.unstack(coordinates, 1) if part.ndim else []
            self._array_shapes.append(coordinates.shape[:1])
        else:
            self._sources.append(part)
            self._array_shapes.append(part.shape)

    def _axis_of(self, run: _Run) -> int:
        return run.kept_as + (len(self._common) if run.kept_as >= self._start else 0)

    def _leading_indices(self, shape: tuple[int, ...]) -> list[Tensor]:
        # A 0-d tensor is indexed as a row of one element.
        sources, rank = self._sources or [tensor(0)], len(self.shape)
        # Whole axes at the end of both the tensor and the result need no index.
        while len(sources) > 1 and isinstance(last := sources[-1], _Run):
            if last.positions != range(shape[len(sources) - 1]) or self._axis_of(last) != rank - 1:
                break
            sources, rank = sources[:-1], rank - 1
        indices = [self._as_index(each, rank) for each in sources]
        found, wanted = _broadcast([each.shape for each in indices]), self.shape[:rank]
        if found == wanted:
            return indices
        # None, True and False give axes that no index has, so the first one takes them on.
        found = (1,) * (rank - len(found)) + found
        lacking = tuple(1 if had == size else size for had, size in zip(found, wanted, strict=True))
        if 0 in lacking and shape and indices[0].size:
            # Emptied, it would not be checked, and NumPy does check a 0-d index.
            ops.gather(ops.full(shape[:1], False, "bool"), ops.reshape(indices[0], (-1,)))
        return [ops.expand(indices[0], _broadcast([indices[0].shape, lacking])), *indices[1:]]

    def _as_index(self, source: Tensor | _Run, rank: int) -> Tensor:
        if isinstance(source, _Run):
            run = source.positions
            # A step that is never taken may not fit 64 bits.
            positions = run.start + np.arange(len(run)) * (run.step if len(run) > 1 else 0)
            after = rank - 1 - self._axis_of(source)
            return tensor(positions.reshape(len(run), *[1] * after))
        if 0 in self._common and source.ndim:
            # NumPy checks no index that is never used.
            source = ops.expand(source, self._common)
        after = rank - self._start - len(self._common)
        return ops.reshape(source, (*source.shape, *[1] * after)) if after else source


def coordinates_of(mask: Tensor) -> Tensor:
    # A shape follows from the values, so a program that is being traced must guard them.
    _core.note_use(mask, "values")
    return ops.nonzero(mask)


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(map(str, shapes))
        raise IndexError(f"indices of shapes {listed} cannot be broadcast together") from None

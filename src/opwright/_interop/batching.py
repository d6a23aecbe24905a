"""A batch of calls as one call, where the op treats all positions on some axis alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from opwright._call.boxed import members
from opwright._call.schema import sibling
from opwright._interop.arrays import Array, Arrays, Shape
from opwright._interop.call import Call, Op, op_of
from opwright._interop.sizes import GROUP, Dims
from opwright._interop.structure import Structure


def _flat_dims(call: Call, fields: Sequence[Any], places: Structure) -> list[Dims]:
    is_elementwise = call.op.schema.elementwise
    pairs = zip(fields, places, strict=True)
    return [((GROUP,),) if is_elementwise else f.shape for f, at in pairs for _ in members([at])]


@functools.cache
def _axes_of(op: Op) -> list[str]:
    """Those along which its positions have nothing to do with each other."""
    if not op.schema.elementwise:
        return [axis.name for axis in op.schema.axes or () if axis.splits]
    # A gradient checks its arguments' shapes as its forward does.
    while op.schema.forward:
        op = op_of(sibling(op.function, op.schema.forward))
        if any(each.shaped_like is None for each in op.outputs):
            return []
    return [GROUP]


class Batch:
    """The axis that takes in the batch, and where each operand and result has it."""

    def __init__(self, call: Call, axis: str, operands: list[Dims], results: list[Dims]) -> None:
        self.axis = axis
        self.operands = operands
        self.results = results
        # These have results that are not broadcast from all of the operands.
        has_lists = any(isinstance(each, tuple) for each in call.inputs)
        self.expands = bool(
            call.pullbacks or call.op.schema.forward or call.op.written or has_lists
        )

    @staticmethod
    def may_serve(call: Call) -> bool:
        return bool(_axes_of(call.op))

    @staticmethod
    def of(
        call: Call, outputs: Structure, present: Sequence[Any], is_batched: Sequence[bool]
    ) -> Batch | None:
        """`outputs` are the places of the op's own. `present` are those of the last pullback."""
        op = call.op
        if not (axes := _axes_of(op)):
            return None
        operands = _flat_dims(call, op.inputs, call.inputs)
        results = needed = _flat_dims(call, op.outputs, outputs)
        for wanted, reached in call.pullbacks:
            if max(reached) >= len(results):
                return None
            operands += [results[i] for i in reached]
            results = [operands[i] for i in wanted]
            needed = needed + results
        # The places of an earlier level's absent gradients are not known here.
        if len(call.pullbacks) > 1 and len(set(needed)) > 1:
            return None
        if call.pullbacks:
            results = [dims for dims, at in zip(results, present, strict=True) if at is not None]
        needed = needed + [dims for dims, has in zip(operands, is_batched, strict=True) if has]
        for axis in axes:
            if all((axis,) in dims for dims in needed):
                return Batch(call, axis, operands, results)
        return None

    def run(
        self,
        xp: Arrays,
        function: Callable[[list[Array]], Sequence[Array]],
        arrays: Sequence[Array],
        is_batched: Sequence[bool],
        size: Any,
        shapes: Sequence[Shape],
    ) -> tuple[list[Array], list[int]]:
        """A batch is its array's first dimension. `shapes` are those of one call's results.

        Gives the results, and the dimension of each that holds the batch.
        """
        triples = list(zip(arrays, self.operands, is_batched, strict=True))
        rank = max(x.ndim - has - len(dims) + 1 for x, dims, has in triples if (self.axis,) in dims)
        joined = [self._joined(xp, *each, size, rank) for each in triples]
        results, places = [], []
        for x, dims, shape in zip(function(joined), self.results, shapes, strict=True):
            places.append(at := self._place_in(dims, len(shape)))
            results.append(x.reshape((*shape[:at], size, *shape[at:])))
        return results, places

    def _place_in(self, dims: Dims, rank: int) -> int:
        at = dims.index((self.axis,))
        return at + rank - len(dims) if (GROUP,) in dims[:at] else at

    def _joined(
        self, xp: Arrays, x: Array, dims: Dims, is_batched: bool, size: Any, rank: int
    ) -> Array:
        is_group = self.axis == GROUP
        if (self.axis,) not in dims or (is_group and not (is_batched or self.expands)):
            return x
        shape = tuple(x.shape[is_batched:])
        at = self._place_in(dims, len(shape))
        x = xp.move(x if is_batched else xp.broadcast_to(x, (size, *shape)), 0, at)
        if is_group:
            ones = [1] * (rank - (len(shape) - len(dims) + 1))
            return x.reshape((*shape[:at], size, *ones, *shape[at:]))
        return x.reshape((*shape[:at], size * shape[at], *shape[at + 1 :]))

"""Shapes worked out in Python, so that a framework's symbolic sizes can stay symbolic.

Nothing here checks a call: `infer` does that, with the sizes of an example.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

from opwright._call.boxed import members
from opwright._call.schema import Schema
from opwright._interop.arrays import Shape
from opwright._interop.call import Call
from opwright._interop.structure import Structure

GROUP = "..."
Dims = tuple[tuple[str, ...], ...]
Broadcast = Callable[..., Shape]


def split_shape(dims: Dims, shape: Shape) -> list[Any]:
    """One entry for each of `dims`. That of `...` is a tuple."""
    if (GROUP,) not in dims:
        return list(shape)
    start = dims.index((GROUP,))
    end = start + len(shape) - len(dims) + 1
    return [*shape[:start], tuple(shape[start:end]), *shape[end:]]


@functools.cache
def _compiled(rule: str) -> CodeType:
    return compile(rule, "<shapes>", "eval")


def solve_sizes(
    described: Schema,
    shapes: Sequence[Shape | None],
    attributes: Sequence[Any],
    broadcast: Broadcast,
) -> dict[str, Any]:
    """The size of each named axis. One that only an absent input has is empty."""
    known = {a.name: value for a, value in zip(described.attributes, attributes, strict=True)}
    groups, products = [], []
    for argument, shape in zip(described.inputs, shapes, strict=True):
        if shape is None or argument.shape is None:
            continue
        for factors, size in zip(argument.shape, split_shape(argument.shape, shape), strict=True):
            if factors == (GROUP,):
                groups.append(size)
            elif len(factors) > 1:
                products.append((factors, size))
            # A plain number is worth more than a symbol that must equal it.
            elif type(known.get(factors[0])) is not int:
                known[factors[0]] = size
    axes = described.axes or ()
    for _ in axes:
        for axis in axes:
            if axis.size and axis.name not in known:
                if known.keys() >= set((rule := _compiled(axis.size)).co_names):
                    known[axis.name] = eval(rule, {"__builtins__": {}}, known)
        for factors, size in products:
            if len(unknown := set(factors) - known.keys()) == 1:
                others = math.prod(known[each] for each in factors if each in known)
                if type(others) is not int or others:
                    known[unknown.pop()] = size // others
    known[GROUP] = tuple(broadcast(*groups))
    return {axis.name: known.get(axis.name, 0) for axis in axes}


def shape_of(dims: Dims, sizes: Mapping[str, Any]) -> Shape:
    shape: list[Any] = []
    for factors in dims:
        shape += sizes[GROUP] if factors == (GROUP,) else [math.prod(map(sizes.get, factors))]
    return shape


def result_shapes(
    call: Call,
    shapes: Sequence[Shape],
    numbers: Sequence[Any],
    outputs: Structure,
    broadcast: Broadcast,
) -> list[Shape]:
    """For a call whose op `has_known_shapes`. `outputs` are the places of its results."""
    if call.pullbacks:
        pairs = zip(call.pullbacks[-1].wanted, outputs, strict=True)
        return [shapes[wanted] for wanted, place in pairs if place is not None]
    op = call.op
    if op.schema.axes is not None:
        given = [None if place is None else shapes[place] for place in call.inputs]
        sizes = solve_sizes(op.schema, given, call.filled(numbers), broadcast)

    def of_member(position: int, member: int | None) -> list[Shape]:
        place = call.inputs[position]
        if isinstance(place, tuple) and member is not None:
            place = place[member : member + 1]
        return [shapes[each] for each in members([place])]

    found: list[Shape] = []
    for output, place in zip(op.outputs, outputs, strict=True):
        for member, each in enumerate(place) if isinstance(place, tuple) else [(None, place)]:
            if each is None:
                continue
            if output.shaped_like is None:
                assert output.shape is not None
                found.append(shape_of(output.shape, sizes))
            else:
                like = (shape for i in output.shaped_like for shape in of_member(i, member))
                found.append(broadcast(*like))
    return found

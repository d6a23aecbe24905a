"""Inputs for an op that has `shapes`, at the sizes where mistakes show."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from opwright._call.schema import Argument, Axis, Schema

_GROUP = "..."
_ODD_SIZES = (3, 5, 2, 7, 4)
_RANGES = ((-1.5, 1.5), (0.0, 0.8), (1.0, 2.0))
# Finite differences take two calls for each element.
_MOST_ELEMENTS = 400
# For an integer attribute with no default, which only says how large an axis is.
_ATTRIBUTE_SIZE = 2

Sizes = dict[str, int]


class Sample(NamedTuple):
    sizes: str
    is_empty: bool
    # Every argument by name. Each has a narrower range of values than the one before.
    choices: list[dict[str, Any]]


def samples(schema: Schema, attributes: Mapping[str, Any]) -> Iterator[Sample]:
    axes = schema.axes or ()
    sized_by = {name for axis in axes for name in compile(axis.size or "0", "", "eval").co_names}
    values = schema.defaults | dict(attributes)
    for each in schema.attributes:
        if each.name in sized_by:
            values.setdefault(each.name, _ATTRIBUTE_SIZE)
    tensors = [each.name for each in schema.inputs]
    given = {name: value for name, value in values.items() if name not in tensors}
    rng, seen = np.random.default_rng(0), []
    for free, group in _free_sizes(schema):
        sizes = _completed(axes, free, given)
        if sizes is None or (sizes, group) in seen:
            continue
        seen.append((sizes, group))
        if any(each.positions_on and not sizes[each.positions_on] for each in schema.inputs):
            continue
        choices = [
            given | {each.name: _tensor(each, sizes, group, span, rng) for each in schema.inputs}
            for span in _RANGES
        ]
        named = [f"{name} = {size}" for name, size in sizes.items() if name.isidentifier()]
        named += [f"... = {list(group)}"] * any(axis.name == _GROUP for axis in axes)
        yield Sample(", ".join(named), 0 in (*sizes.values(), *group), choices)
    if not seen:
        raise ValueError(f"check_op: found no sizes that {schema.name} allows; pass its tensors")


def _free_sizes(schema: Schema) -> Iterator[tuple[Sizes, tuple[int, ...]]]:
    """For the axes that nothing else decides, and for `...`."""
    free = [axis for axis in schema.axes or () if axis.size is None and axis.name != _GROUP]
    odd = {axis.name: _ODD_SIZES[i % len(_ODD_SIZES)] for i, axis in enumerate(free)}
    ones = dict.fromkeys(odd, 1)
    has_group = any(axis.name == _GROUP for axis in schema.axes or ())
    choices = [(odd, (2, 3)), (dict(zip(odd, reversed(odd.values()), strict=True)), ())]
    # Equal sizes let an axis that is taken for another pass every check of shapes.
    choices += [(dict.fromkeys(odd, 3), (3,)), (ones, (1,))]
    choices += [(odd | {name: size}, (2,)) for size in (1, 0) for name in odd]
    choices += [(odd, (0,))]
    for sizes, group in choices:
        sizes, group = dict(sizes), group * has_group
        while _largest(schema, sizes, group) > _MOST_ELEMENTS and max(sizes.values()) > 2:
            sizes[max(sizes, key=sizes.__getitem__)] -= 1
        yield {axis.name: max(sizes[axis.name], axis.least) for axis in free}, group


def _largest(schema: Schema, sizes: Sizes, group: tuple[int, ...]) -> int:
    known = {_GROUP: math.prod(group), **sizes}
    shapes = (each.shape or () for each in schema.inputs)
    return (
        max(math.prod(known.get(a, 2) for dim in dims for a in dim) for dims in shapes)
        if sizes
        else 0
    )


def _completed(axes: tuple[Axis, ...], free: Sizes, attributes: Mapping[str, Any]) -> Sizes | None:
    """With the sizes that follow from these, or None if one of them would not do."""
    sizes = dict(free)
    for _ in axes:
        for axis in axes:
            code = compile(axis.size or "0", "", "eval")
            if axis.size and set(code.co_names) <= {*sizes, *attributes}:
                try:
                    sizes[axis.name] = eval(code, {"__builtins__": {}}, {**attributes, **sizes})
                except ZeroDivisionError:
                    return None
    fits = all(sizes.get(axis.name, -1) >= axis.least for axis in axes if axis.name != _GROUP)
    return sizes if fits else None


def _tensor(
    argument: Argument, sizes: Sizes, group: tuple[int, ...], span: tuple[float, float], rng: Any
) -> Any:
    shape: list[int] = []
    for dim in argument.shape or ():
        shape += group if dim == (_GROUP,) else [math.prod(sizes[axis] for axis in dim)]
    if argument.positions_on:
        return np.asarray(rng.integers(sizes[argument.positions_on], size=shape))
    if argument.is_truth:
        # A row that is masked out altogether may be outside the op's domain.
        return np.asarray(rng.random(shape) < (0.7 if span == _RANGES[0] else 1.0))
    values = rng.uniform(*span, shape)
    # Away from zero, where most kinks are.
    return np.asarray(values + np.sign(values) * 0.1, np.float32)

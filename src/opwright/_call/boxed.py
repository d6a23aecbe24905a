"""Calling an op by its schema, and the types of its results, from the meta back end."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from opwright import _core, ops
from opwright._call.modes import unaffected
from opwright._call.schema import Argument, Schema, schema
from opwright._core import Tensor
from opwright._dtypes import DType

Function = Callable[..., Any]
# An entry for each input or output: None, one item, or a tuple of those for a list.
Slots = tuple[Any, ...]
_LISTS = (tuple, list)


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    place: str

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}" + f"@{self.place}" * (self.place != "cpu")


class Signature(NamedTuple):
    schema: Schema
    inputs: tuple[Argument, ...]
    attributes: tuple[Argument, ...]


@functools.cache
def signature_of(function: Function) -> Signature:
    described = schema(function)
    count = sum(each.type.startswith("Tensor") for each in described.arguments)
    return Signature(described, described.arguments[:count], described.arguments[count:])


def is_list(slot: object) -> bool:
    return type(slot) in _LISTS


def map_slots(change: Callable[[Any], Any], slots: Any) -> Slots:
    changed: list[Any] = []
    for each in slots:
        if type(each) in _LISTS:
            changed.append(map_slots(change, each))
        else:
            changed.append(None if each is None else change(each))
    return tuple(changed)


def members(slots: Any) -> list[Any]:
    found = []
    for each in slots:
        if type(each) in _LISTS:
            found += members(each)
        elif each is not None:
            found.append(each)
    return found


def type_of(tensor: Tensor) -> Type:
    if tensor.layout != "dense":
        raise NotImplementedError(
            f"only dense tensors can be traced or sharded, but one is {tensor.layout}"
        )
    return Type(tensor.shape, tensor.dtype, tensor.place)


def call(function: Function, inputs: Slots, attributes: Slots, needs: Slots | None) -> Slots:
    """Gives an entry for each output."""
    if needs is None:
        results = function(*inputs, *attributes)
    else:
        # This repeats a gradient's call, which was checked or was autograd's.
        results = _core.call_as_autograd(function, *inputs, *attributes, needs=needs)
    return results if type(results) is tuple else (results,)


def infer(function: Function, inputs: Slots, attributes: Slots, needs: Slots | None) -> Slots:
    """The types of the outputs. Raises what the op would for such inputs."""
    # Equality would confuse the attributes 1 and 1.0.
    return _infer(function, inputs, attributes, needs, repr(attributes))


@functools.lru_cache(4096)
def _infer(
    function: Function, inputs: Slots, attributes: Slots, needs: Slots | None, _: str
) -> Slots:
    place = max((each.place for each in members(inputs)), key="cpu".__ne__, default="cpu")
    on_meta = list(attributes)
    for index, argument in enumerate(signature_of(function).attributes):
        if argument.type == "Place":
            place, on_meta[index] = attributes[index] or place, "meta"
    with unaffected():
        metas = map_slots(lambda each: ops.full(each.shape, 0, each.dtype, "meta"), inputs)
        results = call(function, metas, tuple(on_meta), needs)
    places = {each.place for each in members(inputs)}
    if len(places) > 1 and not signature_of(function).schema.kernels:
        # With no kernel key to go by, only the function itself knows where its results go.
        return map_slots(type_of, try_on_zeros(function, inputs, attributes, needs)[1])
    return map_slots(lambda each: type_of(each)._replace(place=place), results)


def try_on_zeros(
    function: Function, inputs: Slots, attributes: Slots, needs: Slots | None
) -> tuple[Slots, Slots]:
    """Zeros of those types, and what the function gives for them."""
    with unaffected():
        zeros = map_slots(lambda each: ops.full(each.shape, 0, each.dtype, each.place), inputs)
        found: list[Slots] = []
        # The seed is lent, so that nothing is drawn.
        _core.run_lent(
            None, lambda: found.append(call(function, zeros, attributes, needs)), (), lambda: 0
        )
    return zeros, found[0]

"""Calling an op by its schema, and the types of its results, from the meta back end."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from opwright import _core
from opwright._call.modes import unaffected
from opwright._call.schema import Schema, schema
from opwright._core import Tensor
from opwright._dtypes import DType

Function = Callable[..., Any]
# An entry for each input or output: None, one item, or a tuple of those for a list.
Slots = tuple[Any, ...]
_LISTS = (tuple, list)
_Result = TypeVar("_Result")


class NeedsData(NotImplementedError):
    """On meta, for an output that only a kernel with data could describe."""


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    place: str

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}" + f"@{self.place}" * (self.place != "cpu")


# For all but its kernels, which a back end may add to.
schema_of = functools.cache(schema)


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


def on_meta(
    function: Function, inputs: Slots, attributes: Slots, run: Callable[[Slots, Slots], _Result]
) -> _Result:
    """Infers shapes: `run` gets stand-ins for the inputs' types, and the attributes for those.

    Raises what the op would for such inputs, or NeedsData.
    """
    pairs = zip(schema_of(function).attributes, attributes, strict=True)
    placed = tuple("meta" if each.kind == "Place" else value for each, value in pairs)
    stand_ins = map_slots(lambda each: _core.stand_in(each.shape, each.dtype), inputs)
    with unaffected():
        return run(stand_ins, placed)


def infer(function: Function, inputs: Slots, attributes: Slots, needs: Slots | None) -> Slots:
    """The types of the outputs."""
    # Equality would confuse the attributes 1 and 1.0.
    return _infer(function, inputs, attributes, needs, repr(attributes))


@functools.lru_cache(4096)
def _infer(
    function: Function, inputs: Slots, attributes: Slots, needs: Slots | None, _: str
) -> Slots:
    results = on_meta(function, inputs, attributes, functools.partial(call, function, needs=needs))
    place = _place_of_results(schema_of(function), inputs, attributes)
    return map_slots(lambda each: type_of(each)._replace(place=place), results)


def _place_of_results(described: Schema, inputs: Slots, attributes: Slots) -> str:
    pairs = zip(described.arguments, (*inputs, *attributes), strict=True)
    picking: list[Type] = []
    for argument, value in pairs:
        if argument.kind == "Place" and value:
            return str(value)
        picking += members([value]) if argument.picks_place else ()
    # Of those that `kernel.backend` names, the first decides.
    deciding = (picking[:1] if described.kernels else picking) or members(inputs)
    return str(max((each.place for each in deciding), key="cpu".__ne__, default="cpu"))

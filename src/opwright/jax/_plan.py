"""Spells a call as the 64-bit words that the handler's `PlanReader` reads."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opwright import _dtypes
from opwright._call.boxed import members
from opwright._interop.call import Call
from opwright._interop.shapes import Form
from opwright._interop.structure import Structure

Words: TypeAlias = tuple[int, ...]


def words(call: Call, operands: Sequence[Form], outputs: Structure) -> Words:
    op = call.op
    plan = _listed(_operand)(operands)
    plan += _listed(lambda level: _integers(level.wanted) + _integers(level.reached))(
        call.pullbacks
    )
    for place in call.inputs:
        plan += _presence(place)
    for argument, value in zip(op.attributes, call.attributes, strict=True):
        plan += _attribute(argument.kind, value)
    for place in outputs if op.schema.forward else ():
        plan += _presence(place)
    hidden = [] if call.pullbacks else [p for i, p in enumerate(outputs) if i not in op.returned]
    return plan + _integers(members(hidden))


def _operand(form: Form) -> Words:
    return (1, *_dtype(form.dtype), *_integers(form.shape)) if form.blank else (0,)


def _presence(place: Any) -> Words:
    """A flag for each member of a list. A single tensor is a list of one, or of none."""
    listed = place if isinstance(place, tuple) else () if place is None else (place,)
    return _integers([each is not None for each in listed])


def _attribute(kind: str, value: Any) -> Words:
    """`value` is one that the op has accepted."""
    return (_CODES[kind], *_KINDS[kind](value))


def _integer(value: Any) -> Words:
    return (int(value),)


def _integers(value: Any) -> Words:
    items = value if np.ndim(value) else [value]
    return (len(items), *map(int, items))


def _real(value: Any) -> Words:
    try:
        number = float(value)
    except OverflowError:
        number = np.inf if value > 0 else -np.inf
    return struct.unpack("q", struct.pack("d", number))


def _string(value: str) -> Words:
    data = value.encode()
    return (len(data), *data)


def _scalar(value: Any) -> Words:
    number = value if isinstance(value, int | float) else _dtypes.plain_number(value)
    if isinstance(number, bool):
        return _attribute("bool", number)
    fits = isinstance(number, int) and -(2**63) <= number < 2**63
    return _attribute("int64_t" if fits else "float", number)


def _dtype(value: Any) -> Words:
    return (0 if value is None else _dtypes.BY_CODE.index(_dtypes.resolve(value, "dtype")),)


def _listed(encode: Callable[[Any], Words]) -> Callable[[Iterable[Any]], Words]:
    def encode_list(values: Iterable[Any]) -> Words:
        items = [encode(value) for value in values]
        return (len(items), *(word for item in items for word in item))

    return encode_list


# In the order of `AttributeKind` in detail/op.h.
_KINDS: dict[str, Callable[[Any], Words]] = {
    "bool": _integer,
    "int": _integer,
    "int64_t": _integer,
    "float": _real,
    "str": _string,
    "Scalar": _scalar,
    "DataType": _dtype,
    "Place": lambda place: (),
    "bool[]": _listed(_integer),
    "int[]": _integers,
    "float[]": _listed(_real),
    "str[]": _listed(_string),
    "Scalar[]": _listed(_scalar),
}
_CODES = {kind: code for code, kind in enumerate(_KINDS)}

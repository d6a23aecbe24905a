"""An op's torch operator: its schemas, and a call as the arguments of either overload.

`NAME.default` has the op's own arguments. `NAME.flat` takes any call, as text beside flat lists.
A traced call carries a *stamp* of the op's declaration, so that a saved graph raises once an edit
has changed what it was built around. Its values always come from the library that is loaded.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import torch

from opwright._call.schema import Argument, Output
from opwright._dtypes import DType
from opwright._interop.call import Call, Op, Pullback, Varying, op_of
from opwright._interop.structure import frozen

FLAT_SCHEMA = (
    "(Tensor[] tensors, Tensor? seed, SymInt[] sizes, Tensor[] reals, str call) -> Tensor[]"
)
# Unlike `float`, a Scalar can stay symbolic.
_TYPES = {"int": "SymInt", "int64_t": "SymInt", "float": "Scalar", "int[]": "SymInt[]"}
_TYPES |= {"DataType": "ScalarType?", "Place": "str?"}
_KEYWORDS = ("Ellipsis", "NoneType")


def stamp_of(op: Op) -> str:
    described = op.schema
    arguments = [
        (a.name, a.kind, a.optional, a.default, a.mutated, a.shape, a.picks_dtype)
        for a in described.arguments
    ]
    outputs = [
        (o.name, o.type, o.overwrites, o.shape, o.shaped_like, o.is_truth, o.dtype, o.dtype_like)
        for o in op.outputs
    ]
    sizes = [(axis.name, axis.size) for axis in described.axes or ()]
    facts = arguments, outputs, op.returned, sizes, described.promotes_integers
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def returned_by(op: Op) -> list[int]:
    """The outputs that its operator returns. It may not return an input that it writes to."""
    return [position for position in op.returned if op.targets[position] is None]


def is_natural(op: Op) -> bool:
    """Whether `default` gives all that backward needs, and so can be what a graph calls."""
    if op.schema.forward or len(op.returned) < len(op.schema.outputs):
        return False
    # A pure op's backward needs no seed, and a call that writes is recorded as a flat one.
    if not (op.schema.pure or op.written) or all(each.optional for each in op.inputs):
        return False
    outputs = [op.outputs[position] for position in returned_by(op)]
    return not any(each.optional or (op.written and each.type != "Tensor") for each in outputs)


def _literal(value: Any) -> str | None:
    """None for what a schema cannot spell."""
    if isinstance(value, tuple | list):
        items = [_literal(each) for each in value]
        return None if None in items else f"[{', '.join(map(str, items))}]"
    if isinstance(value, str):
        is_simple = value.isascii() and value.isprintable() and not {'"', "\\"} & set(value)
        return f'"{value}"' if is_simple else None
    if isinstance(value, DType):
        return {"float32": "float", "int64": "long"}.get(value.name)
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) and abs(value) >= sys.float_info.min else None
    return None if isinstance(value, int) and abs(value) >= 2**62 else repr(value)


def _default(argument: Argument) -> str | None:
    # torch leaves off an argument that equals its default, as -0.0 would a floating zero.
    if argument.kind in ("float", "Scalar") and repr(argument.default) == "0.0":
        return "0"
    is_list = argument.kind.endswith("[]")
    can_spell = not is_list or argument.kind in ("int[]", "float[]")
    return _literal(argument.default) if argument.has_default and can_spell else None


def _output_type(op: Op, output: Output) -> str:
    if op.schema.forward:
        return "Tensor?" if output.type == "Tensor" else "Tensor?[]?"
    return output.type + "?" * (output.optional and output.type == "Tensor")


def schema_of(op: Op) -> str:
    parameters, may_default = [], True
    for position, each in reversed(list(enumerate(op.schema.arguments))):
        kind = _TYPES.get(each.kind, each.kind)
        if position in op.written:
            kind = kind.replace("Tensor", f"Tensor(a{position}!)")
        default = _default(each)
        may_default &= default is not None
        kind += "?" * (each.optional and each.kind == "Tensor")
        name = each.name + "_" * (each.name in _KEYWORDS)
        parameters.append(f"{kind} {name}" + f"={default}" * may_default)
    keywords = ["bool[]? needs=None"] * bool(op.schema.forward) + [f'str {stamp_name(op)}=""']
    outputs = [_output_type(op, op.outputs[position]) for position in returned_by(op)]
    results = outputs[0] if len(outputs) == 1 else f"({', '.join(outputs)})"
    return f"({', '.join([*reversed(parameters), '*', *keywords])}) -> {results}"


def stamp_name(op: Op) -> str:
    name = "stamp"
    while any(each.name == name for each in op.schema.arguments):
        name += "_"
    return name


def stale_error(op: Op) -> RuntimeError:
    return RuntimeError(
        f"{op.name}: its arguments or results have changed since this program was traced; "
        "export the program again"
    )


def spell(call: Call, numbers: Sequence[Any], stamp: str) -> str:
    are_reals = [isinstance(each, torch.Tensor) for each in numbers]
    fields = call.inputs, call.attributes, call.needs, call.pullbacks, call.op.in_backward
    return json.dumps(
        [*fields, are_reals, stamp], default=dataclasses.asdict, separators=(",", ":")
    )


@functools.lru_cache(maxsize=1024)
def _parsed(op: Op, text: str, stamp: str) -> tuple[Call, tuple[bool, ...]]:
    fields = frozen(json.loads(text, object_hook=lambda each: Varying(**each)))
    inputs, attributes, needs, pullbacks, in_backward, are_reals, given = fields
    if given != stamp:
        raise stale_error(op)
    op = op_of(op.function, True) if in_backward else op
    levels = tuple(Pullback(*each) for each in pullbacks)
    return op.call(inputs, attributes, needs, levels), are_reals


def parse(
    op: Op, stamp: str, sizes: Sequence[Any], reals: Sequence[Any], text: str
) -> tuple[Call, list[Any]]:
    """A call, and its numbers."""
    call, are_reals = _parsed(op, text, stamp)
    groups = iter(sizes), iter(reals)
    return call, [next(groups[is_real]) for is_real in are_reals]

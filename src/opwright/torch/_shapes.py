"""What a call gives, for tensors and attributes that may be symbolic."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from opwright._call.boxed import members
from opwright._interop.call import Call, Op, Varying
from opwright._interop.shapes import Form, infer
from opwright._interop.sizes import result_shapes
from opwright._interop.structure import Structure
from opwright.torch._arrays import DTYPES

# The example for a size that depends on data. Most splits of an axis divide it.
_ANY_SIZE = 720720


def warn_of_specialising(op: Op) -> None:
    warnings.warn(
        f"{op.name}: only its C++ infer_meta knows its results' shapes, so this graph serves the "
        "present sizes and attributes alone; `shapes` in its YAML entry would avoid that",
        stacklevel=1,
    )


def example_of(number: Any) -> Any:
    """Unlike `int`, it leaves a symbol free."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    return _ANY_SIZE if number.node.hint is None else number.node.hint


def describe(
    call: Call, tensors: Sequence[Any], numbers: Sequence[Any] = ()
) -> tuple[Sequence[Form], Structure]:
    return describe_forms(call, [Form(tuple(t.shape), DTYPES[t.dtype]) for t in tensors], numbers)


def describe_forms(
    call: Call, operands: Sequence[Form], numbers: Sequence[Any]
) -> tuple[Sequence[Form], Structure]:
    """The results and their places. Checks the call, at the sizes of its example."""
    shapes = [each.shape for each in operands]
    sizes = [*numbers, *(size for shape in shapes for size in shape)]
    is_symbolic = any(isinstance(each, torch.SymInt) for each in sizes)
    stays = call.op.has_known_shapes or call.pullbacks
    if is_symbolic and not stays:
        warn_of_specialising(call.op)
    plain = example_of if stays else int
    reals = {v.index: v.example for v in members(call.attributes) if type(v) is Varying}
    examples = [
        reals.get(index) if isinstance(each, torch.Tensor) else plain(each)
        for index, each in enumerate(numbers)
    ]
    given = tuple(each._replace(shape=tuple(map(plain, each.shape))) for each in operands)
    forms, places = infer(call.given(examples), given)
    if not (is_symbolic and stays):
        return forms, places
    found = result_shapes(call, shapes, numbers, places, torch.broadcast_shapes)
    return [Form(tuple(shape), f.dtype) for shape, f in zip(found, forms, strict=True)], places

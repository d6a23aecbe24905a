"""From an op's own arguments to its own results: attributes, autocast and writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from opwright._call.boxed import map_slots, members
from opwright._interop.call import Call, Op, Varying
from opwright._interop.structure import Structure, flatten, unflatten
from opwright.torch._arrays import DTYPES, in_functorch, is_autocasting, without_autocast
from opwright.torch._attributes import plain_attribute
from opwright.torch._autograd import apply, has_tangents
from opwright.torch._operators import operator_of
from opwright.torch._running import Way, checked_device, run_kernel, way_of
from opwright.torch._seeds import draw_seed
from opwright.torch._shapes import describe, example_of, warn_of_specialising


def bind(
    op: Op,
    inputs: Sequence[Any],
    attributes: tuple[Any, ...],
    needs: Any,
    keeps_reals: bool = False,
) -> tuple[Call, list[Any], list[Any]]:
    """A call, its tensors, and its symbolic attributes."""
    numbers: list[Any] = []

    def convert(value: Any) -> Any:
        if isinstance(value, torch.SymBool):
            return bool(value)
        if not isinstance(value, torch.SymInt | torch.SymFloat):
            return plain_attribute(value)
        is_real = isinstance(value, torch.SymFloat)
        if not op.has_known_shapes:
            warn_of_specialising(op)
        elif not is_real:
            numbers.append(value)
            return Varying(len(numbers) - 1)
        elif keeps_reals and any(each.is_floating_point() for each in members(inputs)):
            # The compiler keeps a float symbolic only as an operand of its own arithmetic.
            numbers.append(torch.ones((), dtype=torch.float64, device="cpu") * value)
            return Varying(len(numbers) - 1, float(example_of(value)))
        return float(value) if is_real else int(value)

    return *op.bind(inputs, attributes, needs, convert), numbers


def enter(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], needs: Any) -> Any:
    call, tensors, numbers = bind(op, inputs, attributes, needs, not in_functorch())
    if op.written:
        return _update(call, tensors, numbers)
    if op.schema.autocast != "inputs":
        if is_autocasting(device := checked_device(call, tensors).type):
            return _autocast(call, tensors, numbers, device)
    outputs, structure, _ = apply(call, tensors, draw_seed, numbers)
    return op.results(structure, outputs)


def _autocast(call: Call, tensors: list[Any], numbers: list[Any], device: str) -> Any:
    op = call.op
    dtype = torch.float32 if op.schema.autocast == "float32" else torch.get_autocast_dtype(device)
    kernels = op.schema.kernels
    can = op.schema.has_composite or not kernels or any(DTYPES[dtype] in k.dtypes for k in kernels)
    # Whoever computes in float64 means it.
    if not can or any(each.dtype is torch.float64 for each in tensors):
        chosen = []
    else:
        chosen = members(at for a, at in zip(op.inputs, call.inputs, strict=True) if a.is_autocast)
    cast = [
        t.to(dtype) if i in chosen and t.is_floating_point() else t for i, t in enumerate(tensors)
    ]
    with without_autocast(device):
        found, structure, _ = apply(call, cast, draw_seed, numbers)
    outputs = list(found)
    # A gradient has its input's dtype.
    for output, places in zip(op.outputs, structure, strict=True) if op.schema.forward else ():
        if output.shaped_like and op.inputs[output.shaped_like[0]].role.name == output.role.name:
            for place, source in _paired(places, call.inputs[output.shaped_like[0]]):
                outputs[place] = outputs[place].to(tensors[source].dtype)
    return op.results(structure, outputs)


def _paired(places: Any, sources: Any) -> list[tuple[int, int]]:
    pairs = (
        zip(places, sources or (), strict=False)
        if isinstance(places, tuple)
        else [(places, sources)]
    )
    return [pair for pair in pairs if None not in pair]


def _update(call: Call, tensors: list[Any], numbers: list[Any]) -> Any:
    op, way, operator = call.op, way_of(call, tensors), operator_of(call.op)
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    is_direct = way is Way.KERNEL or (way is Way.OPERATOR and operator.serves(call, numbers))
    if is_recorded or in_functorch() or has_tangents(tensors) or not is_direct:
        return _update_by_copying(call, tensors, numbers, is_recorded)
    for i in call.written if way is Way.KERNEL and not torch.is_inference_mode_enabled() else ():
        if tensors[i].is_inference():
            raise RuntimeError(f"{call.name_of(i)} is an inference tensor; write to a clone of it")
    # First, as a kernel may write and then raise.
    torch.autograd.graph.increment_version([tensors[i] for i in call.written])
    if way is Way.KERNEL:
        outputs, structure, _ = run_kernel(call, tensors, draw_seed, numbers, writes=True)
    else:
        places = describe(call, tensors, numbers)[1]
        structure = flatten(
            [p if t is None else None for p, t in zip(places, op.targets, strict=True)], []
        )
        with torch._C._AutoDispatchBelowAutograd():
            outputs = operator.call_default(call, tensors, numbers)
    return with_targets(call, tensors, structure, outputs)


def _update_by_copying(
    call: Call, tensors: list[Any], numbers: list[Any], is_recorded: bool
) -> Any:
    """The op as a pure function, whose new values torch then writes."""
    written = set(call.written)
    for i in written if is_recorded else ():
        if tensors[i].requires_grad and base_of(tensors[i]).is_leaf:
            raise RuntimeError(
                f"{call.name_of(i)} is a leaf that requires grad, and is written in place; "
                "call the op under torch.no_grad()"
            )
    # Backward may need the old values. A transform hides which tensors are recorded, or are views.
    bases = [base_of(tensors[i]) for i in written if is_recorded]
    changes = [in_functorch() or any(base_of(t) is base for base in bases) for t in tensors]
    given = [t.clone() if may else t for t, may in zip(tensors, changes, strict=True)]
    outputs, structure, _ = apply(call, given, draw_seed, numbers)
    write_back(call, tensors, structure, outputs)
    return with_targets(call, tensors, structure, outputs)


def base_of(tensor: Any) -> Any:
    return tensor if tensor._base is None else tensor._base


def write_back(
    call: Call, tensors: Sequence[Any], structure: Structure, outputs: Sequence[Any]
) -> None:
    for position, (target, places) in enumerate(zip(call.op.targets, structure, strict=True)):
        for place, source in _paired(places, call.inputs[target]) if target is not None else ():
            is_state = position >= len(call.op.schema.outputs)
            tensors[source].copy_(outputs[place].detach() if is_state else outputs[place])


def with_targets(
    call: Call, tensors: Sequence[Any], structure: Structure, outputs: Sequence[Any]
) -> Any:
    """An output that overwrites an input is that input."""
    own = map_slots(lambda place: place + len(tensors), structure)
    places = [p if t is None else call.inputs[t] for p, t in zip(own, call.op.targets, strict=True)]
    values = unflatten(tuple(places), [*tensors, *outputs])
    results = [values[position] for position in call.op.returned]
    return results[0] if len(results) == 1 else tuple(results)

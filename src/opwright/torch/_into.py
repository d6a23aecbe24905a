"""`into=` of a gradient function, on torch's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opwright import _core
from opwright._call.boxed import is_list, members
from opwright._interop.call import Op
from opwright._interop.sharing import kind_error
from opwright._interop.structure import flatten, unflatten
from opwright.torch._arrays import DTYPES, in_functorch, is_autocasting
from opwright.torch._attributes import plain_attribute
from opwright.torch._autograd import has_tangents
from opwright.torch._entry import base_of
from opwright.torch._running import EXCHANGE, MAKERS, ORDINARY, dispatch_modes
from opwright.torch._seeds import draw_seed


def add_into(
    op: Op,
    call: Callable[..., Any],
    inputs: tuple[Any, ...],
    attributes: tuple[Any, ...],
    needs: Any,
    into: Any,
) -> Any:
    """Dynamo reads this function."""
    entries = _entries(op, into)
    given, totals = _flat(inputs), _flat(entries)
    for total in totals:
        if not isinstance(total, torch.Tensor):
            raise kind_error(f"{op.name}: into", "made of torch.Tensors and None", total)
    if not torch.compiler.is_compiling() and _is_plain(op, [*given, *totals]):
        results = _in_kernel(op, inputs, attributes, needs, entries)
    else:
        found = call(inputs, attributes, needs)
        results = found if len(entries) > 1 else (found,)
        pairs = [pair for each in zip(entries, results, strict=True) for pair in _pairs(op, *each)]
        for total, gradient in pairs:
            _check(op, total, gradient, given)
        for total, gradient in pairs:
            total.add_(gradient.detach() if _is_grad(total, given) else gradient)
    merged = [_merged(*each) for each in zip(entries, results, strict=True)]
    return tuple(merged) if len(merged) > 1 else merged[0]


def _flat(slots: Sequence[Any]) -> list[Any]:
    lists = [each if isinstance(each, list | tuple) else [each] for each in slots]
    return [each for own in lists for each in own if each is not None]


def _entries(op: Op, into: Any) -> Sequence[Any]:
    count, is_sequence = len(op.schema.outputs), isinstance(into, list | tuple)
    if count == 1 and op.schema.outputs[0].type != "Tensor" and is_sequence:
        return into if len(into) == 1 and not isinstance(into[0], torch.Tensor) else [into]
    entries = into if is_sequence else [into]
    if len(entries) != count:
        raise ValueError(
            f"{op.name}: into must have one entry for each output, {count} in all, "
            f"but has {len(entries)}"
        )
    return list(entries)


def _is_plain(op: Op, tensors: Sequence[Any]) -> bool:
    """Whether torch need not see the call."""
    is_watched = dispatch_modes() or in_functorch() or torch._C._is_tracing()
    return (
        not (is_watched or (op.schema.autocast != "inputs" and is_autocasting("cpu")))
        and all(
            type(each) in ORDINARY
            and each.is_cpu
            and each.dtype in DTYPES
            and each.layout is torch.strided
            and not (each.is_nested or each.is_neg() or each.is_inference())
            and each.untyped_storage().data_ptr() > 0
            and not (each.requires_grad and torch.is_grad_enabled())
            for each in tensors
        )
        and not has_tangents(tensors)
    )


def _in_kernel(
    op: Op, inputs: tuple[Any, ...], attributes: tuple[Any, ...], needs: Any, entries: Sequence[Any]
) -> Sequence[Any]:
    """A gradient that has been added is given as our view of its total."""
    call, tensors = op.bind(inputs, attributes, needs, plain_attribute)
    first = len(tensors)
    places = flatten(entries, tensors)
    added: list[Any] = []

    def run(*ours: Any) -> Any:
        into = unflatten(places, ours)
        found = op.run(*unflatten(call.inputs, ours), *call.attributes, needs=needs, into=into)
        added.extend(found if len(entries) > 1 else [found])
        totals = set(map(id, members(into)))
        return tuple(_mapped(lambda t: None if id(t) in totals else t, each) for each in added)

    torch.autograd.graph.increment_version(tensors[first:])
    written = tuple(range(first, len(tensors)))
    flat, structure, _ = _core.run_lent(EXCHANGE, run, tuple(tensors), draw_seed, MAKERS, written)
    fresh = unflatten(structure, flat)
    return [_merged(*each) for each in zip(fresh, added, strict=True)]


def _mapped(change: Callable[[Any], Any], slot: Any) -> Any:
    return list(map(change, slot)) if is_list(slot) else change(slot)


def _merged(preferred: Any, result: Any) -> Any:
    """`preferred` wherever both have a tensor, and else the result."""
    if isinstance(result, list | tuple) and preferred is not None:
        return [_merged(*each) for each in zip(preferred, result, strict=True)]
    return result if preferred is None or result is None else preferred


def _pairs(op: Op, entry: Any, result: Any) -> list[tuple[Any, Any]]:
    if entry is None or result is None:
        return []
    totals, gradients = ([x] if isinstance(x, torch.Tensor) else x for x in (entry, result))
    if len(totals) != len(gradients) or (totals is entry) != (gradients is result):
        raise ValueError(f"{op.name}: into must have one entry for each of its gradients")
    return [
        (t, g) for t, g in zip(totals, gradients, strict=True) if t is not None and g is not None
    ]


def _is_grad(total: Any, inputs: Sequence[Any]) -> bool:
    leaves = [each for each in (*inputs, *map(base_of, inputs)) if each.is_leaf]
    return any(each.grad is not None and base_of(each.grad) is base_of(total) for each in leaves)


def _overlaps(total: Any, other: Any) -> bool:
    if torch.compiler.is_compiling() or type(total) not in ORDINARY or in_functorch():
        return total is other
    if total.device != other.device or total.is_meta or not (total.numel() and other.numel()):
        return False
    (start, end), (other_start, other_end) = map(_extent, (total, other))
    return start < other_end and other_start < end


def _extent(tensor: Any) -> tuple[int, int]:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def _check(op: Op, total: Any, gradient: Any, inputs: Sequence[Any]) -> None:
    for name, error in (("shape", ValueError), ("dtype", TypeError), ("device", ValueError)):
        if getattr(total, name) != getattr(gradient, name):
            raise error(
                f"{op.name}: a tensor of into must have the {name} {getattr(gradient, name)}, "
                f"but has {getattr(total, name)}"
            )
    if any(size > 1 and step == 0 for size, step in zip(total.shape, total.stride(), strict=True)):
        raise ValueError(f"{op.name}: a tensor of into has elements that overlap in memory")
    if any(_overlaps(total, each) for each in inputs):
        raise ValueError(f"{op.name}: a tensor of into overlaps an input in memory")
    if total.requires_grad and base_of(total).is_leaf and torch.is_grad_enabled():
        raise RuntimeError(f"{op.name}: a tensor of into is a leaf that requires grad")

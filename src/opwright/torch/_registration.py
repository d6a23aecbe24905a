"""Defines an op's operator, and what torch's dispatcher calls for it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opwright._call.boxed import members
from opwright._interop.call import Op
from opwright._interop.plain import expect_formula
from opwright._interop.shapes import using_kernels
from opwright.torch._arrays import in_forward_mode, in_functorch
from opwright.torch._autograd import apply
from opwright.torch._entry import bind, enter, with_targets, write_back
from opwright.torch._operators import OPERATORS, Operator
from opwright.torch._running import (
    ORDINARY,
    STRIDED,
    as_plain,
    checked_device,
    device_of,
    dispatch_modes,
    has_kernel,
    run_kernel,
)
from opwright.torch._seeds import as_output, draw_seed
from opwright.torch._shapes import describe
from opwright.torch._spelling import FLAT_SCHEMA, parse, returned_by, stale_error

# These come before the back ends. The first is where torch.func starts.
_ABOVE = ("FuncTorchDynamicLayerFrontMode", "Autograd")
_AUTOCAST = ("AutocastCPU", "AutocastCUDA", "AutocastMPS", "AutocastXPU")
_AUTOGRAD = torch.DispatchKey.AutogradFunctionality
_is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
_BACK_ENDS = "CompositeExplicitAutograd"


class _Name:
    """One name in `torch.ops`. It stays defined for ever, and may pass to a newer library."""

    def __init__(self, namespace: str, operator: Operator) -> None:
        self.first = operator
        self.operator: Operator | None = operator
        op, library = operator.op, _library_for(namespace)
        # The namespace is an object, with attributes of its own.
        name = f"{op.name}_op" if op.name == "name" else op.name
        self.qualified = f"{namespace}::{name}"
        tags = [torch.Tag.pt2_compliant_tag]
        # Without it, torch would merge two calls, or repeat one.
        tags += [] if op.schema.pure else [torch.Tag.nondeterministic_seeded]
        library.define(name + operator.schema, tags=tags)
        library.define(f"{name}.flat{FLAT_SCHEMA}", tags=tags)

        def register(overload: str, keys: Sequence[str], kernel: Callable[..., Any]) -> None:
            for key in keys:
                library.impl(overload, functools.partial(kernel, self), key)

        if operator.is_natural:
            register(name, [*_ABOVE, *_AUTOCAST * (op.schema.autocast != "inputs")], _enter)
            register(name, [_BACK_ENDS], _compute)
            register(name, ["Meta"], _describe)
        else:
            register(name, [_ABOVE[0], "CompositeImplicitAutograd"], _enter)
        register(f"{name}.flat", _ABOVE, _enter_flat)
        register(f"{name}.flat", [_BACK_ENDS], _compute_flat)
        register(f"{name}.flat", ["Meta"], _describe_flat)
        self.packet = getattr(getattr(torch.ops, namespace), name)
        self.serve(operator)

    def serve(self, operator: Operator) -> None:
        self.operator = operator
        operator.default, operator.flat = self.packet.default, self.packet.flat

    def current(self) -> Operator:
        if self.operator is None:
            raise RuntimeError(
                f"{self.qualified}: two libraries have this op, with different arguments; call it "
                "through a library's `torch` module, or load each under a name of its own"
            )
        if dispatch_modes():
            self.operator.mark_caches()
        return self.operator

    def arguments(self, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """The op, its inputs, its attributes and `needs`."""
        operator, needs = self.current(), keywords.pop("needs", None)
        if keywords and keywords != operator.stamped:
            raise stale_error(operator.op)
        return operator.op, *operator.op.completed(args), needs

    def parsed(self, *args: Any) -> Any:
        operator = self.current()
        return parse(operator.op, operator.stamp, *args)


_names: dict[tuple[str, str], _Name] = {}


@functools.cache
def _library_for(namespace: str) -> Any:
    return torch.library.Library(namespace, "FRAGMENT")


def register(op: Op) -> Operator:
    """Libraries from `load` may share a name. The newest has it, if the schema allows."""
    operator = OPERATORS[op.function] = Operator(op)
    key = op.schema.library, op.name
    if key not in _names:
        is_taken = not isinstance(getattr(torch.ops, key[0]), type(torch.ops.aten))
        _names[key] = _Name(f"{key[0]}_ops" if is_taken else key[0], operator)
        return operator
    shared = _names[key]
    if shared.operator:
        _name_apart(shared.operator)
    first = shared.first
    if _kind_of(first) == _kind_of(operator):
        shared.serve(operator)
    else:
        shared.operator = None
        _name_apart(operator)
    return operator


def _kind_of(operator: Operator) -> tuple[Any, ...]:
    """What a name's definition follows from."""
    described = operator.op.schema
    return operator.schema, operator.is_natural, described.pure, described.autocast == "inputs"


def _name_apart(operator: Operator) -> None:
    _Name(operator.op.package.replace(".", "_") + "_", operator)


def _without_targets(op: Op, results: Any) -> Any:
    if not op.written:
        return results
    values = dict(zip(op.returned, results if len(op.returned) > 1 else [results], strict=True))
    kept = tuple(values[position] for position in returned_by(op))
    return kept[0] if len(kept) == 1 else kept or None


@torch.compiler.disable
def _enter(name: _Name, /, *args: Any, **keywords: Any) -> Any:
    op, *arguments = name.arguments(args, keywords)
    if _is_forward_mode_unannounced(members(arguments[0])):
        forward_ad._current_level = 0
        try:
            return _without_targets(op, enter(op, *arguments))
        finally:
            forward_ad._current_level = -1
    return _without_targets(op, enter(op, *arguments))


def _is_forward_mode_unannounced(tensors: Sequence[Any]) -> bool:
    """A graph from Dynamo turns it on in C++ alone, where nothing tells that it is on."""
    if in_forward_mode() or in_functorch() or _is_excluded(_AUTOGRAD):
        return False
    if not dispatch_modes() or all(type(each) in ORDINARY for each in tensors):
        floats = (t for t in tensors if t.is_floating_point() and t.layout is STRIDED)
        with torch._C._DisableTorchDispatch():
            tangents = (torch._unpack_dual(t, 0)[1] for t in floats if not t.is_inference())
            return any(each is not None for each in tangents)
    # A look at a tracer's tensors would be traced. But the mode cannot be entered twice.
    try:
        torch._C._exit_dual_level(level=torch._C._enter_dual_level())
    except RuntimeError:
        return True
    return False


@torch.compiler.disable
def _compute(name: _Name, /, *args: Any, **keywords: Any) -> Any:
    call, tensors, _ = bind(*name.arguments(args, keywords))
    op = call.op
    outputs, structure, _ = _on_back_end(call, tensors, draw_seed, (), bool(op.written))
    if not op.written:
        return op.results(structure, outputs)
    if not has_kernel(call, device_of(tensors)):
        write_back(call, tensors, structure, outputs)
    return _without_targets(op, with_targets(call, tensors, structure, outputs))


def _on_back_end(call: Any, tensors: Any, seed: Any, numbers: Any, writes: bool = False) -> Any:
    if has_kernel(call, checked_device(call, tensors)):
        with using_kernels():
            return run_kernel(call, tensors, seed, numbers, writes)
    expect_formula(call, checked_device(call, tensors).type, "call .cpu() on them")
    return *as_plain(call, tensors, numbers, is_differentiated=False), seed


def _empties(call: Any, tensors: Sequence[Any], numbers: Sequence[Any], seed: Any = None) -> Any:
    forms, structure = describe(call, tensors, numbers)
    like = next((t for t in tensors if not t.is_cpu), tensors[0] if tensors else seed)
    return [like.new_empty(f.shape, dtype=getattr(torch, f.dtype)) for f in forms], structure


@torch.compiler.disable
def _describe(name: _Name, /, *args: Any, **keywords: Any) -> Any:
    call, tensors, numbers = bind(*name.arguments(args, keywords))
    outputs, structure = _empties(call, tensors, numbers)
    return _without_targets(call.op, with_targets(call, tensors, structure, outputs))


@torch.compiler.disable
def _enter_flat(name: _Name, tensors: list[Any], seed: Any, *rest: Any) -> list[Any]:
    call, numbers = name.parsed(*rest)
    outputs, _, used = apply(call, tensors, draw_seed if seed is None else seed, numbers)
    return [*outputs, *(() if seed is None else [as_output(used)])]


@torch.compiler.disable
def _compute_flat(name: _Name, tensors: list[Any], seed: Any, *rest: Any) -> list[Any]:
    """Gives the call's results, and then the seed that repeats them if it is given one."""
    call, numbers = name.parsed(*rest)
    outputs, _, used = _on_back_end(call, tensors, draw_seed if seed is None else seed, numbers)
    return [*outputs, *(() if seed is None else [as_output(used).clone()])]


@torch.compiler.disable
def _describe_flat(name: _Name, tensors: list[Any], seed: Any, *rest: Any) -> list[Any]:
    call, numbers = name.parsed(*rest)
    return [
        *_empties(call, tensors, numbers, seed)[0],
        *(() if seed is None else [seed.new_empty(())]),
    ]

"""A call under torch's autograd, forward mode and vmap."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from opwright._call.boxed import NeedsData
from opwright._interop.backward import Route
from opwright._interop.call import Call, Op
from opwright._interop.structure import Structure
from opwright.torch._arrays import (
    TorchArrays,
    in_forward_mode,
    in_functorch,
    in_onnx_export,
    transforms_of,
)
from opwright.torch._running import (
    Results,
    Way,
    as_plain,
    compute,
    dispatch_modes,
    way_of,
)
from opwright.torch._seeds import as_output, draw_seed, seed_for_training, seed_under_vmap
from opwright.torch._shapes import describe
from opwright.torch._vmap import in_old_vmap, under_old_vmap, vmapped

_is_recording = torch.is_grad_enabled
_profiler = torch.autograd.profiler


def has_tangents(tensors: Sequence[Any]) -> bool:
    return in_forward_mode() and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors)


def apply(call: Call, tensors: Sequence[Any], seed: Any, numbers: Sequence[Any]) -> Results:
    """Checks the tensors, and runs the call in the way that torch's present modes need."""
    way = way_of(call, tensors)
    is_transformed = in_functorch()
    if not is_transformed:
        # What a transform that has ended has saved is still wrapped.
        tensors = [torch._C._functorch.unwrap_if_dead(each) for each in tensors]
    is_recorded = _is_recording() and any(each.requires_grad for each in tensors)
    if in_old_vmap(tensors):
        return under_old_vmap(apply, call, tensors, seed, numbers)
    if way is Way.PLAIN and (call.op.schema.forward or in_onnx_export()):
        varies = is_recorded or is_transformed or in_forward_mode()
        return *as_plain(call, tensors, numbers, varies), seed
    if is_transformed or has_tangents(tensors):
        if transforms_of("Functionalize"):
            raise NotImplementedError(
                f"{call.op.name}: torch.func.functionalize takes no custom gradient; "
                "use torch.export or torch.compile, which also remove writes"
            )
        if is_transformed and seed is draw_seed and not call.op.schema.pure:
            seed = seed_under_vmap()
        state = _State(call, seed, numbers)
        *outputs, used = _Transformed.apply(state, seed, *tensors)
        return outputs, state.structure, seed if used is None else used
    if is_recorded:
        if way is Way.OPERATOR and seed is draw_seed and not call.op.schema.pure:
            seed = seed_for_training()
        state = _State(call, seed, numbers)
        outputs = recorder_of(call.op, _Recorded)(state, way, *tensors)
        return outputs, state.structure, state.seed
    return compute(way, call, tensors, seed, numbers)


class Plan(NamedTuple):
    """What a node keeps, apart from tensors."""

    route: Route
    # The shape and the dtype of those that `route.shaped` lists.
    forms: dict[int, tuple[Any, Any]]
    seed: Any
    numbers: Sequence[Any]
    xp: TorchArrays


def _save(
    context: Any, route: Route, tensors: Sequence[Any], seed: Any, numbers: Sequence[Any]
) -> None:
    """`tensors` are the inputs and then the outputs."""
    context.set_materialize_grads(False)
    context.save_for_backward(*(tensors[i] for i in route.saved))
    forms = {i: (tensors[i].shape, tensors[i].dtype) for i in route.shaped}
    context.plan = Plan(route, forms, seed, numbers, TorchArrays(tensors))


def backward(
    plan: Plan, saved: Sequence[Any], incoming: Sequence[Any], wanted: tuple[int, ...]
) -> list[Any]:
    """One gradient, or None, for each input."""
    reached = tuple(position for position, each in enumerate(incoming) if each is not None)
    if not reached or not wanted:
        return [None] * plan.route.input_count
    step = plan.route.step(wanted, reached)
    tensors, op = step.inputs(saved, incoming, plan.forms, plan.xp.zeros), step.call.op
    is_profiled = _profiler._is_profiler_enabled and not dispatch_modes()
    with (
        _profiler.record_function(f"{op.schema.library}::{op.name}")
        if is_profiled
        else nullcontext()
    ):
        results, structure, _ = apply(step.call, tensors, plan.seed, plan.numbers)
    return step.place(structure, results)


def used_among(context: Any, wanted: tuple[int, ...]) -> tuple[int, ...]:
    edges = context.next_functions
    return tuple([i for i in wanted if _is_used(edges[i][0])])


def _is_used(node: Any) -> bool:
    """Whether this pass needs a gradient. `needs_input_grad` says only that some pass might."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # which is its answer for a leaf that `torch.autograd.grad` was asked for
        return True


class _Recorded(torch.autograd.Function):
    """For reverse mode alone, at a fraction of the cost of `_Transformed`."""

    @staticmethod
    def forward(context: Any, state: _State, way: Way, *tensors: Any) -> tuple[Any, ...]:
        outputs, state.structure, state.seed = compute(
            way, state.call, tensors, state.seed, state.numbers
        )
        route = Route.of(state.call, state.structure, context.needs_input_grad[2:])
        _save(context, route, (*tensors, *outputs), state.seed, state.numbers)
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *incoming: Any) -> tuple[Any, ...]:
        wanted = context.plan.route.wanted
        used = used_among(context, wanted) if len(wanted) > 1 else wanted
        return None, None, *backward(context.plan, context.saved_tensors, incoming, used)


@functools.cache
def recorder_of(op: Op, base: Any) -> Any:
    """Applies the Function `base`, with nodes that have the op's name."""
    named: Any = type(op.name, (base,), {})
    # torch's own `apply` methods would add only checks, and the handling of torch.func.
    named._backward_cls.apply = base.backward
    return super(torch.autograd.Function, named).apply


class _State:
    """What forward is told, and leaves for its caller. torch.func does not look into it."""

    structure: Structure

    def __init__(self, call: Call, seed: Any, numbers: Sequence[Any]) -> None:
        self.call = call
        self.seed = seed
        self.numbers = numbers


class _Transformed(torch.autograd.Function):
    """Its last output is the seed, which may differ within a batch, or None for a pure op."""

    @staticmethod
    def forward(state: _State, seed: Any, *tensors: Any) -> tuple[Any, ...]:
        call = state.call
        way = way_of(call, tensors)
        outputs, state.structure, used = compute(way, call, tensors, seed, state.numbers)
        if call.op.schema.pure:
            return *outputs, None
        return *outputs, as_output(used)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        (state, seed, *tensors), (*outputs, used) = inputs, output
        route = Route.of(state.call, state.structure, ctx.needs_input_grad[2:])
        known = (*tensors, *outputs)
        _save(ctx, route, known, seed if used is None else used, state.numbers)
        ctx.structure = state.structure
        ctx.save_for_forward(*known)

    @staticmethod
    def backward(context: Any, *incoming: Any) -> tuple[Any, ...]:
        plan = context.plan
        return None, None, *backward(plan, context.saved_tensors, incoming[:-1], plan.route.wanted)

    @staticmethod
    def jvp(context: Any, _state: None, _seed: None, *tangents: Any) -> tuple[Any, ...]:
        # torch has turned forward mode off, also for the transforms around this one.
        with forward_ad._set_fwd_grad_enabled(True):
            known = [forward_ad.unpack_dual(each, level=0).primal for each in context.saved_tensors]
            return *_tangents(context, known, tangents), None

    @staticmethod
    def vmap(info: Any, dims: Any, state: _State, seed: Any, *tensors: Any) -> tuple[Any, Any]:
        (outputs, state.structure, used), places = vmapped(
            apply, state.call, tensors, seed, state.numbers, dims[2:], dims[1], info.batch_size
        )
        return (*outputs, used), (*places, None if used is None else 0)


def _tangents(context: Any, known: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """A gradient is linear in what it is given, so its own gradient with respect to that is J."""
    forward, _, seed, numbers, xp = context.plan
    call, outputs = forward.call, known[len(given) :]
    tangents: list[Any] = [None] * len(outputs)
    floats = [i for i, each in enumerate(outputs) if each.is_floating_point()]
    route = Route.of(call, context.structure, tuple(each is not None for each in given))
    if not floats or not route.wanted:
        return tangents
    reached = tuple(i for i in route.differentiable_outputs(context.structure) if i in floats)
    for i in floats:
        # There is no telling yet whether an output that has no derivative will be used.
        tangents[i] = torch.full_like(outputs[i], 0 if i in reached else math.nan)
    step = route.step(route.wanted, reached)
    ones = [xp.filled(1, t.shape, t.dtype) if i in reached else None for i, t in enumerate(outputs)]
    forms = [(each.shape, each.dtype) for each in known]
    operands = step.inputs([known[i] for i in route.saved], ones, forms, xp.zeros)
    try:
        # A sparse gradient's shape depends on data.
        places = step.results(route.wanted)[0]
        with suppress(NeedsData):
            places = describe(step.call, operands, numbers)[1]
        if not (found := step.turned(places, reached)):
            return tangents
        turned, sources, targets = found
        operands += [given[i].to(known[i].dtype) for i in sources]
        with suppress(NeedsData):
            describe(turned, operands, numbers)
    except RuntimeError as error:
        raise NotImplementedError(
            f"{call.op.name}: forward mode needs a gradient that is differentiable ({error})"
        ) from None
    results, places, _ = apply(turned, operands, seed, numbers)
    for target, place in zip(targets, places, strict=True):
        if place is not None:
            tangents[target] = results[place]
    return tangents

"""A call as a differentiable JAX function. Its backward is another call, which `Route` picks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

from opwright._interop.backward import Route, Step
from opwright._interop.call import Call
from opwright._interop.shapes import Form, infer
from opwright._interop.structure import Structure
from opwright.jax import _handler, _meshes, _plan

# None stands for a blank operand, or for a gradient of zero.
Arrays: TypeAlias = Sequence[Any]

_NARROWED = {"int64": "int32", "float64": "float32"}


class Stage(NamedTuple):
    """A function from a flat list of arrays to another."""

    call: Call
    operands: tuple[Form, ...]
    results: tuple[Form, ...]
    outputs: Structure
    """The places of the op's own outputs. They are the results, unless the call has pullbacks."""
    x64: bool
    """Whether JAX held 64 bits at the forward call. Backward may run under another setting."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Requires:
    """The operands that JAX differentiates. Static, so that it is no array among the residuals."""

    flags: tuple[bool, ...]


@functools.lru_cache(maxsize=1024)
def function_of(stage: Stage) -> Callable[..., Arrays]:
    key = _handler.register(stage.call.op.whole)
    plan = np.array(_plan.words(stage.call, stage.operands, stage.outputs), np.int64)

    def call(*operands: jax.Array | None) -> Arrays:
        arrays = [each for each in operands if each is not None]
        results = [_meshes.result_type(r.shape, _held_as(stage, r), arrays) for r in stage.results]
        target = jax.ffi.ffi_call(_handler.TARGET, results, vmap_method="sequential")
        return tuple(target(*arrays, op=key, plan=plan))

    def forward(*primals: CustomVJPPrimal | None) -> tuple[Arrays, tuple[Arrays, _Requires]]:
        operands = [None if each is None else each.value for each in primals]
        requires = tuple(
            each is not None and each.perturbed and _is_float(form)
            for each, form in zip(primals, stage.operands, strict=True)
        )
        # Not `call`: at a higher order, JAX differentiates this rule too.
        outputs = differentiable(*operands)
        arrays = (*operands, *outputs)
        return outputs, ([arrays[i] for i in _route(stage, requires).saved], _Requires(requires))

    def backward(residuals: tuple[Arrays, _Requires], cotangents: Arrays) -> Arrays:
        saved, requires = residuals
        incoming = [
            each if _is_float(form) and not isinstance(each, SymbolicZero) else None
            for each, form in zip(cotangents, stage.results, strict=True)
        ]
        return tuple(_gradients(stage, _route(stage, requires.flags), saved, incoming))

    differentiable = jax.custom_vjp(call)
    differentiable.defvjp(forward, backward, symbolic_zeros=True)
    compiled: Callable[..., Arrays] = jax.jit(differentiable)
    return compiled


def _route(stage: Stage, requires: tuple[bool, ...]) -> Route:
    outputs = tuple(range(len(stage.results))) if stage.call.pullbacks else stage.outputs
    route = Route.of(stage.call, outputs, requires)
    for i, form in enumerate(stage.results, len(requires)):
        # The gradient function must not be given what has lost half of its bits.
        if _held_as(stage, form) != form.dtype and (i in route.saved or _is_float(form)):
            return Route(stage.call, outputs, requires, reruns=True)
    return route


def _gradients(stage: Stage, route: Route, saved: Arrays, incoming: Arrays) -> Arrays:
    reached = tuple(i for i, each in enumerate(incoming) if each is not None)
    wanted = route.wanted
    if wanted and reached:
        step = route.step(wanted, reached)
        operands = route.operands(step, stage.operands, stage.results, reached)
        wanted = _affected(step, operands, wanted)
    if not wanted or not reached:
        return [None] * route.input_count
    step = route.step(wanted, reached)
    structure, targets = step.results(wanted)
    following = Stage(
        step.call,
        route.operands(step, stage.operands, stage.results, reached),
        tuple(stage.operands[i] for i in targets),
        stage.outputs if step.call.pullbacks else structure,
        stage.x64,
    )
    arrays = step.inputs(saved, incoming, stage.operands + stage.results, lambda *form: None)
    return step.place(structure, function_of(following)(*arrays))


def _affected(step: Step, operands: tuple[Form, ...], wanted: tuple[int, ...]) -> tuple[int, ...]:
    """Those that get a gradient. Zeros for the rest could reach an output with no derivative."""
    try:
        results, structure = infer(step.call, operands)
    except RuntimeError:
        # The gradient may need data, as a sparse one does. A real fault recurs when it runs.
        return wanted
    gradients = step.place(structure, results)
    return tuple(i for i in wanted if gradients[i] is not None)


def _held_as(stage: Stage, form: Form) -> str:
    return form.dtype if stage.x64 else _NARROWED.get(form.dtype, form.dtype)


def _is_float(form: Form) -> bool:
    return bool(jnp.issubdtype(jnp.dtype(form.dtype), jnp.floating))

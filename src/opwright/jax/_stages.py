"""A call on arrays of known types. Its backward is another call, which `Route` picks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp

from opwright._interop.backward import Route, Step
from opwright._interop.call import Call
from opwright._interop.shapes import Form, infer
from opwright._interop.structure import Structure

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


Run: TypeAlias = Callable[[Stage, Arrays], Arrays]


def route_of(stage: Stage, requires: tuple[bool, ...]) -> Route:
    outputs = tuple(range(len(stage.results))) if stage.call.pullbacks else stage.outputs
    route = Route.of(stage.call, outputs, requires)
    for i, form in enumerate(stage.results, len(requires)):
        # The gradient function must not be given what has lost half of its bits.
        if held_as(stage, form) != form.dtype and (i in route.saved or is_float(form)):
            return Route(stage.call, outputs, requires, reruns=True)
    return route


def gradients(run: Run, stage: Stage, route: Route, saved: Arrays, incoming: Arrays) -> Arrays:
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
    return step.place(structure, run(following, [each for each in arrays if each is not None]))


def _affected(step: Step, operands: tuple[Form, ...], wanted: tuple[int, ...]) -> tuple[int, ...]:
    """Those that get a gradient. Zeros for the rest could reach an output with no derivative."""
    try:
        results, structure = infer(step.call, operands)
    except RuntimeError:
        # The gradient may need data, as a sparse one does. A real fault recurs when it runs.
        return wanted
    found = step.place(structure, results)
    return tuple(i for i in wanted if found[i] is not None)


def held_as(stage: Stage, form: Form) -> str:
    return form.dtype if stage.x64 else _NARROWED.get(form.dtype, form.dtype)


def is_float(form: Form) -> bool:
    return bool(jnp.issubdtype(jnp.dtype(form.dtype), jnp.floating))

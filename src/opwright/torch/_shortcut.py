"""Plans for the usual eager call, which src/python/torch_shortcut.cc carries out.

A tiny op would else spend most of its time in the general bridge.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from opwright import _core
from opwright._call.schema import descriptor_of
from opwright._interop.backward import Route
from opwright._interop.call import Call, Op
from opwright.torch._arrays import TorchArrays, in_functorch
from opwright.torch._autograd import Plan, backward, recorder_of, used_among
from opwright.torch._running import DOUBTFUL_ADDRESS, EXCHANGE, MAKERS, ORDINARY, dispatch_modes
from opwright.torch._seeds import draw_seed

_ON_CPU = TorchArrays(())
_MOST_PLANS = 1024


class Settings(NamedTuple):
    exchange: object
    makers: tuple[Any, ...]
    is_recording: Callable[[], bool]
    draw_seed: Callable[[], int]
    # If no mode is on, each of these says no, and each variable has the value that is given.
    # Backward asks only the first, as the others leave ordinary tensors alone there.
    questions: tuple[Callable[[], Any], ...]
    variables: tuple[tuple[dict[str, Any], str, object], ...]
    types: tuple[type, type]
    doubtful_address: int


_SETTINGS = Settings(
    EXCHANGE,
    MAKERS,
    torch.is_grad_enabled,
    draw_seed,
    (dispatch_modes, in_functorch, torch._C._is_tracing, torch._C._is_torch_function_mode_enabled),
    (
        (vars(torch.autograd.forward_ad), "_current_level", -1),
        (vars(torch.autograd.profiler), "_is_profiler_enabled", False),
    ),
    ORDINARY,
    DOUBTFUL_ADDRESS,
)
_core.set_up_torch(_SETTINGS)
_pull = _core.pull_planned


class _Step(NamedTuple):
    """The backward in which each output that the caller has gets a gradient."""

    call: tuple[Any, ...]
    arrives: tuple[int, ...]
    # For each of its inputs, the position among what is saved and then the incoming gradients.
    picks: tuple[int, ...]
    # For each input of the forward, its gradient's position among the outputs.
    targets: tuple[int | None, ...]


class _Plan(NamedTuple):
    call: tuple[Any, ...]
    returned: Sequence[int]
    saved: Sequence[int] = ()
    shaped: Sequence[int] = ()
    step: _Step | None = None


def _fields(call: Call) -> tuple[Any, ...]:
    return descriptor_of(call.op.whole), call.inputs, call.attributes, map(int, call.needs or ())


class _Planned(torch.autograd.Function):
    forward = staticmethod(_core.record_planned)

    @staticmethod
    def backward(context: Any, *incoming: Any) -> Any:
        planned, saved = context.planned, context.saved_tensors
        if found := _pull(planned, saved, incoming, False):
            return found
        (_, _, route), seed, *forms = planned
        used = used_among(context, route.wanted) if len(route.wanted) > 1 else route.wanted
        if used == route.wanted and (found := _pull(planned, saved, incoming, True)):
            return found
        plan = Plan(route, dict(zip(route.shaped, forms, strict=True)), seed, (), _ON_CPU)
        return tuple(backward(plan, saved, incoming, used))


def _step_of(route: Route) -> _Step | None:
    op = route.call.op
    arrives = tuple(i in op.returned and o.differentiable for i, o in enumerate(op.outputs))
    reached = tuple(i for i, each in enumerate(arrives) if each)
    # Backward raises it again.
    with contextlib.suppress(RuntimeError):
        step = route.step(route.wanted, reached) if reached else None
        held = [*range(len(route.saved)), *(len(route.saved) + i for i in reached)]
        if step and not step.call.pullbacks and all(pick in held for pick, _ in step.picks):
            targets = [
                step.targets.index(i) if i in route.wanted else None
                for i in range(route.input_count)
            ]
            picks = tuple(pick for pick, _ in step.picks)
            return _Step(_fields(step.call), tuple(map(int, arrives)), picks, tuple(targets))
    return None


class Shortcut:
    """`_core.run_planned` finds a call's plan among `plans`, or gives the key for `add`."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.plans: dict[bytes, tuple[object, Any, Route | None]] = {}

    @staticmethod
    def serves(op: Op) -> bool:
        """Whether each of its calls has the same outputs, and none has a list."""
        is_single = {each.type for each in op.inputs} | {o.type for o in op.outputs} <= {"Tensor"}
        # An infer_meta may leave an intermediate unset too.
        has_all = not any(
            o.optional or (o.intermediate and not op.has_known_shapes) for o in op.outputs
        )
        return is_single and has_all and not (op.written or op.schema.forward)

    def add(self, key: bytes, call: Call, tensors: list[Any]) -> None:
        if len(self.plans) >= _MOST_PLANS:
            self.plans.clear()
        plan, record, route = _Plan(_fields(call), self.op.returned), None, None
        requires = tuple(each.requires_grad for each in tensors)
        if torch.is_grad_enabled() and any(requires):
            record = recorder_of(self.op, _Planned)
            route = Route.of(call, tuple(range(len(self.op.outputs))), requires)
            plan = plan._replace(saved=route.saved, shaped=route.shaped, step=_step_of(route))
        self.plans[key] = _core.prepare_plan(plan), record, route

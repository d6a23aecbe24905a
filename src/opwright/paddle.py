"""Ops as functions over Paddle's tensors, differentiated by Paddle's eager autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core
from opwright._bridge.backward import Route
from opwright._bridge.call import Call, safe_op
from opwright._bridge.sharing import dtype_error, named_after, require
from opwright._bridge.structure import Structure
from opwright._dtypes import BY_NAME

require("paddle")

import paddle  # noqa: E402

__all__ = ["wrap"]

_DTYPES = {getattr(paddle, name): dtype for name, dtype in BY_NAME.items()}


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` as a function that takes and returns Paddle's CPU tensors, with the same arguments.

    It works in dynamic mode, at any order that the op has. Ops that write to an argument, and
    sparse ops, raise ValueError.
    """
    bridged = safe_op(op)

    def wrapper(*args: Any, **keywords: Any) -> Any:
        if not paddle.in_dynamic_mode():
            raise NotImplementedError(
                f"{bridged.name}: static graphs are not supported; call it in dynamic mode"
            )
        call, tensors = bridged.bind(args, keywords, _plain)
        for position, tensor in enumerate(tensors):
            _check(call, position, tensor)
        outputs, structure = _apply(call, tensors, _draw_seed)
        return bridged.results(structure, outputs)

    return named_after(op, wrapper)


def _plain(value: Any) -> Any:
    return str(value).removeprefix("paddle.") if isinstance(value, paddle.dtype) else value


def _check(call: Call, position: int, tensor: Any) -> None:
    name = call.name_of(position)
    if not isinstance(tensor, paddle.Tensor):
        kind = f"{type(tensor).__module__}.{type(tensor).__name__}".removeprefix("builtins.")
        raise TypeError(f"{name} must be a paddle.Tensor, but is {kind}")
    if not tensor.is_dense():
        raise ValueError(f"{name} must be dense; call .to_dense()")
    if 0 not in tensor.shape and not tensor._is_initialized():
        raise ValueError(f"{name} holds no data; initialise it first")
    if not tensor.place.is_cpu_place():
        raise ValueError(f"{name} must be on the CPU, but is on {tensor.place}; call .cpu()")
    if tensor.dtype not in _DTYPES:
        raise dtype_error(name, tensor.dtype)


def _requires_grad(tensor: Any) -> bool:
    return not tensor.stop_gradient and _DTYPES[tensor.dtype].is_floating


def _apply(call: Call, tensors: list[Any], seed: Any) -> tuple[Sequence[Any], Structure]:
    requires = tuple(map(_requires_grad, tensors))
    if not (paddle.is_grad_enabled() and any(requires)):
        return _run(call, tensors, seed)[:2]
    state = _State(call, seed, requires)
    outputs = _Layer.apply(state, *tensors)
    return outputs if isinstance(outputs, list | tuple) else [outputs], state.structure


def _draw_seed() -> int:
    """From Paddle's generator, which `paddle.seed` sets."""
    return int(paddle.randint(0, 2**31 - 1, [1]).item())


def _run(call: Call, tensors: Sequence[Any], seed: Any) -> tuple[list[Any], Structure, Any]:
    """`seed` is a number, or the function that draws one if the op turns out to need it."""
    # This kind of capsule arrives read-only, so no op can write to Paddle's memory.
    ours = tuple(_core.import_capsule(each.detach().__dlpack__()) for each in tensors)
    results, structure, seed = _core.run_lent(None, call.function, ours, seed)
    return [paddle.from_dlpack(each.__dlpack__()) for each in results], structure, seed


class _State:
    """What forward is told, and leaves for its caller and for backward."""

    structure: Structure
    route: Route
    forms: list[tuple[Any, Any]]
    versions: list[int]

    def __init__(self, call: Call, seed: Any, requires: tuple[bool, ...]) -> None:
        self.call = call
        self.seed = seed
        self.requires = requires


class _Layer(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context: Any, state: _State, *tensors: Any) -> tuple[Any, ...]:
        outputs, state.structure, state.seed = _run(state.call, tensors, state.seed)
        state.route = Route.of(state.call, state.structure, state.requires)
        known = (*tensors, *outputs)
        saved = [known[i] for i in state.route.saved]
        state.forms = [(each.shape, each.dtype) for each in known]
        state.versions = [each.inplace_version for each in saved]
        context.state = state
        context.save_for_backward(*saved)
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*[t for t in outputs if not _DTYPES[t.dtype].is_floating])
        # A PyLayer must return something, even if every gradient in it is absent.
        return tuple(outputs) or (_zeros([], paddle.float32),)

    @staticmethod
    def backward(context: Any, *incoming: Any) -> tuple[Any, ...]:
        state: _State = context.state
        route, forms = state.route, state.forms
        saved = context.saved_tensor() if route.saved else ()
        # Paddle checks this for its own ops, but not for a PyLayer.
        if any(t.inplace_version > seen for t, seen in zip(saved, state.versions, strict=True)):
            raise RuntimeError(
                f"{state.call.op.name}: a tensor that its gradient needs was changed in place"
            )
        gradients = [None] * route.input_count
        reached = tuple(i for i, each in enumerate(incoming) if each is not None)
        if reached:
            step = route.step(route.wanted, reached)
            tensors = step.inputs(saved, incoming, forms, _zeros)
            results, structure = _apply(step.call, tensors, state.seed)
            gradients = step.place(structure, results)
        return tuple(
            _conform(gradients[i], *forms[i]) if required else None
            for i, required in enumerate(state.requires)
        )


def _zeros(shape: Any, dtype: Any) -> Any:
    return paddle.zeros(shape, dtype, device="cpu")


def _conform(gradient: Any, shape: Any, dtype: Any) -> Any:
    """Paddle takes a gradient as it comes, and must have one for each input that requires it."""
    if gradient is None:
        return _zeros(shape, dtype)
    return gradient if gradient.dtype == dtype else gradient.astype(dtype)


def __dir__() -> list[str]:
    return __all__

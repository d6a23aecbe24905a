"""Ops as functions over torch's tensors, differentiated by torch's autograd.

Eager calls go through one `autograd.Function`. While torch traces, they go through one operator,
`opwright::call`, which costs twice as much. The two share their backward.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core
from opwright._dtypes import BY_NAME, DType
from opwright._interop.backward import Route
from opwright._interop.call import Call, Op, op_named, safe_op
from opwright._interop.shapes import Form, infer, using_kernels
from opwright._interop.sharing import dtype_error, named_after, require
from opwright._interop.spelling import parse, spell
from opwright._interop.structure import Structure

require("torch")

import torch  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402

from opwright._interop.torch_seeds import (  # noqa: E402
    as_output,
    catch_up,
    draw_seed,
    seed_in,
    seed_to_come,
)

__all__ = ["wrap"]

_DTYPES = {getattr(torch, name): name for name in BY_NAME}
_ORDINARY = (torch.Tensor, torch.nn.Parameter)
# Looked up once, as a tiny op spends most of its time in this file.
_EXCHANGE = torch.Tensor.__dlpack_c_exchange_api__
_run_lent = _core.run_lent
_is_compiling = torch.compiler.is_dynamo_compiling
_dispatch_modes = torch._C._len_torch_dispatch_stack
_in_functorch = torch._C._are_functorch_transforms_active
_in_jit = torch._C._is_tracing
_is_recording = torch.is_grad_enabled
_STRIDED = torch.strided
# A tensor with no memory has its offset for an address. Real addresses this low are only slower.
_DOUBTFUL_ADDRESS = 2**40


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` as a function that takes and returns torch's CPU tensors, with the same arguments.

    It works under autograd, at any order that the op has, and under `torch.compile`. Ops that
    write to an argument, and sparse ops, raise ValueError.
    """
    return _wrapper_of(safe_op(op))


@functools.cache
def _wrapper_of(op: Op) -> Callable[..., Any]:
    key = op.key

    # Dynamo reads this function, even if it is compiled by itself, and stops at `_opaque`.
    def wrapper(*args: Any, **keywords: Any) -> Any:
        if not _is_compiling():
            return _call(op, args, keywords)
        args = tuple([_dtype_name(each) for each in args])
        return _opaque(key, *args, **{name: _dtype_name(each) for name, each in keywords.items()})

    # Dynamo knows a function by its code, and keeps only a few compilations of each.
    wrapper.__code__ = wrapper.__code__.replace(co_name=op.name)
    return named_after(op.function, wrapper)


@torch.compiler.allow_in_graph
def _opaque(key: str, /, *args: Any, **keywords: Any) -> Any:
    return _call(op_named(key), args, keywords)


def _call(op: Op, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    call, tensors = op.bind(args, keywords, _plain)
    outputs, structure = _apply(call, tensors, draw_seed)
    return op.results(structure, outputs)


def _dtype_name(value: Any) -> Any:
    return value.name if isinstance(value, DType) else value


def _plain(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, torch.SymInt):
        return int(value)
    return float(value) if isinstance(value, torch.SymFloat) else value


def _apply(call: Call, tensors: list[Any], seed: Any) -> tuple[Sequence[Any], Structure]:
    """Checks the tensors, and runs the call in the way that torch's present mode needs.

    `seed` is a number, or the function that draws one if the op turns out to need it.
    """
    traced = _dispatch_modes() > 0
    recorded = False
    for position, tensor in enumerate(tensors):
        if type(tensor) not in _ORDINARY:
            _check(call.name_of(position), tensor)
            traced = True
        elif (
            not tensor.is_cpu
            or tensor.dtype not in _DTYPES
            or tensor.layout is not _STRIDED
            or tensor.is_nested
        ):
            _check(call.name_of(position), tensor)
        recorded = recorded or tensor.requires_grad
    if _in_functorch():
        raise NotImplementedError(
            f"{call.op.name}: torch.func's transforms are not supported; use torch.autograd"
        )
    if _in_jit():
        raise NotImplementedError(f"{call.op.name}: torch.jit is not supported; use torch.compile")
    if forward_ad._current_level >= 0:
        if any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
            raise NotImplementedError(
                f"{call.op.name}: forward mode is not supported; use backward"
            )
    if traced:
        return _dispatch(call, tensors, seed)
    if recorded and _is_recording():
        state: list[Any] = [call, seed]
        return _record(state, *tensors), state[-1]
    return _run(call, tensors, seed)[:2]


def _dispatch(call: Call, tensors: list[Any], seed: Any) -> tuple[Sequence[Any], Structure]:
    operands = _forms(tensors)
    given = seed_to_come() if seed is draw_seed else torch.as_tensor(seed, device="cpu")
    *outputs, used = _operator(tensors, given, spell(call, operands))
    if seed is draw_seed and type(used) is torch.Tensor:
        catch_up(used)
    return outputs, infer(call, operands)[1]


def _check(name: str, tensor: Any) -> None:
    if not isinstance(tensor, torch.Tensor):
        kind = f"{type(tensor).__module__}.{type(tensor).__name__}".removeprefix("builtins.")
        raise TypeError(f"{name} must be a torch.Tensor, but is {kind}")
    if tensor.device.type != "cpu":
        raise ValueError(f"{name} must be on the CPU, but is on {tensor.device}; call .cpu()")
    if tensor.is_nested:
        raise ValueError(f"{name} must be dense, but is nested; call .to_padded_tensor()")
    if tensor.layout is not torch.strided:
        raise ValueError(f"{name} must be dense, but is {tensor.layout}; call .to_dense()")
    if tensor.dtype not in _DTYPES:
        raise dtype_error(name, tensor.dtype)


def _run(call: Call, tensors: Sequence[Any], seed: Any) -> tuple[tuple[Any, ...], Structure, Any]:
    for tensor in tensors:
        if tensor.is_neg() or tensor.data_ptr() < _DOUBTFUL_ADDRESS:
            tensors = [_resolved(call, *each) for each in enumerate(tensors)]
            break
    return _run_lent(_EXCHANGE, call.function, tuple(tensors), seed)


def _resolved(call: Call, position: int, tensor: Any) -> Any:
    # DLPack cannot say that a tensor is lazily negated, or lazily zero.
    if tensor.is_neg() or tensor._is_zerotensor():
        return tensor.clone()
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        raise ValueError(f"{call.name_of(position)} holds no data, as its storage was freed")
    return tensor


def _forms(tensors: Sequence[Any]) -> tuple[Form, ...]:
    """This fixes any symbolic size at its present value."""
    return tuple(Form(tuple(map(int, each.shape)), _DTYPES[each.dtype]) for each in tensors)


def _save(context: Any, route: Route, tensors: Sequence[Any], seed: Any) -> None:
    """`tensors` are the inputs and then the outputs."""
    context.set_materialize_grads(False)
    context.save_for_backward(*map(tensors.__getitem__, route.saved))
    forms = {}
    for i in route.shaped:
        forms[i] = tensors[i].shape, tensors[i].dtype
    context.plan = route, forms, seed


def _zeros(shape: Any, dtype: Any) -> Any:
    return torch.zeros((), dtype=dtype, device="cpu").expand(shape)


def _is_plain_pass(tensors: list[Any]) -> bool:
    """Nothing records or traces it. Forward and the engine have checked devices and dtypes."""
    for tensor in tensors:
        if type(tensor) not in _ORDINARY or tensor.layout is not _STRIDED:
            return False
    return not (
        _is_recording() or _dispatch_modes() or _in_functorch() or forward_ad._current_level >= 0
    )


def _backward(
    context: Any, incoming: Sequence[Any], wanted: tuple[int, ...], seed: Any
) -> list[Any]:
    route: Route = context.plan[0]
    forms = context.plan[1]
    reached: tuple[int, ...] = ()
    for position, gradient in enumerate(incoming):
        if gradient is not None:
            reached += (position,)
    if not reached or not wanted:
        return [None] * route.input_count
    step = route.step(wanted, reached)
    tensors = step.inputs(context.saved_tensors, incoming, forms, _zeros)
    results: Sequence[Any]
    if _is_plain_pass(tensors):
        results, structure, _ = _run(step.call, tensors, seed)
    else:
        results, structure = _apply(step.call, tensors, seed)
    return step.place(structure, results)


def _is_used(node: Any) -> bool:
    """Whether this pass needs a gradient. `needs_input_grad` says only that some pass might."""
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # which is its answer for a leaf that `torch.autograd.grad` was asked for
        return True


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, state: list[Any], *tensors: Any) -> tuple[Any, ...]:
        call, seed = state
        outputs, structure, seed = _run(call, tensors, seed)
        state.append(structure)
        route = Route.of(call, structure, context.needs_input_grad[1:])
        _save(context, route, (*tensors, *outputs), seed)
        return outputs

    @staticmethod
    def backward(context: Any, *incoming: Any) -> tuple[Any, ...]:
        route, _, seed = context.plan
        wanted = route.wanted
        if len(wanted) > 1:
            edges = context.next_functions
            wanted = tuple([i for i in wanted if _is_used(edges[i][0])])
        return None, *_backward(context, incoming, wanted, seed)


# `Function.apply` adds only the handling of torch.func, which `_apply` has refused by then.
_record = super(torch.autograd.Function, _Function).apply


@torch.library.custom_op(
    "opwright::call",
    mutates_args=(),
    schema="(Tensor[] tensors, Tensor seed, str call) -> Tensor[]",
    tags=[torch.Tag.nondeterministic_seeded],
)
def _operator(tensors: list[Any], seed: Any, call: str) -> list[Any]:
    """Gives the call's results, and then the seed that repeats them."""
    parsed = parse(call)
    with using_kernels():
        results, _, used = _run(parsed, tensors, seed_in(parsed, seed))
    return [*results, as_output(used)]


@_operator.register_fake
def _operator_shapes(tensors: list[Any], seed: Any, call: str) -> list[Any]:
    results = *infer(parse(call), _forms(tensors))[0], Form((), "int64")
    return [seed.new_empty(each.shape, dtype=getattr(torch, each.dtype)) for each in results]


def _operator_save(ctx: Any, inputs: Any, output: Any) -> None:
    tensors, _, text = inputs
    *results, seed = output
    call = parse(text)
    _, structure = infer(call, _forms(tensors))
    route = Route.of(call, structure, tuple(each.requires_grad for each in tensors))
    _save(ctx, route, (*tensors, *results), seed)


def _operator_backward(context: Any, incoming: Sequence[Any]) -> tuple[Any, ...]:
    route, _, seed = context.plan
    if type(seed) is torch.Tensor and not _dispatch_modes():
        seed = seed_in(route.call, seed)
    return _backward(context, incoming[:-1], route.wanted, seed), None, None


_operator.register_autograd(_operator_backward, setup_context=_operator_save)


def __dir__() -> list[str]:
    return __all__

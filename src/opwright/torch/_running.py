"""The ways to compute a call, which know nothing of autograd."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opwright import _core
from opwright._dtypes import BY_NAME
from opwright._interop.call import Call
from opwright._interop.plain import expect_formula, formula_of, run_plain
from opwright._interop.sharing import dtype_error, kind_error
from opwright._interop.structure import Structure
from opwright.torch._arrays import (
    DTYPES,
    TorchArrays,
    in_onnx_export,
    is_distributed,
    without_autocast,
)
from opwright.torch._operators import operator_of
from opwright.torch._seeds import catch_up, draw_seed, seed_in, seed_to_come
from opwright.torch._shapes import describe

# Results, their places, and the seed that repeats them.
Results = tuple[Sequence[Any], Structure, Any]

# Looked up once, as a tiny op spends most of its time in Python.
ORDINARY = (torch.Tensor, torch.nn.Parameter)
EXCHANGE = torch.Tensor.__dlpack_c_exchange_api__
# This is torch.empty without the dispatcher, which would take longer than a small op.
MAKERS = (torch._C._dynamo.guards._empty_strided_cpu, *(getattr(torch, name) for name in BY_NAME))
# A tensor with no memory has its offset for an address. Real addresses this low are only slower.
DOUBTFUL_ADDRESS = 2**40
STRIDED = torch.strided
_CPU = torch.device("cpu")
dispatch_modes = torch._C._len_torch_dispatch_stack


class Way(enum.Enum):
    KERNEL = "our kernel, at once"
    OPERATOR = "the op's operator, for torch to trace or to dispatch"
    PLAIN = "its formula, as torch's own ops"


def way_of(call: Call, tensors: Sequence[Any]) -> Way:
    """Raises for tensors that no way takes."""
    for tensor in tensors:
        if (
            type(tensor) not in ORDINARY
            or not tensor.is_cpu
            or tensor.dtype not in DTYPES
            or tensor.layout is not STRIDED
            or tensor.is_nested
        ):
            return _unusual_way(call, tensors)
    return _unusual_way(call, tensors) if dispatch_modes() else Way.KERNEL


def _unusual_way(call: Call, tensors: Sequence[Any]) -> Way:
    device = checked_device(call, tensors)
    if any(map(is_distributed, tensors)):
        expect_formula(call, "a DTensor", "call it on local tensors, through local_map")
        return Way.PLAIN
    if in_onnx_export():
        if formula_of(call.op) is None:
            raise NotImplementedError(
                f"{call.op.name}: ONNX cannot hold a C++ kernel; write the op as a formula"
            )
        return Way.PLAIN
    if device.type in ("cpu", "meta"):
        return Way.OPERATOR
    is_traced = any(type(each) not in ORDINARY for each in tensors)
    if has_kernel(call, device):
        return Way.OPERATOR if is_traced or dispatch_modes() else Way.KERNEL
    formula = expect_formula(call, device.type, "call .cpu() on them")
    # A traced loop would be written out, for one length.
    return Way.OPERATOR if formula.has_loop and is_traced else Way.PLAIN


def has_kernel(call: Call, device: Any) -> bool:
    # torch calls AMD's GPUs "cuda" too.
    return device.type == "cpu" or (
        device.type == "cuda" and not torch.version.hip and call.runs_on_cuda
    )


def device_of(tensors: Sequence[Any]) -> Any:
    return next((each.device for each in tensors if not each.is_cpu), _CPU)


@functools.cache
def _makers_on(device: Any) -> tuple[Any, ...]:
    def make(shape: Any, strides: Any, dtype: Any) -> Any:
        with torch._C._DisableTorchDispatch():
            return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return MAKERS if device == _CPU else (make, *MAKERS[1:])


def checked_device(call: Call, tensors: Sequence[Any]) -> Any:
    for position, tensor in enumerate(tensors):
        name = call.name_of(position)
        if not isinstance(tensor, torch.Tensor):
            raise kind_error(name, "a torch.Tensor", tensor)
        if tensor.is_nested:
            raise ValueError(f"{name} must be dense, but is nested; call .to_padded_tensor()")
        if tensor.layout is not torch.strided:
            raise ValueError(f"{name} must be dense, but is {tensor.layout}; call .to_dense()")
        if tensor.dtype not in DTYPES:
            raise dtype_error(name, tensor.dtype)
    device = device_of(tensors)
    for position, tensor in enumerate(tensors):
        # As torch's own ops do, it takes a number that is on the CPU.
        if tensor.device != device and not (tensor.is_cpu and tensor.ndim == 0):
            raise ValueError(
                f"{call.name_of(position)} is on {tensor.device}, but another input is on "
                f"{device}; move them to one device"
            )
    return device


def compute(
    way: Way, call: Call, tensors: Sequence[Any], seed: Any, numbers: Sequence[Any]
) -> Results:
    if way is Way.KERNEL:
        return run_kernel(call, tensors, seed, numbers)
    if way is Way.PLAIN:
        return *as_plain(call, tensors, numbers, is_differentiated=False), seed
    operator = operator_of(call.op)
    structure = describe(call, tensors, numbers)[1]
    with torch._C._AutoDispatchBelowAutograd():
        if operator.serves(call, numbers) and not call.op.written:
            return operator.call_default(call, tensors, numbers), structure, seed
        if call.op.schema.pure and tensors:
            return operator.call_flat(call, tensors, None, numbers), structure, seed
        given = seed_to_come() if seed is draw_seed else torch.as_tensor(seed, device="cpu")
        *outputs, used = operator.call_flat(call, tensors, given, numbers)
    if seed is draw_seed and type(used) is torch.Tensor:
        catch_up(used)
    return outputs, structure, used


def run_kernel(
    call: Call, tensors: Sequence[Any], seed: Any, numbers: Sequence[Any] = (), writes: bool = False
) -> Results:
    if numbers:
        call = call.given(
            [each.item() if isinstance(each, torch.Tensor) else each for each in numbers]
        )
    if isinstance(seed, torch.Tensor):
        seed = seed_in(call, seed)
    for tensor in tensors:
        if tensor.is_neg() or tensor.data_ptr() < DOUBTFUL_ADDRESS:
            tensors = [_resolved(call, writes, *each) for each in enumerate(tensors)]
            break
    makers = _makers_on(device_of(tensors))
    if writes:
        return _core.run_lent(EXCHANGE, call.update, tuple(tensors), seed, makers, call.written)
    return _core.run_lent(EXCHANGE, call.function, tuple(tensors), seed, makers)


def _resolved(call: Call, writes: bool, position: int, tensor: Any) -> Any:
    # DLPack cannot say that a tensor is lazily negated, or lazily zero.
    if tensor.is_neg() or tensor._is_zerotensor():
        if writes and position in call.written:
            raise ValueError(f"{call.name_of(position)} is lazy, and so cannot be written to")
        return tensor.clone()
    if tensor.numel() and not tensor.untyped_storage().nbytes():
        raise ValueError(f"{call.name_of(position)} holds no data, as its storage was freed")
    return tensor


def as_plain(
    call: Call, tensors: Sequence[Any], numbers: Sequence[Any], is_differentiated: bool
) -> tuple[Sequence[Any], Structure]:
    xp = TorchArrays(tensors)
    described: Callable[..., Any] = functools.partial(describe, numbers=numbers)
    moved = [t if t.device == xp.device else t.to(xp.device) for t in tensors]
    with without_autocast(xp.device.type):
        results = run_plain(xp, call, moved, numbers, described, is_differentiated)
    # As a kernel's, they are no views.
    owned = [each.clone(memory_format=torch.contiguous_format) for each in results]
    return owned, described(call, tensors)[1]

"""torch's own ops, for plain formulas."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opwright._dtypes import BY_NAME
from opwright._interop.arrays import Array, Arrays, Shape

DTYPES = {getattr(torch, name): name for name in BY_NAME}
in_functorch = torch._C._are_functorch_transforms_active


def transforms_of(kind: str) -> list[Any]:
    """Those of torch.func's transforms that are running, and are of that kind."""
    stack = torch._C._functorch.get_interpreter_stack() or ()
    return [each for each in stack if each.key().name == kind]


def in_forward_mode() -> bool:
    return bool(torch.autograd.forward_ad._current_level >= 0)


def is_distributed(tensor: Any) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def in_onnx_export() -> bool:
    return "torch.onnx" in sys.modules and bool(torch.onnx.is_in_onnx_export())


def is_autocasting(device: str) -> bool:
    return bool(torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device))


def without_autocast(device: str) -> contextlib.AbstractContextManager[Any]:
    is_on = is_autocasting(device)
    return torch.autocast(device, enabled=False) if is_on else contextlib.nullcontext()


class TorchArrays(Arrays):
    def __init__(self, tensors: Sequence[Any]) -> None:
        """For the device and the mesh of these tensors."""
        self.device = next((t.device for t in tensors if not t.is_cpu), torch.device("cpu"))
        self.mesh = next((t.device_mesh for t in tensors if is_distributed(t)), None)
        if self.device.type == "mps":
            self.widest_float = "float32"

    def _everywhere(self, x: Array) -> Array:
        if self.mesh is None:
            return x
        return sys.modules["torch.distributed.tensor"].DTensor.from_local(x, self.mesh)

    def filled(self, value: Any, shape: Shape, dtype: Any) -> Array:
        """It takes no memory."""
        return self.constant(value, DTYPES[dtype]).expand(shape)

    def zeros(self, shape: Shape, dtype: Any) -> Array:
        return self.filled(0, shape, dtype)

    def is_array(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def dtype_of(self, x: Array) -> str:
        return DTYPES.get(x.dtype) or str(x.dtype)

    def cast(self, x: Array, dtype: str) -> Array:
        return x if DTYPES[x.dtype] == dtype else x.to(getattr(torch, dtype))

    def constant(self, value: Any, dtype: str) -> Array:
        if (
            type(value) is float
            and dtype == "float32"
            and abs(value) > torch.finfo(torch.float32).max
        ):
            value *= torch.inf
        return self._everywhere(
            torch.full((), value, dtype=getattr(torch, dtype), device=self.device)
        )

    def positions(self, size: Any) -> Array:
        return self._everywhere(torch.arange(size, device=self.device))

    def function(self, name: str) -> Callable[..., Array]:
        found: Callable[..., Array] = getattr(
            torch if hasattr(torch, name) else torch.special, name
        )
        return found

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        return tuple(torch.broadcast_shapes(*map(tuple, shapes)))

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return x.expand(tuple(shape))

    def permute(self, x: Array, order: Sequence[int]) -> Array:
        return x if list(order) == sorted(order) else x.permute(order)

    def concatenate(self, parts: Sequence[Array], dim: int) -> Array:
        return torch.cat(list(parts), dim)

    def reduce(self, fold: str, x: Array, dims: Sequence[int]) -> Array:
        return getattr(x, fold)(dims, keepdim=True)

    def einsum(self, spelling: str, a: Array, b: Array) -> Array:
        return torch.einsum(spelling, a, b)

    def gather(self, x: Array, index: Array, dim: int) -> Array:
        others = ([*each.shape[:dim], 1, *each.shape[dim + 1 :]] for each in (x, index))
        shape = self.broadcast_shapes(*others)
        x, index = (each.expand(*shape[:dim], -1, *shape[dim + 1 :]) for each in (x, index))
        return torch.gather(x, dim, index)

    def scatter(self, fold: str, target: Array, index: Array, values: Array) -> Array:
        target = target.clone(memory_format=torch.contiguous_format)
        if fold == "sum":
            return target.scatter_add(-1, index, values)
        return target.scatter_reduce(-1, index, values, "amax")

    def detach(self, x: Array) -> Array:
        return x.detach()

    def varies(self, x: Array) -> bool:
        return bool(x.requires_grad or in_functorch() or in_forward_mode())

    def refuse(self, is_bad: Array, message: str) -> bool:
        # ONNX drops assertions, and vmap has no rule for them.
        if in_functorch() or in_onnx_export():
            return False
        torch._assert_async((is_bad.full_tensor() if self.mesh else is_bad).logical_not(), message)
        return True

    def cut(self, x: Array, dim: int, start: int, end: int) -> Array:
        return x.narrow(dim, start, end - start)

    def unstack(self, x: Array, dim: int) -> Sequence[Array]:
        return list(x.split(1, dim))

    def pull_back(
        self, function: Callable[..., list[Array]], primals: list[Array], seeds: list[Array]
    ) -> Sequence[Array]:
        return list(torch.func.vjp(function, *primals)[1](seeds))

"""torch's dtypes and tensors, as attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from opwright._call.attributes import NO_GRADIENT, Held
from opwright.torch._arrays import in_functorch, transforms_of
from opwright.torch._autograd import has_tangents
from opwright.torch._running import ORDINARY, STRIDED

_functorch = torch._C._functorch


def plain_attribute(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        shape = () if value.is_nested else tuple(value.shape)
        return Held(shape, plain_attribute(value.dtype), lambda: _values(value), _obstacle(value))
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else value


def has_tensor(attributes: Sequence[Any]) -> bool:
    """Dynamo reads this function."""
    for each in attributes:
        if isinstance(each, torch.Tensor) or (isinstance(each, list | tuple) and has_tensor(each)):
            return True
    return False


def _layers(tensor: Any) -> list[Any]:
    """The tensor, and what each of torch.func's transforms has wrapped."""
    layers = [tensor]
    while _functorch.is_functorch_wrapped_tensor(layers[-1]):
        layers.append(_functorch.get_unwrapped(layers[-1]))
    return layers


def _values(tensor: Any) -> Any:
    with torch._C._DisableFuncTorch():
        return _layers(tensor)[-1].tolist()


def _obstacle(tensor: Any) -> str | None:
    layers = _layers(tensor)
    if any(map(_functorch.is_batchedtensor, layers)):
        return "must be the same for the whole batch of a vmap"
    if type(layers[-1]) not in ORDINARY or torch._C._is_tracing() or get_proxy_mode():
        return "must be an ordinary one outside a trace, which would fix its value; pass a number"
    if tensor.is_meta or tensor.is_nested or tensor.layout is not STRIDED:
        return "must be dense, and have values"
    if any(each.requires_grad for each in layers):
        return NO_GRADIENT
    # The tangents of an outer transform cannot be seen from here.
    may_vary = in_functorch() and len(layers) > 1 and transforms_of("Jvp")
    return (
        NO_GRADIENT if tensor.is_floating_point() and (may_vary or has_tangents([tensor])) else None
    )

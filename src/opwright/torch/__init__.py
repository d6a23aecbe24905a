"""Ops as functions over torch's tensors, and as operators of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opwright._interop.sharing import generated
from opwright.torch import _version  # noqa: F401  (first, as it checks that torch will do)
from opwright.torch._functions import functions_of as _functions_of  # noqa: F401

__all__ = ["wrap"]


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` as a function of torch's tensors: `wrap(myops.f)` is `myops.torch.f`.

    A sparse op raises ValueError.
    """
    return generated(op, "torch")


def __dir__() -> list[str]:
    return __all__

"""Ops as functions over Paddle's tensors, differentiated by Paddle's eager autograd."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opwright._interop.sharing import generated, require

require("paddle")

from opwright.paddle._calls import functions_of as _functions_of  # noqa: E402, F401

__all__ = ["wrap"]


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` as a function of Paddle's tensors: `wrap(myops.f)` is `myops.paddle.f`.

    Ops that write to an argument, and sparse ops, raise ValueError.
    """
    return generated(op, "paddle")


def __dir__() -> list[str]:
    return __all__

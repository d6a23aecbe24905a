"""Ops as functions of JAX arrays, under all of JAX's transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

try:
    import jax.ffi as _ffi  # noqa: F401
except ModuleNotFoundError as _error:
    if not (_error.name or "").startswith("jax"):
        raise
    raise ModuleNotFoundError(
        "opwright.jax needs JAX 0.10 or later; run `pip install 'opwright[jax]'`", name="jax"
    ) from None

from opwright._interop.sharing import generated
from opwright.jax._functions import functions_of as _functions_of  # noqa: F401

__all__ = ["wrap"]


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` as a function of JAX arrays: `wrap(myops.f)` is `myops.jax.f`.

    Ops that write to an argument, and sparse ops, raise ValueError. The first use compiles a small
    handler, which is kept in the cache of `opwright.load`.
    """
    return generated(op, "jax")


def __dir__() -> list[str]:
    return __all__

"""Ops as functions of JAX arrays, for `jax.jit`, `jax.grad` and `jax.vmap`."""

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

from opwright.jax import _wrapping

__all__ = ["wrap"]


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op`, with the same parameters, as a function of JAX arrays on the CPU.

    It works under `jit`, `vmap` and reverse-mode differentiation of any order that the op has.
    Ops that write to an argument, and sparse ops, raise ValueError. The first use compiles a small
    handler, which is kept in the cache of `opwright.load`.
    """
    return _wrapping.wrap(op)


def __dir__() -> list[str]:
    return __all__

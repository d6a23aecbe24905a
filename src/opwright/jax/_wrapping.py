"""Turns a call with an op's own parameters into a call of a `Stage`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opwright import _dtypes
from opwright._call.schema import sibling
from opwright._interop.call import Call, safe_op
from opwright._interop.shapes import Form, infer
from opwright._interop.sharing import dtype_error, named_after, signed_as
from opwright.jax import _handler, _meshes
from opwright.jax._stages import Stage, function_of

_NAMES = {jnp.dtype(name): name for name in _dtypes.BY_NAME}


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    bridged = safe_op(op)
    # Now, as a deserialised program calls them without being traced.
    for function in filter(None, [bridged.whole, sibling(op, bridged.schema.backward)]):
        _handler.register(function)

    def wrapped(*args: Any, **keywords: Any) -> Any:
        call, given = bridged.bind(args, keywords, _plain)
        arrays = [_array(call, position, each) for position, each in enumerate(given)]
        operands = tuple([Form(each.shape, _NAMES[each.dtype]) for each in arrays])
        results, outputs = infer(call, operands)
        stage = Stage(call, operands, results, outputs, jax.enable_x64.value)
        flat = function_of(stage)(*_meshes.alike(call, arrays)) if results else ()
        return bridged.results(outputs, flat)

    return named_after(op, signed_as(bridged.schema, wrapped))


def _plain(value: Any) -> Any:
    is_concrete = isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
    return value.item() if is_concrete and not value.shape else value


def _is_lost_by_narrowing(value: Any) -> bool:
    wide = np.asarray(value)
    if jax.enable_x64.value or wide.dtype not in (np.int64, np.float64):
        return False
    if wide.dtype == np.int64:
        return bool(np.any(wide.astype(np.int32) != wide))
    with np.errstate(over="ignore"):
        return bool(np.any(np.isinf(wide.astype(np.float32)) != np.isinf(wide)))


def _array(call: Call, position: int, value: Any) -> jax.Array:
    if not isinstance(value, jax.Array | np.ndarray | np.generic | int | float):
        raise TypeError(
            f"{call.name_of(position)} must be a JAX array, but is {type(value).__name__}"
        )
    dtype = getattr(value, "dtype", None)
    if dtype is not None and dtype not in _NAMES:
        raise dtype_error(call.name_of(position), dtype)
    if isinstance(value, np.ndarray | np.generic | float) and _is_lost_by_narrowing(value):
        raise ValueError(f"{call.name_of(position)} does not fit 32 bits; turn on jax_enable_x64")
    array = value if isinstance(value, jax.Array) else jnp.asarray(value)
    # A traced array has no device yet. XLA refuses the call when it compiles for another.
    if not isinstance(array, jax.core.Tracer):
        if platforms := {device.platform for device in array.devices()} - {"cpu"}:
            raise ValueError(
                f"{call.name_of(position)} is on {min(platforms)}, but ops run on the CPU; "
                "move it with jax.device_put(array, jax.devices('cpu')[0])"
            )
    return array

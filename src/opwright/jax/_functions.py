"""Turns a call with an op's own parameters into a call of a `Stage`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opwright import _dtypes
from opwright._call.attributes import Held
from opwright._interop.call import Call, Op
from opwright._interop.shapes import Form, infer
from opwright._interop.sharing import dtype_error, ops_of
from opwright._interop.structure import unflatten
from opwright.jax import _handler, _meshes
from opwright.jax._arrays import JaxArrays
from opwright.jax._primitives import function_of
from opwright.jax._stages import Stage

_NAMES = {jnp.dtype(name): name for name in _dtypes.BY_NAME}


def functions_of(module: str, names: Iterable[str]) -> dict[str, Callable[..., Any]]:
    found = ops_of(module, names)
    # Now, as a deserialised program calls them without being traced.
    for op in found.values():
        _handler.register(op.whole)
    return {name: functools.partial(_call, op) for name, op in found.items()}


def _call(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], needs: Any = None) -> Any:
    call, given = op.bind(inputs, attributes, needs, _plain)
    # Numbers alone are JAX's own kind of array.
    if op.numbers and 0 < len(found := op.numbers.found_in(inputs)) < len(given):
        kept = [call.inputs[i] for i in found]
        mixed = [x if i in kept else _array(call, i, x) for i, x in enumerate(given)]
        return op.numbers.call(
            JaxArrays(), lambda made: _call(op, made, attributes), unflatten(call.inputs, mixed)
        )
    arrays = [_array(call, position, each) for position, each in enumerate(given)]
    operands = tuple([Form(each.shape, _NAMES[each.dtype]) for each in arrays])
    results, outputs = infer(call, operands)
    stage = Stage(call, operands, results, outputs, jax.enable_x64.value)
    flat = function_of(stage)(*_meshes.alike(call, arrays)) if results else ()
    return op.results(outputs, [_meshes.split_like(each, arrays) for each in flat])


def _plain(value: Any) -> Any:
    if not isinstance(value, jax.Array):
        return value
    is_traced = isinstance(value, jax.core.Tracer)
    obstacle = "must not be traced; make it a static argument" if is_traced else None
    return Held(value.shape, value.dtype.name, lambda: value.tolist(), obstacle)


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
    if not all(isinstance(size, int) for size in np.shape(value)):
        raise NotImplementedError(
            f"{call.name_of(position)} has a symbolic shape; export it with fixed sizes"
        )
    return value if isinstance(value, jax.Array) else jnp.asarray(value)

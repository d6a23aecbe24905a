"""Turns a call with an op's own parameters into a call of a `Stage`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opwright import _dtypes, ops
from opwright._core import Tensor
from opwright._schema import Argument, Schema, schema
from opwright.jax import _handler, _plan, _stages

_TENSOR_TYPES = ("Tensor", "Tensor[]")


def wrap(op: Callable[..., Any]) -> Callable[..., Any]:
    described = schema(op)
    _expect_wrappable(described)
    key = _handler.register(op)
    signature = inspect.Signature([_parameter(each) for each in described.arguments])

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{described.name}: {error}") from None
        bound.apply_defaults()
        return _call(op, described, key, bound.arguments)

    wrapped.__name__ = wrapped.__qualname__ = described.name
    wrapped.__doc__ = described.doc
    wrapped.__signature__ = signature  # type: ignore[attr-defined]
    return wrapped


def _expect_wrappable(op: Schema) -> None:
    if op.forward:
        raise ValueError(
            f"wrap: {op.name} is a gradient function; wrap {op.forward}, and use jax.vjp"
        )
    written = [each.overwrites for each in op.outputs if each.overwrites]
    written += [each.name for each in op.arguments if each.mutated]
    if written:
        raise ValueError(
            f"wrap: {op.name} writes to {written[0]}, but JAX's arrays never change; "
            "wrap an op that returns new tensors"
        )
    if op.kernels and all(set(kernel.layouts) - {"dense"} for kernel in op.kernels):
        raise ValueError(f"wrap: {op.name} is a sparse op, but only dense ones work under JAX")


def _parameter(argument: Argument) -> inspect.Parameter:
    default = argument.default if argument.has_default else inspect.Parameter.empty
    return inspect.Parameter(
        argument.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default
    )


def _call(op: Callable[..., Any], described: Schema, key: str, given: dict[str, Any]) -> Any:
    operands: list[jax.Array] = []
    words: list[int] = []
    on_meta = dict(given)
    for argument in described.arguments:
        name, where = argument.name, f"{described.name}: {argument.name}"
        if argument.type in _TENSOR_TYPES:
            arrays = _arrays(where, argument, given[name])
            operands += arrays
            words.append(len(arrays))
            metas = [ops.full(each.shape, 0, each.dtype.name, "meta") for each in arrays]
            on_meta[name] = metas if argument.type == "Tensor[]" else next(iter(metas), None)
        elif argument.type == "Place":
            if given[name] not in (None, "cpu"):
                raise ValueError(f"{where} must be 'cpu' under JAX, but is {given[name]!r}")
            on_meta[name] = "meta"

    outputs, structure = jax.tree.flatten(_infer(op, described.name, on_meta))
    for argument in described.arguments:
        if argument.type not in _TENSOR_TYPES:
            words += _plan.attribute(argument.type, given[argument.name])
    results = tuple(_result(described.name, each) for each in outputs)
    function = _stages.function_of(_stages.Stage(key, tuple(words), results))
    return jax.tree.unflatten(structure, function(*operands) if results else ())


def _infer(op: Callable[..., Any], name: str, on_meta: dict[str, Any]) -> Any:
    """Gives the outputs' shapes, and checks the attributes on the way."""
    try:
        return op(*on_meta.values())
    except NotImplementedError as error:
        if "meta lacks" not in str(error):
            raise
        raise NotImplementedError(
            f"{name}: JAX needs the outputs' shapes before there is data ({error})"
        ) from None


def _arrays(where: str, argument: Argument, value: Any) -> list[jax.Array]:
    if value is None and argument.optional:
        return []
    if argument.type == "Tensor":
        return [_array(where, value)]
    if not isinstance(value, list | tuple):
        raise TypeError(f"{where} must be a list of arrays, but is {type(value).__name__}")
    return [_array(f"{where}[{index}]", each) for index, each in enumerate(value)]


def _array(where: str, value: Any) -> jax.Array:
    if not isinstance(value, jax.Array | np.ndarray | np.generic | int | float):
        raise TypeError(f"{where} must be a JAX array, but is {type(value).__name__}")
    dtype = getattr(value, "dtype", None)
    if dtype is not None and dtype.name not in _dtypes.BY_NAME:
        raise TypeError(
            f"{where} has dtype {dtype}; convert it to one of {', '.join(_dtypes.BY_NAME)}"
        )
    array = value if isinstance(value, jax.Array) else jnp.asarray(value)
    # A traced array has no device yet. XLA refuses the call when it compiles for another.
    if not isinstance(array, jax.core.Tracer):
        if platforms := {device.platform for device in array.devices()} - {"cpu"}:
            raise ValueError(
                f"{where} is on {min(platforms)}, but ops run on the CPU; "
                "move it with jax.device_put(array, jax.devices('cpu')[0])"
            )
    return array


def _result(name: str, output: Tensor) -> jax.ShapeDtypeStruct:
    if output.layout != "dense":
        raise ValueError(f"{name}: gives a {output.layout} tensor, but JAX's arrays are dense")
    return _stages.describe(output.shape, jnp.dtype(output.dtype.name))

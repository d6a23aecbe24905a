"""Tells JAX how a call's arrays lie on a mesh, which it cannot infer for a foreign function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import ManualAxisType, NamedSharding, PartitionSpec

from opwright._interop.call import Call


def alike(call: Call, arrays: Sequence[jax.Array]) -> Sequence[jax.Array]:
    """The arrays, each whole on every device, and all varying along the same manual axes.

    This is done outside the op's own derivative, so that JAX sums and splits the gradients back.
    """
    types = [jax.typeof(each) for each in arrays]
    if all(each.sharding.mesh.empty for each in types):
        return arrays
    axes: set[Any] = set()
    for position, each in enumerate(types):
        if each.manual_axis_type.unreduced:
            raise ValueError(
                f"{call.name_of(position)} is only a part of a sum over devices; "
                "add the parts up with jax.lax.psum first"
            )
        axes |= each.manual_axis_type.varying | each.manual_axis_type.reduced
    return [_varying(_whole(each), axes) for each in arrays]


def split_like(result: jax.Array, arrays: Sequence[jax.Array]) -> jax.Array:
    """As the first of the arrays that has its shape and is split, so that a loop's carry fits."""
    for each in map(jax.typeof, arrays):
        parts = each.sharding.spec.partitions
        if each.shape == result.shape and any(axis is not None for axis in parts):
            return jax.reshard(result, NamedSharding(each.sharding.mesh, PartitionSpec(*parts)))
    return result


def result_type(shape: tuple[int, ...], dtype: str, operands: Sequence[Any]) -> Any:
    """The operands' types are `alike`, and a result varies as they do."""
    meshed = [each for each in operands if not each.sharding.mesh.empty]
    if not meshed:
        return jax.core.ShapedArray(shape, jnp.dtype(dtype))
    return jax.core.ShapedArray(
        shape,
        jnp.dtype(dtype),
        sharding=NamedSharding(meshed[0].sharding.mesh, PartitionSpec()),
        manual_axis_type=ManualAxisType(varying=meshed[0].manual_axis_type.varying),
    )


def stacked(like: Any, size: int) -> Any:
    return result_type((size, *like.shape), like.dtype, [like])


def filled(value: float, like: Any) -> jax.Array:
    return _varying(jnp.full(like.shape, value, like.dtype), set(like.manual_axis_type.varying))


def _whole(array: jax.Array) -> jax.Array:
    sharding = jax.typeof(array).sharding
    spec = sharding.spec
    if any(axis is not None for axis in spec.partitions) or spec.unreduced or spec.reduced:
        return jax.reshard(array, NamedSharding(sharding.mesh, PartitionSpec()))
    return array


def _varying(array: jax.Array, axes: set[Any]) -> jax.Array:
    for axis in sorted(axes - jax.typeof(array).manual_axis_type.varying, key=str):
        array = jax.lax.pcast(array, axis, to="varying")
    return array

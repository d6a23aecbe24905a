"""An op and its nested vector-Jacobian products, each as a differentiable JAX function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

from opwright.jax import _handler, _plan

Arrays: TypeAlias = Sequence[jax.Array]


@dataclass(frozen=True)
class Stage:
    """A function from a flat list of arrays to another."""

    key: str
    arguments: _plan.Words
    """The number of arrays in each input of the op, then its attributes."""
    results: tuple[jax.ShapeDtypeStruct, ...]
    levels: tuple[_plan.Level, ...] = ()


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Wanted:
    """The operands that JAX differentiates. Static, so that it is no array among the residuals."""

    indices: tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def function_of(stage: Stage) -> Callable[..., Arrays]:
    plan = np.array(_plan.levels(stage.levels) + stage.arguments, np.int64)

    def call(*operands: jax.Array) -> Arrays:
        target = jax.ffi.ffi_call(_handler.TARGET, stage.results, vmap_method="sequential")
        return tuple(target(*operands, op=stage.key, plan=plan))

    def forward(*primals: CustomVJPPrimal) -> tuple[Arrays, tuple[Arrays, _Wanted]]:
        operands = [each.value for each in primals]
        wanted = (i for i, each in enumerate(primals) if each.perturbed and _is_float(each.value))
        # Not `call`: at a higher order, JAX differentiates this rule too.
        return differentiable(*operands), (operands, _Wanted(tuple(wanted)))

    def backward(
        residuals: tuple[Arrays, _Wanted], cotangents: Arrays
    ) -> tuple[jax.Array | None, ...]:
        operands, wanted = residuals[0], residuals[1].indices
        seeded = {
            i: each
            for i, each in enumerate(cotangents)
            if not isinstance(each, SymbolicZero) and _is_float(stage.results[i])
        }
        gradients: dict[int, jax.Array] = {}
        if wanted and seeded:
            product = replace(
                stage,
                results=tuple(describe(operands[i].shape, operands[i].dtype) for i in wanted),
                levels=(*stage.levels, _plan.Level(wanted, tuple(seeded))),
            )
            results = function_of(product)(*operands, *seeded.values())
            gradients = dict(zip(wanted, results, strict=True))
        return tuple(gradients.get(i) for i in range(len(operands)))

    differentiable = jax.custom_vjp(call)
    differentiable.defvjp(forward, backward, symbolic_zeros=True)
    compiled: Callable[..., Arrays] = jax.jit(differentiable)
    return compiled


def describe(shape: tuple[int, ...], dtype: object) -> jax.ShapeDtypeStruct:
    """With the dtype that JAX gives such an array: a 32-bit one, unless 64 bits are turned on."""
    return jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))


def _is_float(array: jax.Array | jax.ShapeDtypeStruct) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))

"""JAX's own ops, for plain formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from opwright._interop.arrays import Array, Arrays, Shape, Step


def _abs(x: Array) -> Array:
    """With no slope at zero."""
    return jnp.where(x == 0, jnp.zeros_like(x), jnp.abs(x))


_FUNCTIONS = {"abs": _abs, "erf": lax.erf, "erfc": lax.erfc, "rsqrt": lax.rsqrt}
_FUNCTIONS |= {"sigmoid": lax.logistic, "lgamma": lax.lgamma}
_SPECIAL = ("digamma", "erfinv", "i0", "i0e", "i1", "i1e")
_FUNCTIONS |= {name: getattr(special, name) for name in _SPECIAL}


class JaxArrays(Arrays):
    def __init__(self) -> None:
        if not jax.enable_x64.value:
            self.widest_float, self.widest_integer = "float32", "int32"

    def is_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def dtype_of(self, x: Array) -> str:
        return str(x.dtype.name)

    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(jax.dtypes.canonicalize_dtype(dtype))

    def constant(self, value: Any, dtype: str) -> Array:
        return jnp.full((), value, jax.dtypes.canonicalize_dtype(dtype))

    def positions(self, size: Any) -> Array:
        return jnp.arange(size, dtype=self.widest_integer)

    def function(self, name: str) -> Callable[..., Array]:
        found: Callable[..., Array] = _FUNCTIONS.get(name) or getattr(jnp, name)
        return found

    def polygamma(self, order: int, x: Array) -> Array:
        """JAX's is wrong far below zero, so there it is reflected."""
        fraction = jnp.where(x < 0, x - jnp.floor(x), x)
        near, far = (special.polygamma(order, 1 - jnp.where(x < 0, t, 0)) for t in (fraction, x))
        return special.polygamma(order, fraction) + (-1) ** order * (far - near)

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        return tuple(jnp.broadcast_shapes(*map(tuple, shapes)))

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return jnp.broadcast_to(x, tuple(shape))

    def permute(self, x: Array, order: Sequence[int]) -> Array:
        return jnp.transpose(x, order)

    def concatenate(self, parts: Sequence[Array], dim: int) -> Array:
        return jnp.concatenate(parts, dim)

    def reduce(self, fold: str, x: Array, dims: Sequence[int]) -> Array:
        return getattr(jnp, fold)(x, tuple(dims), keepdims=True)

    def einsum(self, spelling: str, a: Array, b: Array) -> Array:
        return jnp.einsum(spelling, a, b, precision="highest")

    def gather(self, x: Array, index: Array, dim: int) -> Array:
        return jnp.take_along_axis(x, index, dim, mode="promise_in_bounds")

    def scatter(self, fold: str, target: Array, index: Array, values: Array) -> Array:
        at = target.at[(*jnp.indices(index.shape, sparse=True)[:-1], index)]
        return at.add(values) if fold == "sum" else at.max(values)

    def detach(self, x: Array) -> Array:
        return lax.stop_gradient(x)

    def varies(self, x: Array) -> bool:
        return True

    def refuse(self, is_bad: Array, message: str) -> bool:
        return False

    def unstack(self, x: Array, dim: int) -> Sequence[Array]:
        return jnp.expand_dims(jnp.moveaxis(x, dim, 0), dim + 1)  # type: ignore[no-any-return]

    def scan(
        self, step: Step, start: list[Array], operands: list[Array], dim: int, is_backwards: bool
    ) -> list[Array]:
        slices = [self.unstack(each, dim) for each in operands]
        _, results = lax.scan(step, start, slices, reverse=is_backwards)
        return [jnp.moveaxis(jnp.squeeze(each, dim + 1), 0, dim) for each in results]

    def pull_back(
        self, function: Callable[..., list[Array]], primals: list[Array], seeds: list[Array]
    ) -> Sequence[Array]:
        return list(jax.vjp(function, *primals)[1](seeds))

"""Paddle's own ops, for plain formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from opwright._dtypes import BY_NAME
from opwright._interop.arrays import Array, Arrays, Shape

DTYPES = {getattr(paddle, name): dtype for name, dtype in BY_NAME.items()}


def _erfc(x: Array) -> Array:
    """Paddle has none, and 1 - erf loses the tail. There this is its continued fraction."""
    is_far = x > 2
    far = fraction = paddle.where(is_far, x.clip(max=30), paddle.full_like(x, 2))
    for depth in range(60 if x.dtype == paddle.float64 else 16, 0, -1):
        fraction = far + depth / 2 / fraction
    return paddle.where(is_far, paddle.exp(-far * far) / fraction / np.sqrt(np.pi), 1 - x.erf())


class PaddleArrays(Arrays):
    def __init__(self, place: Any) -> None:
        self.place = place

    def is_array(self, value: Any) -> bool:
        return isinstance(value, paddle.Tensor)

    def dtype_of(self, x: Array) -> str:
        return str(DTYPES.get(x.dtype, x.dtype))

    def cast(self, x: Array, dtype: str) -> Array:
        return x if self.dtype_of(x) == dtype else x.astype(dtype)

    def constant(self, value: Any, dtype: str) -> Array:
        return paddle.full([], value, dtype, device=self.place)

    def positions(self, size: Any) -> Array:
        return paddle.arange(size, dtype="int64", device=self.place)

    def function(self, name: str) -> Callable[..., Array]:
        function = _erfc if name == "erfc" else getattr(paddle, name)

        def promoted(*args: Array) -> Array:
            if any(each.dtype == paddle.float64 for each in args):
                args = tuple(x if x.dtype == paddle.bool else self.cast(x, "float64") for x in args)
            shape = self.broadcast_shapes(*(x.shape for x in args))
            return function(*(self.broadcast_to(x, shape) for x in args))

        return promoted

    def polygamma(self, order: int, x: Array) -> Array:
        return paddle.polygamma(x, order)

    def broadcast_shapes(self, *shapes: Shape) -> Shape:
        return np.broadcast_shapes(*map(tuple, shapes))

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        return x if list(x.shape) == list(shape) else x.expand(list(shape))

    def permute(self, x: Array, order: Sequence[int]) -> Array:
        return x if list(order) == sorted(order) else x.transpose(list(order))

    def concatenate(self, parts: Sequence[Array], dim: int) -> Array:
        return paddle.concat(list(parts), dim)

    def reduce(self, fold: str, x: Array, dims: Sequence[int]) -> Array:
        return getattr(paddle, fold)(x, list(dims), keepdim=True)

    def einsum(self, spelling: str, a: Array, b: Array) -> Array:
        return paddle.einsum(spelling, a, b)

    def gather(self, x: Array, index: Array, dim: int) -> Array:
        others = ([*each.shape[:dim], 1, *each.shape[dim + 1 :]] for each in (x, index))
        shape = self.broadcast_shapes(*others)
        x, index = (
            self.broadcast_to(each, [*shape[:dim], each.shape[dim], *shape[dim + 1 :]])
            for each in (x, index)
        )
        if x.dtype == paddle.bool:
            return self.gather(x.astype("int32"), index, dim) != 0
        return paddle.take_along_axis(x, index, dim, broadcast=False)

    def scatter(self, fold: str, target: Array, index: Array, values: Array) -> Array:
        reduce = "add" if fold == "sum" else fold
        return paddle.put_along_axis(target, index, values, -1, reduce, broadcast=False)

    def detach(self, x: Array) -> Array:
        return x.detach()

    def varies(self, x: Array) -> bool:
        return not x.stop_gradient

    def refuse(self, is_bad: Array, message: str) -> bool:
        if is_bad.item():
            raise IndexError(message)
        return True

    def unstack(self, x: Array, dim: int) -> Sequence[Array]:
        return list(paddle.split(x, x.shape[dim], dim))

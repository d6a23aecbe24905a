"""The few of a framework's own ops that plain formulas and batching are written with."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

Array = Any
# Its sizes may be symbolic.
Shape = Sequence[Any]
Step = Callable[[list[Array], list[Array]], tuple[list[Array], list[Array]]]


class Arrays(abc.ABC):
    """Arrays on one device. Dtypes go by our names for them."""

    widest_float = "float64"
    widest_integer = "int64"

    @abc.abstractmethod
    def is_array(self, value: Any) -> bool: ...

    @abc.abstractmethod
    def dtype_of(self, x: Array) -> str: ...

    @abc.abstractmethod
    def cast(self, x: Array, dtype: str) -> Array: ...

    @abc.abstractmethod
    def constant(self, value: Any, dtype: str) -> Array:
        """With no axes. The value may be symbolic."""

    @abc.abstractmethod
    def positions(self, size: Any) -> Array: ...

    @abc.abstractmethod
    def function(self, name: str) -> Callable[..., Array]:
        """An elementwise function of arrays, by its name in formulas, or `where`."""

    @abc.abstractmethod
    def broadcast_shapes(self, *shapes: Shape) -> Shape: ...

    @abc.abstractmethod
    def broadcast_to(self, x: Array, shape: Shape) -> Array: ...

    @abc.abstractmethod
    def permute(self, x: Array, order: Sequence[int]) -> Array: ...

    @abc.abstractmethod
    def concatenate(self, parts: Sequence[Array], dim: int) -> Array: ...

    @abc.abstractmethod
    def reduce(self, fold: str, x: Array, dims: Sequence[int]) -> Array:
        """A "sum" or an "amax", which keeps the dimensions."""

    @abc.abstractmethod
    def einsum(self, spelling: str, a: Array, b: Array) -> Array: ...

    @abc.abstractmethod
    def gather(self, x: Array, index: Array, dim: int) -> Array:
        """The two broadcast along the other dimensions."""

    @abc.abstractmethod
    def scatter(self, fold: str, target: Array, index: Array, values: Array) -> Array:
        """A "sum" or an "amax", along the last dimension."""

    @abc.abstractmethod
    def detach(self, x: Array) -> Array: ...

    @abc.abstractmethod
    def varies(self, x: Array) -> bool:
        """Whether it may be differentiated by."""

    @abc.abstractmethod
    def refuse(self, is_bad: Array, message: str) -> bool:
        """Has the call fail if `is_bad`. Returns False if the framework has no way to."""

    @abc.abstractmethod
    def unstack(self, x: Array, dim: int) -> Sequence[Array]:
        """Its slices, which keep the dimension."""

    def polygamma(self, order: int, x: Array) -> Array:
        return self.function("polygamma")(order, x)

    def cut(self, x: Array, dim: int, start: int, end: int) -> Array:
        return x[(slice(None),) * dim + (slice(start, end),)]

    def move(self, x: Array, source: int, target: int) -> Array:
        order = [dim for dim in range(x.ndim) if dim != source]
        order.insert(target, source)
        return x if source == target else self.permute(x, order)

    def scan(
        self, step: Step, start: list[Array], operands: list[Array], dim: int, is_backwards: bool
    ) -> list[Array]:
        """`step(carried, slices)` gives what is carried on, and a slice of each result."""
        slices = [self.unstack(each, dim) for each in operands]
        found = []
        for position in range(len(slices[0]))[:: -1 if is_backwards else 1]:
            start, results = step(start, [each[position] for each in slices])
            found.append(results)
        in_order = found[::-1] if is_backwards else found
        return [self.concatenate(parts, dim) for parts in zip(*in_order, strict=True)]

    def pull_back(
        self, function: Callable[..., list[Array]], primals: list[Array], seeds: list[Array]
    ) -> Sequence[Array]:
        raise NotImplementedError

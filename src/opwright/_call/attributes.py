"""Tensors in the place of attributes, ours and the frameworks'. Their values are read at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from opwright._core import Tensor

NO_GRADIENT = "must not require a gradient, as it would get none; detach it"
_INTEGER_KINDS = ("int", "int64_t", "int[]")
_NUMERIC_KINDS = ("bool", "int", "int64_t", "float", "Scalar")
# A tensor whose elements overlap may be of any length.
_LONGEST = 2**24


class Held(NamedTuple):
    """A tensor that was given for an attribute."""

    shape: tuple[int, ...]
    dtype: str
    tolist: Callable[[], Any]
    obstacle: str | None = None
    """Completes "a tensor for it ...", if its values are not to be used."""

    def read(self, name: str, kind: str) -> Any:
        """A number, or a tuple of them for a list. `name` has the op's name in front."""
        if fault := self._fault(kind):
            raise TypeError(f"{name} is an attribute, so a tensor for it {fault}")
        try:
            values = self.tolist()
        except RuntimeError as error:
            raise RuntimeError(f"{name} is an attribute, whose value is needed: {error}") from None
        if kind.endswith("[]"):
            return tuple(values) if self.shape else (values,)
        for _ in self.shape:
            (values,) = values
        return values

    def _fault(self, kind: str) -> str | None:
        if kind.removesuffix("[]") not in _NUMERIC_KINDS:
            return f"cannot stand for a {kind}"
        if self.obstacle:
            return self.obstacle
        if kind in _INTEGER_KINDS and "int" not in self.dtype:
            return f"must hold integers, but holds {self.dtype}"
        if not kind.endswith("[]"):
            is_single = math.prod(self.shape) == 1
            return None if is_single else f"must have one element, but has shape {self.shape}"
        if len(self.shape) > 1:
            return f"must have at most one axis, but has shape {self.shape}"
        return f"must have at most {_LONGEST} elements" if sum(self.shape) > _LONGEST else None


def read_tensor(tensor: Tensor, name: str, kind: str) -> Any:
    """For one of our own. A trace, a Function and a checkpoint see it as any other read."""
    obstacle = None
    if tensor.requires_grad:
        obstacle = NO_GRADIENT
    elif tensor.layout != "dense":
        obstacle = f"must be dense, but is {tensor.layout}"
    elif tensor.place == "meta":
        obstacle = "must have values, but is on meta"
    return Held(tensor.shape, tensor.dtype.name, tensor.tolist, obstacle).read(name, kind)


def without_tensors(value: Any, name: str, kind: str) -> Any:
    """An attribute, with numbers for any of our tensors in it."""
    if isinstance(value, list | tuple) and any(isinstance(each, Tensor) for each in value):
        return [without_tensors(each, name, kind.removesuffix("[]")) for each in value]
    return read_tensor(value, name, kind) if isinstance(value, Tensor) else value

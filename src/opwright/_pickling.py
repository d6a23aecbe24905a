"""Copying and pickling tensors.

A pickle calls `rebuild(version, *fields)`, so that function's name and module can never change.
Version 1's fields are the dtype's name, the shape, the elements in row-major order as little-endian
bytes, their CRC-32, requires_grad, and the grad or None.
"""

from __future__ import annotations

import math
import pickle
import zlib
from typing import Any

import numpy as np

from opwright import _dtypes, ops
from opwright._core import Tensor
from opwright._creation import tensor

FORMAT_VERSION = 1


def _expect_leaf(self: Tensor, action: str) -> None:
    if not self.is_leaf:
        raise RuntimeError(
            f"a tensor that is not a leaf cannot be {action}, as its history would be lost; "
            "detach() it first, or use ops.assign for a copy that autograd follows"
        )


def _as_leaf(fresh: Tensor, requires_grad: bool, grad: Tensor | None) -> Tensor:
    fresh.requires_grad = requires_grad
    fresh.grad = grad
    return fresh


def copy(self: Tensor) -> Tensor:
    """A leaf with memory of its own, which shares this tensor's grad."""
    _expect_leaf(self, "copied")
    return _as_leaf(ops.assign(self.detach()), self.requires_grad, self.grad)


def deepcopy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    result = copy(self)
    if (grad := self.grad) is not None:
        result.grad = ops.assign(grad.detach())
    return result


def _stored_as(dtype: _dtypes.DType) -> np.dtype[Any]:
    # NumPy has no bfloat16, which is the upper half of a float32.
    return np.dtype("uint16" if dtype is _dtypes.bfloat16 else dtype.name).newbyteorder("<")


def reduce(self: Tensor) -> tuple[Any, ...]:
    _expect_leaf(self, "pickled")
    if self.place != "cpu":
        raise TypeError(f"a tensor on {self.place} cannot be pickled")
    array = self.numpy()
    if self.dtype is _dtypes.bfloat16:
        array = array.view(np.uint32) >> 16
    data = np.asarray(array).astype(_stored_as(self.dtype), copy=False).tobytes()
    grad = None if self.grad is None else self.grad.detach()
    fields = self.dtype.name, self.shape, data, zlib.crc32(data), self.requires_grad, grad
    return rebuild, (FORMAT_VERSION, *fields)


def rebuild(version: object = None, *fields: Any) -> Tensor:
    if type(version) is int and version > FORMAT_VERSION:
        raise pickle.UnpicklingError(
            f"this tensor was pickled in format {version}, but this opwright reads formats up to "
            f"{FORMAT_VERSION}; upgrade opwright"
        )
    try:
        if version != FORMAT_VERSION:
            raise ValueError(f"its format is {version!r}")
        return _read_version_1(*fields)
    except (TypeError, ValueError, OverflowError) as error:
        raise pickle.UnpicklingError(f"a pickled tensor is damaged: {error}") from None


def _read_version_1(
    name: str,
    shape: tuple[int, ...],
    data: bytes,
    checksum: int,
    requires_grad: bool,
    grad: Tensor | None,
) -> Tensor:
    dtype = _dtypes.resolve(name, "its dtype")
    if not isinstance(shape, tuple) or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(f"its shape is {shape!r}")
    expected = math.prod(shape) * dtype.itemsize
    if len(data) != expected:
        raise ValueError(f"{dtype} of shape {shape} takes {expected} bytes, but it has {len(data)}")
    if zlib.crc32(data) != checksum:
        raise ValueError("its elements do not match their checksum")
    array = np.frombuffer(data, _stored_as(dtype))
    if dtype is _dtypes.bfloat16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return _as_leaf(tensor(array.reshape(shape), dtype), requires_grad, grad)

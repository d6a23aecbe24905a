"""Copying and pickling tensors.

A pickle calls `rebuild(version, *fields)`, so that function's name and module can never change.
Version 1's fields are the dtype's name, the shape, the elements in row-major order as little-endian
bytes, their CRC-32, requires_grad, and the grad or None. A sparse tensor calls `rebuild_sparse`
instead, with the layout's name, the shape, the indices, the values, requires_grad and the grad.
"""

from __future__ import annotations

import math
import pickle
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright import _core, _dtypes, ops
from opwright._call.modes import unobserved
from opwright._core import Tensor
from opwright._tensor.creation import tensor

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
    result = _duplicate(self)
    if not _core.mode() & _core.TRACING and self.grad is not None:
        _core.note_lent_grad(self, result)
    return result


def _duplicate(self: Tensor) -> Tensor:
    _expect_leaf(self, "copied")
    if _core.mode() & _core.TRACING:
        return tensor(self, requires_grad=self.requires_grad)
    with unobserved():
        return _as_leaf(ops.copy_to(self.detach(), self.place), self.requires_grad, self.grad)


def deepcopy(self: Tensor, memo: dict[int, Any]) -> Tensor:
    result = _duplicate(self)
    with unobserved():
        if (grad := result.grad) is not None:
            result.grad = ops.copy_to(grad.detach(), grad.place)
    return result


def _stored_as(dtype: _dtypes.DType) -> np.dtype[Any]:
    # NumPy has no bfloat16, which is the upper half of a float32.
    return np.dtype("uint16" if dtype is _dtypes.bfloat16 else dtype.name).newbyteorder("<")


def reduce(self: Tensor) -> tuple[Any, ...]:
    for use in ("values", "requires_grad", "grad"):
        _core.note_use(self, use)
    return _reduce(self)


@unobserved()
def _reduce(self: Tensor) -> tuple[Any, ...]:
    _expect_leaf(self, "pickled")
    if self.place != "cpu":
        advice = "" if self.place == "meta" else "; call detach().to('cpu') first"
        raise TypeError(f"a tensor on {self.place} cannot be pickled{advice}")
    grad = None if self.grad is None else self.grad.detach()
    if self.layout != "dense":
        parts = self.layout, self.shape, self.indices(), self.detach().values()
        return rebuild_sparse, (FORMAT_VERSION, *parts, self.requires_grad, grad)
    array = self.numpy()
    if self.dtype is _dtypes.bfloat16:
        array = array.view(np.uint32) >> 16
    data = np.asarray(array).astype(_stored_as(self.dtype), copy=False).tobytes()
    fields = self.dtype.name, self.shape, data, zlib.crc32(data), self.requires_grad, grad
    return rebuild, (FORMAT_VERSION, *fields)


def rebuild(version: object = None, *fields: Any) -> Tensor:
    result = _read(_read_version_1, version, fields)
    _core.note_use(result, "made")
    return result


def rebuild_sparse(version: object = None, *fields: Any) -> Tensor:
    return _read(_read_sparse_version_1, version, fields)


@unobserved()
def _read(reader: Callable[..., Tensor], version: object, fields: tuple[Any, ...]) -> Tensor:
    if type(version) is int and version > FORMAT_VERSION:
        raise pickle.UnpicklingError(
            f"this tensor was pickled in format {version}, but this opwright reads formats up to "
            f"{FORMAT_VERSION}; upgrade opwright"
        )
    try:
        if version != FORMAT_VERSION:
            raise ValueError(f"its format is {version!r}")
        return reader(*fields)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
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


def _read_sparse_version_1(
    layout: str,
    shape: tuple[int, ...],
    indices: Tensor,
    values: Tensor,
    requires_grad: bool,
    grad: Tensor | None,
) -> Tensor:
    result = ops.sparse_sparse_coo_tensor(values, indices, shape)
    if layout == "selected_rows":
        result = ops.sparse_selected_rows(values, indices.reshape(-1), shape[0])
    elif layout == "sparse_csr" and len(shape) >= 2:
        result = ops.sparse_to_sparse_csr(result)
    elif layout == "sparse_csr":
        # Sums leave CSR tensors with fewer axes than the conversion takes.
        row = ops.sparse_to_sparse_csr(ops.sparse_reshape(result, [1, result.size]))
        result = ops.sparse_reshape(row, shape)
    elif layout != "sparse_coo":
        raise ValueError(f"its layout is {layout!r}")
    return _as_leaf(result, requires_grad, grad)

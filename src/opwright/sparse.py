"""Making sparse tensors, and converting to and from `scipy.sparse`.

The ops on them are `opwright.ops.sparse_*`. Each constructor takes tensors, arrays or lists, sorts
the positions and sums repeats, and passes gradients back to `values`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright import ops
from opwright._core import Tensor
from opwright._tensor.creation import tensor

__all__ = ["coo", "csr", "from_scipy", "selected_rows", "to_scipy"]


def _values(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else tensor(data)


def _indices(data: Any) -> Tensor:
    # An empty list has no dtype of its own.
    is_empty = not isinstance(data, Tensor) and np.size(data) == 0
    return tensor(data, "int64") if is_empty else _values(data)


def coo(indices: Any, values: Any, shape: Sequence[int] = ()) -> Tensor:
    """A COO tensor. `indices` has one row for each sparse axis, and one column for each value."""
    return ops.sparse_sparse_coo_tensor(_values(values), _indices(indices), shape)


def csr(crows: Any, cols: Any, values: Any, shape: Sequence[int]) -> Tensor:
    """A CSR matrix, or a batch of them whose row pointers each start at zero."""
    return ops.sparse_sparse_csr_tensor(_values(values), _indices(crows), _indices(cols), shape)


def selected_rows(rows: Any, values: Any, height: int) -> Tensor:
    """A tensor of `height` rows, all zero but those named."""
    return ops.sparse_selected_rows(_values(values), _indices(rows), height)


def from_scipy(matrix: Any) -> Tensor:
    """A copy of a SciPy sparse array or matrix: CSR if it is a CSR matrix, and otherwise COO."""
    if not hasattr(matrix, "tocoo"):
        raise TypeError(f"from_scipy: matrix must be from scipy.sparse, but is {type(matrix)}")
    if matrix.format == "csr" and matrix.ndim == 2:
        stored = slice(matrix.indptr[-1])
        return csr(matrix.indptr, matrix.indices[stored], matrix.data[stored], matrix.shape)
    entries = matrix.tocoo()
    indices = getattr(entries, "coords", None) or (entries.row, entries.col)
    return coo(np.array(indices), entries.data, entries.shape)


def to_scipy(sparse: Tensor) -> Any:
    """A copy as a `csr_array` if it is a CSR matrix, and otherwise as a `coo_array`."""
    import scipy.sparse  # type: ignore[import-untyped, import-not-found, unused-ignore]

    if not isinstance(sparse, Tensor) or sparse.layout == "dense":
        raise TypeError("to_scipy: the argument must be a sparse tensor")
    # SciPy has no 16-bit floats, and no dense axes.
    is_narrow = sparse.dtype in ("float16", "bfloat16")
    source = sparse.detach().astype("float32" if is_narrow else sparse.dtype)
    values, indices = np.array(source.values()), np.array(source.indices())
    if source.layout == "sparse_csr" and source.ndim == 2:
        return scipy.sparse.csr_array(
            (values, indices[1], np.array(ops.sparse_crows(source))), source.shape
        )
    entry, *inner = np.indices(values.shape).reshape(values.ndim, -1)
    return scipy.sparse.coo_array((values.ravel(), (*indices[:, entry], *inner)), source.shape)


def __dir__() -> list[str]:
    return __all__

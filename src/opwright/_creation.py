"""Making tensors from other data."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright import _dtypes, _exchange, ops
from opwright._core import Tensor
from opwright._modes import unobserved


def from_dlpack(array: Any) -> Tensor:
    """A tensor that shares the memory of `array`, which is any object with `__dlpack__`."""
    if isinstance(array, Tensor):
        return array.detach()
    if not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"from_dlpack: array must have __dlpack__, but is {type(array).__name__}; "
            "opwright.tensor() copies other data"
        )
    return _exchange.share(array)


def tensor(
    data: Any, dtype: _dtypes.DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """A new tensor with a copy of `data`: an array, a nested list or a number.

    An array keeps its dtype, and a tensor its place too. Python's floats make float32, and its ints
    int64.
    """
    wanted = None if dtype is None else _dtypes.resolve(dtype, "tensor: dtype")
    if isinstance(data, Tensor):
        source = data.detach()
    elif hasattr(data, "__dlpack__") and not _is_numpy(data):
        source = _exchange.borrow(data)
    else:
        array = _as_array(data, wanted)
        if wanted is None and array.dtype == np.float64 and _has_python_floats(data):
            wanted = _dtypes.float32
        source = _exchange.borrow(array)
    with unobserved():
        if source.place != "cpu" and wanted in (None, source.dtype):
            # A device may have no kernel for cast.
            result = ops.copy_to(source, source.place)
        else:
            result = ops.cast(source, wanted or source.dtype)
    result.requires_grad = bool(requires_grad)
    return result


def _is_numpy(data: object) -> bool:
    return isinstance(data, np.ndarray | np.generic)


def _has_python_floats(data: object) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return not hasattr(data, "dtype")


def _as_array(data: object, wanted: _dtypes.DType | None) -> np.ndarray[Any, Any]:
    """`data` as an array that DLPack can carry."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"tensor: data must be rectangular: {error}") from None
    name = array.dtype.name
    if name == "bfloat16":
        raise TypeError("tensor: convert a bfloat16 array to float32, and pass dtype='bfloat16'")
    if name not in _dtypes.BY_NAME:
        if wanted is None or array.dtype.kind not in "iuf":
            raise TypeError(
                f"tensor: data must hold one of {', '.join(_dtypes.BY_NAME)}, but holds {name}"
                + ("; pass dtype= to convert it" if array.dtype.kind in "iuf" else "")
            )
        name = "float64" if wanted.is_floating else wanted.name
    if wanted in (_dtypes.uint8, _dtypes.int32, _dtypes.int64) and not _is_numpy(data):
        limits = np.iinfo(str(wanted))
        if (
            array.size
            and not limits.min - 1 < array.min().item() <= array.max().item() < limits.max + 1
        ):
            raise ValueError(f"tensor: data holds a number that {wanted} cannot")
    return np.require(array, np.dtype(name), ["ALIGNED", "WRITEABLE"])

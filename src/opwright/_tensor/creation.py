"""Making tensors from other data."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from opwright import _core, _dtypes, ops
from opwright._call.modes import unobserved
from opwright._core import Tensor
from opwright._interop import exchange

# The least magnitudes that round to infinity.
_OVERFLOWS = {"float16": 65520.0, "bfloat16": 2.0**128 - 2.0**119, "float32": 2.0**128 - 2.0**103}
# For so few numbers, Python compares sooner than NumPy.
_FEW = 64


def from_dlpack(array: Any) -> Tensor:
    """A tensor that shares the memory of `array`, which is any object with `__dlpack__`."""
    if isinstance(array, Tensor):
        return array.detach()
    if not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"from_dlpack: array must have __dlpack__, but is {type(array).__name__}; "
            "opwright.tensor() copies other data"
        )
    result = exchange.share(array)
    _core.note_use(result, "made")
    return result


def tensor(
    data: Any, dtype: _dtypes.DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """A new tensor with a copy of `data`: an array, a nested list or a number.

    An array keeps its dtype, and a tensor its place too. Python's floats make float32, and its ints
    int64.
    """
    wanted = None if dtype is None else _dtypes.resolve(dtype, "tensor: dtype")
    if isinstance(data, Tensor):
        source = data
    elif hasattr(data, "__dlpack__") and not _is_numpy(data):
        source = exchange.borrow(data)
        _core.note_use(source, "values")
    else:
        array = _as_array(data, wanted)
        if wanted is None and array.dtype == np.float64 and _has_python_floats(data):
            wanted = _dtypes.float32
        source = exchange.borrow(array)
        _core.note_use(data, "arrays")
    with unobserved(traced=source is data):
        if source.place != "cpu" and wanted in (None, source.dtype):
            # A device may have no kernel for cast.
            result = ops.copy_to(source, source.place)
        else:
            result = ops.cast(source, wanted or source.dtype)
    if requires_grad:
        result.requires_grad = True
    _core.note_use(result, "made")
    return result


def _is_numpy(data: object) -> bool:
    return isinstance(data, np.ndarray | np.generic)


def _has_python_floats(data: object) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return not hasattr(data, "dtype")


def _expect_to_fit(data: object, array: np.ndarray[Any, Any], wanted: _dtypes.DType | None) -> None:
    """`array` is what NumPy has made of the numbers in `data`."""
    if array.size <= _FEW:
        low, high = (-65504, 65504) if wanted is None or wanted.is_floating else (0, 127)
        if all(low <= each <= high for each in array.ravel().tolist()):
            return
    is_default = wanted is None and array.dtype == np.float64 and _has_python_floats(data)
    name = "float32" if is_default else str(wanted)
    if name in _OVERFLOWS:
        sizes = np.abs(array, dtype=np.float64)
        fits = not np.any((sizes >= _OVERFLOWS[name]) & (sizes < np.inf))
    elif name in _dtypes.INTEGERS:
        limits = np.iinfo(name)
        fits = limits.min - 1 < array.min().item() <= array.max().item() < limits.max + 1
    else:
        return
    if not fits:
        raise ValueError(f"tensor: data holds a number that {name} cannot; pass a wider dtype")
    # NumPy makes floats of ints that stand beside a float, or that no integer dtype holds.
    if (
        (is_default or name == "int64")
        and array.dtype == np.float64
        and np.abs(array).max() >= 2.0**53
    ):
        numbers = np.asarray(data, object).ravel().tolist()
        if is_default and all(isinstance(each, int) for each in numbers):
            raise ValueError("tensor: data holds an int that int64 cannot; pass a floating dtype")
        if not is_default and any(isinstance(n, int) and n != float(n) for n in numbers):
            raise ValueError("tensor: data mixes floats with an int that a float cannot hold")


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


def _as_array(data: object, wanted: _dtypes.DType | None) -> np.ndarray[Any, Any]:
    """`data` as an array that DLPack can carry."""
    exchange.expect_memory_of_members(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"tensor: data must be rectangular: {error}") from None
    name = _name_of(array.dtype)
    if name == "bfloat16":
        raise TypeError("tensor: convert a bfloat16 array to float32, and pass dtype='bfloat16'")
    if name not in _dtypes.BY_NAME:
        if wanted is None or array.dtype.kind not in "iuf":
            raise TypeError(
                f"tensor: data must hold one of {', '.join(_dtypes.BY_NAME)}, but holds {name}"
                + ("; pass dtype= to convert it" if array.dtype.kind in "iuf" else "")
            )
        name = "float64" if wanted.is_floating else wanted.name
    if not isinstance(data, np.ndarray) and array.size:
        _expect_to_fit(data, array, wanted)
    return np.require(array, np.dtype(name), ["ALIGNED", "WRITEABLE"])

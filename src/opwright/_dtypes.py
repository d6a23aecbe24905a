"""The element types, and the other spellings that are accepted for them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np


class DType:
    """An element type. It equals its name, and NumPy's dtype of that name."""

    __module__ = "opwright"
    __slots__ = ("itemsize", "name")

    def __init__(self, name: str, itemsize: int) -> None:
        self.name = name
        self.itemsize = itemsize

    @property
    def is_floating(self) -> bool:
        return "float" in self.name

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's dtype of this name, which lets NumPy take this object as a dtype."""
        return np.dtype(self.name)

    def __eq__(self, other: object) -> bool:
        return _find(other) is self

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"opwright.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


DTypeLike: TypeAlias = "DType | str | np.dtype[Any] | type[Any]"

bool_ = DType("bool", 1)
uint8 = DType("uint8", 1)
int32 = DType("int32", 4)
int64 = DType("int64", 8)
float16 = DType("float16", 2)
bfloat16 = DType("bfloat16", 2)
float32 = DType("float32", 4)
float64 = DType("float64", 8)

# In the order of the C++ enum.
BY_CODE = (None, bool_, uint8, int32, int64, float16, bfloat16, float32, float64)
BY_NAME = {dtype.name: dtype for dtype in BY_CODE if dtype is not None}


def _find(value: object) -> DType | None:
    if isinstance(value, DType):
        value = value.name
    elif isinstance(value, np.dtype | type):
        try:
            value = np.dtype(value).name
        except TypeError:
            return None
    return BY_NAME.get(value) if isinstance(value, str) else None


def resolve(value: object, argument: str) -> DType:
    """The dtype that `value` stands for."""
    found = _find(value)
    if found is None:
        raise TypeError(f"{argument} must be one of {', '.join(BY_NAME)}, but is {value!r}")
    return found


def plain_number(value: object) -> bool | int | float | None:
    """A real NumPy scalar or 0-d array as Python's own number. None for anything else."""
    if not isinstance(value, np.generic | np.ndarray) or value.ndim != 0:
        return None
    if value.dtype.kind == "f":
        return float(value.item())
    return value.item() if value.dtype.kind in "biu" else None

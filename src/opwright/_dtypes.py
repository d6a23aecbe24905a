"""The element types, and the other spellings that are accepted for them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from opwright import _core


class DType:
    """An element type. It equals its name, and NumPy's dtype of that name."""

    __module__ = "opwright"
    __slots__ = ("is_floating", "itemsize", "name")

    def __init__(self, name: str, itemsize: int, is_floating: bool) -> None:
        self.name = name
        self.itemsize = itemsize
        self.is_floating = is_floating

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

BY_NAME = {row[0]: DType(*row) for row in _core.DTYPES}
# In the order of the C++ enum.
BY_CODE = (None, *BY_NAME.values())
INTEGERS = tuple(name for name in BY_NAME if name != "bool" and not BY_NAME[name].is_floating)

# Spelt out for type checkers.
bool_ = BY_NAME["bool"]
uint8 = BY_NAME["uint8"]
int8 = BY_NAME["int8"]
int16 = BY_NAME["int16"]
int32 = BY_NAME["int32"]
int64 = BY_NAME["int64"]
float16 = BY_NAME["float16"]
bfloat16 = BY_NAME["bfloat16"]
float32 = BY_NAME["float32"]
float64 = BY_NAME["float64"]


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

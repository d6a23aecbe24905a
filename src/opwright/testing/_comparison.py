"""Whether two results agree, and the first element at which they do not."""

from __future__ import annotations

import numpy as np

from opwright import Tensor
from opwright.testing._conditions import fail
from opwright.testing._subject import Array, Tensors, as_array

EPSILON = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
TOLERANCE = {"float64": 1e-9, "float32": 1e-3, "float16": 2e-2, "bfloat16": 1e-1}


def first_index(where: Array) -> tuple[int, ...]:
    return tuple(int(each) for each in np.argwhere(where)[0])


def largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def differing(found: Array, expected: Array, tolerance: float, slack: Array | float = 0.0) -> Array:
    """Relative to each element and to the largest, as small ones may be what is left of a sum."""
    different: Array = found != expected
    if different.any():
        allowed = tolerance * (np.abs(expected) + largest(expected) + 1e-3) + slack
        is_near = np.isfinite(expected) & (np.abs(found - expected) <= allowed)
        different = different & ~is_near & ~(np.isnan(found) & np.isnan(expected))
    return different


def expect_none(different: Array, name: str, found: Array, expected: Array) -> None:
    if different.any():
        index = first_index(different)
        fail(f"{name}, element {list(index)}, is {found[index]:.9g}, not {expected[index]:.9g}")


def expect_same_names(found: Tensors, expected: Tensors) -> None:
    if found.keys() != expected.keys():
        fail(f"got {', '.join(found) or 'nothing'}, not {', '.join(expected) or 'nothing'}")


def describe_type(tensor: Tensor) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}"


def tolerance_of(tensors: Tensors) -> float:
    return max((TOLERANCE.get(each.dtype.name, 0) for each in tensors.values()), default=0)


def expect_same_types(found: Tensors, expected: Tensors) -> None:
    expect_same_names(found, expected)
    for name, want in expected.items():
        if found[name].shape != want.shape or found[name].dtype != want.dtype:
            fail(f"{name} is {describe_type(found[name])}, not {describe_type(want)}")


def compare(found: Tensors, expected: Tensors) -> None:
    """For two ways of computing the same thing in the same dtypes."""
    expect_same_types(found, expected)
    tolerance = tolerance_of(expected)
    for name, want in expected.items():
        if found[name].place != "meta":
            a, b = as_array(found[name]), as_array(want)
            expect_none(differing(a, b, tolerance * want.dtype.is_floating), name, a, b)

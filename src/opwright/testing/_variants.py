"""Calls near the caller's own: with other attributes, and with longer axes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import opwright
from opwright._call.schema import Argument
from opwright.testing._subject import Subject, Tensors, as_array

# Not round, so that no input lies on a kink that the attribute places.
_SMALLER, _LARGER = 0.3719, 1.6931
# Four of the widest vectors of float32, and a remainder.
_LONG = 67
_MOST_ELEMENTS = 6000
_MOST_LENGTHENED = 3


def other_attributes(subject: Subject, inputs: Tensors) -> Iterator[dict[str, Any]]:
    """Changes that the op has numbers for: of each attribute alone, and then of many together."""

    def works(change: dict[str, Any]) -> bool:
        return subject.with_attributes(change).gives_finite_numbers(inputs)

    rank = max((each.ndim for each in inputs.values()), default=0)
    together: dict[str, Any] = {}
    for attribute in subject.schema.attributes:
        name, given = attribute.name, subject.values[attribute.name]
        seen = [given]
        for value in _candidates(attribute, given, rank):
            if any(np.array_equal(value, each) for each in seen):
                continue
            seen.append(value)
            if works({name: value}):
                yield {name: value}
                is_new = name not in together and not isinstance(value, str)
                if is_new and (not together or works(together | {name: value})):
                    together[name] = value
    if len(together) > 1:
        yield together


def _candidates(attribute: Argument, given: Any, rank: int) -> list[Any]:
    kind = attribute.kind.removesuffix("[]")
    if kind == attribute.kind:
        found = _near(kind, given)
        if kind.startswith("int") and attribute.name in ("axis", "dim"):
            found = [*range(rank), -1]
    else:
        *first, last = np.atleast_1d(given).tolist() or [None]
        found = [[*first, each] for each in _near(kind, last)]
    return found + [attribute.default] * attribute.has_default


def _near(kind: str, value: Any) -> list[Any]:
    """They keep its sign and are not zero, as few kernels check what is plainly meaningless."""
    if value is None or kind in ("str", "DataType", "Place"):
        return []
    if kind == "bool" or isinstance(value, bool):
        return [not value]
    if not math.isfinite(value := float(value) if kind == "float" else value):
        return []
    sign, size = -1 if value < 0 else 1, abs(value)
    if isinstance(value, int | np.integer):
        wholes = [sign * int(size + 1), sign * int(size - 1 if size > 1 else size + 2)]
        return wholes + [sign * _LARGER] * (kind == "Scalar")
    return [sign * _SMALLER * max(size, 1), sign * _LARGER * (size if size > 0.01 else 1)]


def longer_inputs(subject: Subject) -> Iterator[Subject]:
    """With long axes, where vector loops and tiles begin. The last axis comes first."""
    inputs = subject.inputs
    if subject.patterns or any(each.size == 0 for each in inputs.values()):
        return
    for size in _sizes_to_lengthen(subject)[:_MOST_LENGTHENED]:
        # Axes of one size may have to stay alike.
        alike = {n: [i for i, s in enumerate(t.shape) if s == size] for n, t in inputs.items()}
        choices = [alike]
        if len(inputs) == 1 or subject.schema.axes or subject.schema.elementwise:
            choices.append({name: axes[-1:] for name, axes in alike.items()})
        for axes in choices:
            longer = _lengthened(subject, size, axes)
            if longer and longer.gives_finite_numbers(longer.inputs):
                yield longer
                break


def _sizes_to_lengthen(subject: Subject) -> list[int]:
    tensors = subject.inputs.values()
    sizes = dict.fromkeys(size for each in tensors for size in reversed(each.shape) if size < _LONG)
    # Repeated, the indices beside floats would no longer be sorted, or a permutation.
    has_floats = any(each.dtype.is_floating for each in tensors)
    indices = [t for t in tensors if has_floats and not t.dtype.is_floating and t.dtype != "bool"]
    kept = {size for each in indices for size in each.shape if not subject.schema.axes}
    # Beside other tensors, one of a single element is likely to be a parameter.
    if len(tensors) > 1 and any(each.size > 1 for each in tensors):
        kept.add(1)
    return sorted((size for size in sizes if size not in kept), key=lambda size: size == 1)


def _lengthened(subject: Subject, size: int, axes: dict[str, list[int]]) -> Subject | None:
    # An odd multiple divides as the size did, and leaves a remainder if the size did.
    times = math.ceil(_LONG / size) | 1
    if any(t.size * times ** len(axes[n]) > _MOST_ELEMENTS for n, t in subject.inputs.items()):
        return None
    rng, inputs = np.random.default_rng(0), {}
    differentiable = subject.differentiable_inputs(subject.inputs)
    for name, tensor in subject.inputs.items():
        values = np.tile(
            tensor.numpy(), [times if i in axes[name] else 1 for i in range(tensor.ndim)]
        )
        # Repeated values would tie. Whole numbers are left so, as they may be labels or a mask.
        is_data = name in differentiable or (as_array(tensor) % 1 != 0).any()
        if is_data and axes[name]:
            values = values * rng.uniform(0.8, 1, values.shape)
        inputs[name] = opwright.tensor(values, tensor.dtype)
    return subject.with_inputs(inputs)

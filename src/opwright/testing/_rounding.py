"""Results in two dtypes, which may differ by what rounding and integer arithmetic explain."""

from __future__ import annotations

import math

import numpy as np

import opwright
from opwright import Tensor
from opwright._dtypes import DType
from opwright.testing._comparison import (
    EPSILON,
    TOLERANCE,
    differing,
    expect_none,
    expect_same_names,
    largest,
)
from opwright.testing._conditions import fail
from opwright.testing._subject import Array, Subject, Tensors, as_array
from opwright.testing._trial import Trial

_LARGEST = {"float16": 65504.0, "bfloat16": 3.3e38, "float32": 3.4e38, "float64": math.inf}
# An output is rounded about once, but a gradient may come from outputs that were rounded before.
_OUTPUT_TOLERANCE = TOLERANCE | {"float16": 2e-3, "bfloat16": 1.6e-2}
_NUDGES = 6
# Many a division is exact on multiples of it.
DIVISIBLE = 12


def fits(values: Array, dtype: DType) -> Array:
    if dtype.is_floating:
        return ~(np.isfinite(values) & (np.abs(values) > 0.98 * _LARGEST[dtype.name]))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    # Beyond this, a float32 that they are compared with has lost their last bits.
    return (values >= max(low, -(2**24))) & (values <= min(high, 2**24))


def compare_across_dtypes(
    found: Tensors, anchor: Trial, dtypes: list[DType], changed: list[str] | None = None
) -> bool:
    """`dtypes` starts with that of `found`, and `changed` names the inputs that have it.

    False if integer arithmetic leaves nothing to compare.
    """
    found, expected = anchor.comparable(found), anchor.comparable(anchor.evaluate())
    expect_same_names(found, expected)
    dtype, arrays = dtypes[0], {name: as_array(each) for name, each in expected.items()}
    if not dtype.is_floating and not _is_exact_in(dtype, arrays, anchor.subject):
        return False
    floats = [d.name for d in (*dtypes, *(t.dtype for t in found.values())) if d.is_floating]
    coarsest = max(floats, key=EPSILON.__getitem__, default="float64")
    fitting = {name: fits(arrays[name], each.dtype) for name, each in found.items()}
    overflows = not all(each.all() for each in fitting.values())
    for name, got in found.items():
        is_output = name.startswith("output")
        if not is_output and overflows:
            continue
        if got.shape != expected[name].shape:
            fail(f"{name} has shape {list(got.shape)}, not {list(expected[name].shape)}")
        a, b = as_array(got), arrays[name]
        tolerance = (_OUTPUT_TOLERANCE if is_output else TOLERANCE)[coarsest]
        tolerance *= got.dtype.is_floating
        different = differing(a, b, tolerance) & fitting[name]
        if different.any() and dtype.is_floating:
            slack = _rounding_effect(anchor, name, b, changed or [], EPSILON[coarsest])
            different &= differing(a, b, tolerance, slack)
        elif different.any() and _is_whole_by_chance(anchor, changed or []):
            return False
        expect_none(different, name, a, b)
    return True


def _is_exact_in(dtype: DType, results: dict[str, Array], subject: Subject) -> bool:
    """Whether integer arithmetic must give these results too, where they fit."""
    # A step of a formula, such as a difference, wraps around in these.
    if subject.schema.has_formula and dtype in ("uint8", "bool"):
        return False
    return all(map(_is_whole, results.values()))


def _is_whole(values: Array) -> bool:
    return bool((values == np.round(values)).all())


def _is_whole_by_chance(anchor: Trial, changed: list[str]) -> bool:
    """As `x / y * 3` is where y is 3, although integers would lose the fraction on the way."""
    rng, inputs = np.random.default_rng(0), dict(anchor.inputs)
    for name in changed:
        values = as_array(inputs[name])
        further = np.sign(values) * DIVISIBLE * rng.integers(1, 4, values.shape)
        inputs[name] = opwright.tensor(np.asarray(values + further), inputs[name].dtype)
    outputs = anchor.subject.tried(inputs) or {}
    return not all(_is_whole(as_array(each)) for each in outputs.values())


def _rounding_effect(
    anchor: Trial, name: str, result: Array, changed: list[str], epsilon: float
) -> Array:
    """How far rounding alone may move a result, judged by moving its inputs as much."""
    rng, effect = np.random.default_rng(0), np.zeros(result.shape)

    def nudged(tensor: Tensor, sign: float) -> Tensor:
        signs = sign or rng.choice([-1, 1], tensor.shape)
        return opwright.tensor(as_array(tensor) * (1 + epsilon * signs), tensor.dtype)

    for sign in (1, -1, *[0] * _NUDGES):
        inputs = anchor.inputs | {each: nudged(anchor.inputs[each], sign) for each in changed}
        if anchor.subject.tried(inputs) is not None:
            moved = as_array(anchor._replace(inputs=inputs).evaluate()[name])
            if moved.shape == result.shape:
                effect = np.fmax(effect, np.abs(moved - result))
    # A gradient that is nearly zero may be the difference of two rounded numbers that are not.
    seeds = (largest(as_array(each)) for each in anchor.seeds.values())
    floor = 0 if name.startswith("output") else epsilon * max(seeds, default=0)
    slack: Array = 2 * (effect + floor)
    return slack

"""Each of an op's dtypes, against its widest one on the same numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import opwright
from opwright import Tensor, _dtypes, ops
from opwright._call.schema import Schema, sibling
from opwright._dtypes import DType
from opwright.testing._comparison import (
    EPSILON,
    TOLERANCE,
    differing,
    expect_none,
    expect_same_names,
    largest,
)
from opwright.testing._conditions import OP_ERRORS, fail, stage
from opwright.testing._execution import check_execution
from opwright.testing._subject import Array, Subject, Tensors, as_array, stem
from opwright.testing._trial import Trial

_FLOAT64 = _dtypes.BY_NAME["float64"]
_LARGEST = {"float16": 65504.0, "bfloat16": 3.3e38, "float32": 3.4e38, "float64": math.inf}
# An output is rounded about once, but a gradient may come from outputs that were rounded before.
_OUTPUT_TOLERANCE = TOLERANCE | {"float16": 2e-3, "bfloat16": 1.6e-2}
_NUDGES = 6


def kernel_dtypes(schema: Schema, layouts: list[str | None] | None = None) -> list[DType]:
    """Of the first CPU kernel for these layouts, of which None fits any."""
    for kernel in schema.kernels:
        pairs = zip(layouts or (), kernel.layouts or ["dense"] * len(schema.inputs), strict=False)
        if kernel.backend == "cpu" and all(given in (None, own) for given, own in pairs):
            return list(kernel.dtypes)
    return []


def _widest(dtypes: list[DType]) -> DType:
    return max(
        dtypes, key=lambda d: (d.is_floating, -EPSILON.get(d.name, 0), d.itemsize, d == "int8")
    )


def widened(subject: Subject, inputs: Tensors) -> Tensors:
    """With the floats in the widest dtype that the op has for them."""
    widest = _widest(kernel_dtypes(subject.schema, subject.layouts) or [_FLOAT64])
    if not widest.is_floating:
        return inputs
    floats = {name: ops.cast(t, widest) for name, t in inputs.items() if t.dtype.is_floating}
    if widest != _FLOAT64:
        floats = {n: t for n, t in floats.items() if _follows_dtype(subject, n)}
    return inputs | floats


def _follows_dtype(subject: Subject, name: str) -> bool:
    argument = subject.arguments[stem(name)]
    return argument.picks_dtype or not argument.keeps_dtype


def check_dtypes(subject: Subject, with_gradients: bool) -> None:
    given = subject.inputs
    dtypes = kernel_dtypes(subject.schema, subject.layouts)
    widest = _widest(dtypes or [_FLOAT64])
    floats = {each.dtype for each in given.values() if each.dtype.is_floating}
    is_random = subject.is_random(widened(subject, given))
    if len(floats) > 1 or (not dtypes and floats - {widest}):
        with stage(f"{' with '.join(sorted(map(str, floats)))}, against {widest}"):
            _check(Trial.of(subject, given, with_gradients), is_random)
    for dtype in dtypes:
        if _varied(subject):
            _check_inputs_of(subject, dtype, widest, with_gradients, is_random)
        else:
            _check_attribute_of(subject, dtype, widest)


def _varied(subject: Subject) -> list[str]:
    """The inputs that hold the kernel's dtype. Beside floats, integers are indices or masks."""
    picking = {
        name: each.dtype
        for name, each in subject.inputs.items()
        if subject.arguments[stem(name)].picks_dtype
    }
    if any(each.is_floating for each in picking.values()):
        return [name for name, each in subject.inputs.items() if each.dtype.is_floating]
    first = next(iter(picking.values()), None)
    return [name for name, dtype in picking.items() if dtype == first]


def _check_attribute_of(subject: Subject, dtype: DType, widest: DType) -> None:
    """For an op that makes a tensor from nothing."""
    for name in (each.name for each in subject.schema.attributes if each.kind == "DataType"):
        whole = subject if dtype.is_floating else _with_whole_attributes(subject)
        variant = whole.with_attributes({name: dtype})
        with stage(f"{dtype}, against {widest}"):
            if _attributes_fit(variant, dtype) and not variant.is_refused(variant.inputs):
                found = check_execution(Trial.forward(variant, variant.inputs))
                if subject.schema.pure:
                    anchor = Trial.forward(whole.with_attributes({name: widest}), variant.inputs)
                    _compare(found, anchor, [dtype, widest])


def _check_inputs_of(
    subject: Subject, dtype: DType, widest: DType, with_gradients: bool, is_random: bool
) -> None:
    names = _varied(subject)
    if dtype == widest and subject.inputs[names[0]].dtype.is_floating:
        return
    if not dtype.is_floating:
        subject = _with_whole_attributes(subject)
    gradient = sibling(subject.op, subject.schema.backward)
    # A gradient may list fewer dtypes than its forward.
    its_dtypes = kernel_dtypes(opwright.schema(gradient)) if gradient else []
    with_gradients &= (
        dtype in (its_dtypes or [dtype]) and subject.inputs[names[0]].dtype.is_floating
    )
    with stage(f"{dtype}, against {widest}" if dtype != widest else str(dtype)):
        errors = []
        for inputs in _choices(subject, names, dtype):
            anchor = inputs | {name: ops.cast(inputs[name], widest) for name in names}
            try:
                subject(inputs)
            except OP_ERRORS as error:
                is_excused = subject.is_refused(inputs) or not _attributes_fit(subject, dtype)
                if not is_excused and (dtype == widest or subject.tried(anchor) is not None):
                    errors.append(error)
                continue
            return _check(Trial.of(subject, inputs, with_gradients), is_random, anchor)
        if errors:
            raise errors[0]


def _choices(subject: Subject, names: list[str], dtype: DType) -> Iterator[Tensors]:
    """Inputs in that dtype. Each is for an op that has a reason to refuse the one before."""
    given = subject.inputs
    values = {name: as_array(given[name]) for name in names}

    def made(arrays: dict[str, Array]) -> Tensors:
        return given | {n: ops.cast(opwright.tensor(a), dtype) for n, a in arrays.items()}

    if dtype.is_floating:
        yield made(values)
        yield made({name: each for name, each in values.items() if _follows_dtype(subject, name)})
    elif not given[names[0]].dtype.is_floating:
        if all(_fits(each, dtype).all() for each in values.values()):
            yield made(values)
    elif dtype == "bool":
        yield made({name: each > 0 for name, each in values.items()})
    else:
        # Small, so that little overflows, and never zero, as they may be divisors.
        sizes = {n: 1 + np.nan_to_num(np.floor(np.abs(v) * 2) % 5) for n, v in values.items()}
        if dtype != "uint8":
            yield made({name: np.copysign(sizes[name], values[name]) for name in names})
        yield made(sizes)


def _with_whole_attributes(subject: Subject) -> Subject:
    """An integer kernel may round a fraction any way it likes."""

    def whole(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [whole(each) for each in value]
        is_fraction = isinstance(value, float) and math.isfinite(value)
        return math.copysign(math.ceil(abs(value)), value) if is_fraction else value

    return subject.with_attributes({n: whole(v) for n, v in subject.attributes().items()})


def _attributes_fit(subject: Subject, dtype: DType) -> bool:
    return bool(_fits(np.array(subject.numeric_attributes()), dtype).all())


def _fits(values: Array, dtype: DType) -> Array:
    if dtype.is_floating:
        return ~(np.isfinite(values) & (np.abs(values) > 0.98 * _LARGEST[dtype.name]))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
    # Beyond this, a float32 that they are compared with has lost their last bits.
    return (values >= max(low, -(2**24))) & (values <= min(high, 2**24))


def _check(trial: Trial, is_random: bool, anchor: Tensors | None = None) -> None:
    found = check_execution(trial)
    subject = trial.subject
    anchor = widened(subject, anchor or trial.inputs)
    changed = [name for name, each in anchor.items() if each.dtype != trial.inputs[name].dtype]
    dtypes = [tensors[name].dtype for tensors in (trial.inputs, anchor) for name in changed]
    outputs = subject.tried(anchor)
    # Two dtypes make different numbers of the same random bits.
    if is_random or not changed or outputs is None or not _attributes_fit(subject, dtypes[0]):
        return
    seeds = {n: ops.cast(t, outputs[n].dtype) for n, t in trial.seeds.items() if n in outputs}
    _compare(found, trial._replace(inputs=anchor, seeds=seeds), dtypes, changed)


def _compare(
    found: Tensors, anchor: Trial, dtypes: list[DType], changed: list[str] | None = None
) -> None:
    expected = anchor.evaluate()
    expect_same_names(found, expected)
    dtype, arrays = dtypes[0], {name: as_array(each) for name, each in expected.items()}
    if not dtype.is_floating and not _is_exact_in(dtype, arrays, anchor.subject):
        return
    floats = [d.name for d in (*dtypes, *(t.dtype for t in found.values())) if d.is_floating]
    coarsest = max(floats, key=EPSILON.__getitem__, default="float64")
    fitting = {name: _fits(arrays[name], each.dtype) for name, each in found.items()}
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
        expect_none(different, name, a, b)


def _is_exact_in(dtype: DType, results: dict[str, Array], subject: Subject) -> bool:
    """Whether integer arithmetic must give these results too, where they fit."""
    # A step of a formula, such as a difference, wraps around in these.
    if subject.schema.has_formula and dtype in ("uint8", "bool"):
        return False
    return all((each == np.round(each)).all() for each in results.values())


def _rounding_effect(
    anchor: Trial, name: str, result: Array, changed: list[str], epsilon: float
) -> Array:
    """How far a result may be off because of rounding alone: how far rounding its inputs moves it."""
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

"""Each of an op's dtypes, against its widest one on the same numbers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import opwright
from opwright import _dtypes, ops
from opwright._call.schema import Schema, sibling
from opwright._dtypes import DType
from opwright.testing._comparison import (
    EPSILON,
)
from opwright.testing._conditions import OP_ERRORS, stage
from opwright.testing._execution import check_execution
from opwright.testing._rounding import DIVISIBLE, compare_across_dtypes, fits
from opwright.testing._subject import VALUE_KINDS, Array, Subject, Tensors, as_array, stem
from opwright.testing._trial import Trial

_FLOAT64 = _dtypes.BY_NAME["float64"]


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
                    compare_across_dtypes(found, anchor, [dtype, widest])


def _check_inputs_of(
    subject: Subject, dtype: DType, widest: DType, with_gradients: bool, is_random: bool
) -> None:
    names = _varied(subject)
    has_floats = subject.inputs[names[0]].dtype.is_floating
    if dtype == widest and has_floats:
        return
    gradient = sibling(subject.op, subject.schema.backward)
    # A gradient may list fewer dtypes than its forward.
    its_dtypes = kernel_dtypes(opwright.schema(gradient)) if gradient else []
    with_gradients &= has_floats and dtype in (its_dtypes or [dtype])
    is_own_formula = subject.schema.integers_differ and not dtype.is_floating
    variants = [subject]
    if not dtype.is_floating:
        # An integer has no negative power, for one.
        variants = [_with_whole_attributes(subject, keeps_sign) for keeps_sign in (True, False)]
    with stage(f"{dtype}, against {widest}" if dtype != widest else str(dtype)):
        errors = []
        for variant, inputs in itertools.product(variants, _choices(subject, names, dtype)):
            anchor = inputs | {name: ops.cast(inputs[name], widest) for name in names}
            try:
                variant(inputs)
            except OP_ERRORS as error:
                is_excused = variant.is_refused(inputs) or not _attributes_fit(variant, dtype)
                is_excused |= is_own_formula and isinstance(error, ValueError)
                if not is_excused and (dtype == widest or variant.tried(anchor) is not None):
                    errors.append(error)
                continue
            if is_own_formula:
                check_execution(Trial.forward(variant, inputs))
                return
            was_compared = _check(Trial.of(variant, inputs, with_gradients), is_random, anchor)
            # In fewer bits, these might overflow on the way.
            if not was_compared and dtype.itemsize >= 4:
                inputs, anchor = (
                    each | {name: each[name] * DIVISIBLE for name in names}
                    for each in (inputs, anchor)
                )
                if has_floats and variant.tried(inputs) is not None:
                    _check(Trial.forward(variant, inputs), is_random, anchor)
            return
        if errors:
            raise errors[0]


def _choices(subject: Subject, names: list[str], dtype: DType) -> Iterator[Tensors]:
    """Inputs in that dtype. Each is for an op that has a reason to refuse the one before."""
    given = subject.inputs
    values = {name: as_array(given[name]) for name in names}

    def made(arrays: dict[str, Array]) -> Tensors:
        return given | {n: ops.cast(opwright.tensor(a), dtype) for n, a in arrays.items()}

    if dtype.is_floating:
        yield made({name: each for name, each in values.items() if _follows_dtype(subject, name)})
        yield made(values)
    elif not given[names[0]].dtype.is_floating:
        if all(fits(each, dtype).all() for each in values.values()):
            yield made(values)
    elif dtype == "bool":
        yield made({name: each > 0 for name, each in values.items()})
    else:
        # Small, so that little overflows, and never zero, as they may be divisors.
        sizes = {n: 1 + np.nan_to_num(np.floor(np.abs(v) * 2) % 5) for n, v in values.items()}
        if dtype != "uint8":
            yield made({name: np.copysign(sizes[name], values[name]) for name in names})
        yield made(sizes)


def _with_whole_attributes(subject: Subject, keeps_sign: bool = True) -> Subject:
    """An integer kernel may round a fraction any way it likes."""

    def whole(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [whole(each) for each in value]
        if value is None or isinstance(value, int) or not math.isfinite(value):
            return value if keeps_sign or not value else abs(value)
        return math.copysign(math.ceil(abs(value)), value if keeps_sign else 1)

    values = subject.attributes(VALUE_KINDS)
    return subject.with_attributes({name: whole(each) for name, each in values.items()})


def _attributes_fit(subject: Subject, dtype: DType) -> bool:
    return bool(fits(np.array(subject.numeric_attributes()), dtype).all())


def _check(trial: Trial, is_random: bool, anchor: Tensors | None = None) -> bool:
    """False if the results were fractions, and so could not be compared with integers."""
    found = check_execution(trial)
    subject = trial.subject
    anchor = widened(subject, anchor or trial.inputs)
    changed = [name for name, each in anchor.items() if each.dtype != trial.inputs[name].dtype]
    dtypes = [tensors[name].dtype for tensors in (trial.inputs, anchor) for name in changed]
    outputs = subject.tried(anchor)
    # Two dtypes make different numbers of the same random bits.
    if is_random or not changed or outputs is None or not _attributes_fit(subject, dtypes[0]):
        return True
    seeds = {n: ops.cast(t, outputs[n].dtype) for n, t in trial.seeds.items() if n in outputs}
    return compare_across_dtypes(found, trial._replace(inputs=anchor, seeds=seeds), dtypes, changed)

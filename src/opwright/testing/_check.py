"""`check_op`: which checks are made of a call, and in which order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

import opwright
from opwright import _core, ops
from opwright.testing._comparison import describe_type, first_index
from opwright.testing._conditions import USUAL, Conditions, fail, stage
from opwright.testing._execution import (
    check_execution,
    check_memory,
    check_not_all_nan,
    check_races,
    check_splits_and_widths,
)
from opwright.testing._gradients import check_composite, check_differences, check_masks
from opwright.testing._layouts import check_meta, check_strides
from opwright.testing._other_dtypes import check_dtypes, widened
from opwright.testing._reference import Reference, check_values
from opwright.testing._samples import Sample, samples
from opwright.testing._subject import Subject, as_array
from opwright.testing._trial import Trial
from opwright.testing._variants import longer_inputs, other_attributes

_HIDING_MODES = (
    _core.NO_GRAD
    | _core.COMPOSITE_GRADIENTS
    | _core.AUTOCAST_FLOAT16
    | _core.AUTOCAST_BFLOAT16
    | _core.CHECK_FINITE
)


def check_op(
    op: Callable[..., Any],
    /,
    *args: Any,
    order: int = 2,
    reference: Callable[..., Any] | None = None,
    **keywords: Any,
) -> None:
    """Check an op at these arguments, and raise AssertionError for the first fault.

    It compares gradients up to `order` with finite differences, and the outputs with `reference`,
    a function of NumPy arrays that gets the attributes it has parameters for. `order=0` is for an
    op with no gradient. Kernels run on poisoned, guarded memory, with their loops cut into parts,
    at each vector width and in each of their dtypes. It tries other attributes and longer axes too.

    Tensors may be given as NumPy arrays, and are never changed. Keep them small, and away from
    kinks and ties. Each call of the op follows `opwright.seed(0)`, so a random op repeats itself.

    An op that has `shapes` needs no tensors. It is then checked at odd sizes, equal sizes, ones and
    zeros, with any attributes that are given by keyword.
    """
    __tracebackhide__ = True
    if not isinstance(order, int) or order < 0:
        raise ValueError(f"check_op: order must be 0 or more, but is {order!r}")
    if reference is not None and not callable(reference):
        raise TypeError(f"check_op: reference must be a function, but is {reference!r}")
    described = opwright.schema(op)
    # The caller's modes would hide what is to be compared.
    modes = _core.swap_mode(_HIDING_MODES, 0)
    # Afterwards the generator goes on from here, or each check would be followed by the same draws.
    resume = int(ops.uniform([], "float64", 0, 2.0**53, 0).item())
    try:
        with USUAL.applied(), np.errstate(all="ignore"):
            if args or described.axes is None or any(a.name in keywords for a in described.inputs):
                checker = _Checker(Subject(op, args, keywords), order, reference)
                checker.check_the_call()
                checker.check_calls_near_it()
            else:
                _check_on_samples(op, keywords, order, reference)
    except AssertionError as failure:
        raise AssertionError(f"check_op({described.name}): {failure}") from failure.__cause__
    finally:
        opwright.seed(resume)
        _core.swap_mode(_HIDING_MODES, modes)


def _check_on_samples(
    op: Callable[..., Any],
    attributes: dict[str, Any],
    order: int,
    reference: Callable[..., Any] | None,
) -> None:
    checked: list[tuple[_Checker, Sample]] = []
    for sample in samples(opwright.schema(op), attributes):
        with _naming(sample):
            if chosen := _choose(op, sample):
                subject, has_numbers = chosen
                # The mean of nothing is NaN, and has no slope to compare.
                checker = _Checker(
                    subject, order * has_numbers, None if sample.is_empty else reference
                )
                checker.check_the_call(with_races=not checked)
                checked.append((checker, sample))
    for checker, sample in checked[:1]:
        with _naming(sample):
            checker.check_calls_near_it()


@contextmanager
def _naming(sample: Sample) -> Iterator[None]:
    try:
        yield
    except AssertionError as failure:
        raise AssertionError(f"{failure}; with {sample.sizes}") from failure.__cause__


def _choose(op: Callable[..., Any], sample: Sample) -> tuple[Subject, bool] | None:
    """The first values that the op has numbers for, and whether any are. None if it may refuse."""
    for arguments in sample.choices:
        subject = Subject(op, (), arguments)
        try:
            # With NaN for poison, an unwritten element would look like one outside the domain.
            with stage("forward"), Conditions("high").applied():
                outputs = subject(subject.inputs)
        except AssertionError as failure:
            if sample.is_empty and isinstance(failure.__cause__, ValueError):
                return None
            raise
        gaps = {n: gap for n, t in outputs.items() if (gap := np.isnan(as_array(t))).any()}
        if not gaps:
            return subject, True
    if not sample.is_empty:
        name, gap = next(iter(gaps.items()))
        place = f"output {name}, element {list(first_index(gap))}"
        fail(f"every input that it tried gave NaN, as in {place}; pass some")
    return Subject(op, (), sample.choices[0]), False


class _Checker:
    def __init__(self, subject: Subject, order: int, reference: Callable[..., Any] | None) -> None:
        self.subject = subject
        self.order = order
        self.reference = Reference(reference, subject) if reference else None
        self.inputs = widened(subject, subject.inputs)

    def check_the_call(self, with_races: bool = True) -> None:
        subject = self.subject
        if subject.is_refused(subject.inputs):
            # The caller's mistake, so the op's own error says it best.
            subject(subject.inputs)
        # Before any gradient, which would be blamed for what it is given.
        with stage("forward"):
            forward = Trial.forward(subject.whole(), self.inputs)
            outputs = check_memory(forward)
        values = self.reference(subject, self.inputs) if self.reference else {}
        if values:
            check_values(subject, self.inputs, values)
        with stage("forward"):
            checked = {f"output {name}" for name in values}
            check_not_all_nan(forward, {n: t for n, t in outputs.items() if n not in checked})

        with stage("order 1"):
            trial = Trial.of(subject, self.inputs, self.order > 0)
            expected = check_memory(trial)
            check_differences(trial)
        check_composite(trial, expected, create_graph=self.order > 1)
        check_strides(trial, expected)
        check_masks(trial, expected)
        check_meta(trial, expected)
        check_splits_and_widths(trial, expected)
        if with_races:
            check_races(trial, expected)
        while trial.names and trial.order < self.order:
            with stage(f"order {trial.order + 1}"):
                trial = trial.next_order()
                check_execution(trial)
                check_differences(trial)

    def check_calls_near_it(self) -> None:
        subject = self.subject
        check_dtypes(subject, self.order > 0)
        for change in other_attributes(subject, self.inputs):
            with stage(f"with {', '.join(f'{name}={value!r}' for name, value in change.items())}"):
                self.check_attributes(change)
        for number, longer in enumerate(longer_inputs(subject)):
            types = ", ".join(f"{n} of {describe_type(t)}" for n, t in longer.inputs.items())
            with stage(f"with longer inputs, {types}"):
                trial = Trial.of(longer, widened(longer, longer.inputs), self.order > 0)
                expected = check_execution(trial)
                check_differences(trial, is_made_up=True)
                # Lockstep is slow, and the caller's own rows have had it if there were two.
                if all(each.ndim < 2 or each.shape[0] < 2 for each in self.inputs.values()):
                    check_races(trial, expected)
                if number == 0:
                    check_dtypes(longer, self.order > 0)

    def check_attributes(self, change: dict[str, Any]) -> None:
        subject = self.subject.with_attributes(change)
        # An empty list or None often has a meaning of the op's own.
        are_numbers = all(isinstance(each, int | float) for each in change.values())
        if self.reference and are_numbers and all(map(self.reference.takes, change)):
            values = {}
            # It need not be as general as the op.
            with suppress(Exception):
                values = self.reference(subject, self.inputs)
            check_values(
                subject, self.inputs, {n: v for n, v in values.items() if np.isfinite(v).all()}
            )
        trial = Trial.of(subject, self.inputs, self.order > 0)
        # An op may say that it has no gradient there.
        with suppress(NotImplementedError, ValueError):
            check_execution(trial)
            check_differences(trial, is_made_up=True)
            with opwright.composite_gradients():
                check_differences(trial, is_made_up=True)
            while trial.names and trial.order < min(self.order, 2):
                trial = trial.next_order()
                check_differences(trial, is_made_up=True)

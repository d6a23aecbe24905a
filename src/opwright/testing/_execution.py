"""Results must not depend on the memory that a kernel is given, the threads or the vector width."""

from __future__ import annotations

import numpy as np

from opwright import _core
from opwright.testing._comparison import (
    compare,
    differing,
    expect_same_types,
    first_index,
    tolerance_of,
)
from opwright.testing._conditions import GUARDING_ENDS, GUARDING_STARTS, Conditions, fail, stage
from opwright.testing._subject import Tensors, as_array
from opwright.testing._trial import Trial

# Three parts are mostly of unequal length, and sixteen mostly hold one item each.
_SPLITS = {
    "with parallel_for cut into 3 parts": Conditions("high", parts=3),
    "with parallel_for cut into 16 parts, the last first": Conditions(
        "high", "start", parts=16, order="backwards"
    ),
}
_RACE = Conditions(parts=3, order="lockstep")


def check_memory(trial: Trial) -> Tensors:
    """Gives the results, which then depend on nothing but the arguments."""
    expected = trial.under(GUARDING_ENDS)
    for conditions in GUARDING_STARTS, Conditions("low"):
        found = trial.under(conditions)
        expect_same_types(found, expected)
        for name in expected:
            _expect_written(name, found, expected)
    return expected


def _expect_written(name: str, found: Tensors, expected: Tensors) -> None:
    a, b, tolerance = as_array(found[name]), as_array(expected[name]), tolerance_of(expected)
    if (different := differing(a, b, tolerance * found[name].dtype.is_floating)).any():
        index = first_index(different)
        fail(
            f"{name}, element {list(index)}, is unwritten, or comes from memory that is: "
            f"it is {b[index]:.9g} or {a[index]:.9g}, depending on what fresh memory holds"
        )


def _compare_under(conditions: Conditions, trial: Trial, expected: Tensors) -> None:
    compare(trial.comparable(trial.under(conditions)), trial.comparable(expected))


def check_splits_and_widths(trial: Trial, expected: Tensors) -> None:
    for name, conditions in _SPLITS.items():
        with stage(name):
            _compare_under(conditions, trial, expected)
    *narrower, widest = _core.VECTOR_LEVELS
    for level in narrower:
        with stage(f"at vector width {level}, against {widest}"):
            for conditions in GUARDING_ENDS, Conditions("high", "start"):
                _compare_under(conditions._replace(vector_level=level), trial, expected)


def check_races(trial: Trial, expected: Tensors) -> None:
    with stage("with two parts of parallel_for running at once, as in a race"):
        _compare_under(_RACE, trial, expected)


def check_execution(trial: Trial) -> Tensors:
    expected = check_memory(trial)
    check_splits_and_widths(trial, expected)
    return expected


def check_not_all_nan(trial: Trial, outputs: Tensors) -> None:
    numbers = [as_array(each) for each in trial.inputs.values()]
    numbers += [np.asarray(each) for each in trial.subject.numeric_attributes()]
    # The mean of nothing is NaN.
    if not all(each.size and np.isfinite(each).all() for each in numbers):
        return
    for name, each in outputs.items():
        if each.size and np.isnan(as_array(each)).all():
            fail(f"{name} is all NaN, from element {[0] * each.ndim} on, but the inputs are finite")

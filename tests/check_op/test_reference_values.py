"""`reference=` takes a function however it is written."""

import functools

import numpy as np
import pytest

from opwright import ops
from opwright.testing import check_op
from samples import spread

X, W = spread(2, 3), spread(3)


@pytest.mark.builds
@pytest.mark.parametrize(
    "reference",
    [
        lambda x: 2 * x * x,
        lambda values: (2 * values**2,),
        lambda x, scale: scale * x * x,
        lambda x, *, scale, times=1: scale * times * x * x,
        lambda a, mistake, factor: factor * a * a,
        lambda x, unrelated=2: unrelated * x * x,
        lambda x, unrelated=1, scale=1: unrelated * scale * x * x,
        lambda x, **all: all["scale"] * all["times"] * x ** (1 + all["squares"]),
        lambda *all: all[2] * all[3] * all[0] ** (1 + all[4]),
        functools.partial(lambda factor, x: factor * x * x, 2),
    ],
)
def test_attributes_reach_the_parameters_that_it_has(planted, reference):
    check_op(planted.squared, X, scale=2.0, order=0, reference=reference)
    with pytest.raises(AssertionError, match=r"the reference: output out, element \[1, 1\]"):
        check_op(planted.squared, X, "wrong value", 2.0, order=0, reference=reference)


@pytest.mark.builds
def test_it_is_asked_at_other_values_of_the_attributes_that_it_takes(planted):
    check_op(planted.squared, X, "ignores scale", order=0, reference=np.square)
    with pytest.raises(AssertionError, match=r"with scale=0.3719: against the reference"):
        check_op(
            planted.squared, X, "ignores scale", order=0, reference=lambda x, scale: x * x * scale
        )


@pytest.mark.builds
def test_it_serves_the_inputs_that_shapes_give(planted):
    check_op(planted.weighted, order=0, reference=np.matmul)
    with pytest.raises(AssertionError, match=r"against the reference.*; with r = 3, c = 5"):
        check_op(planted.weighted, order=0, reference=lambda x, w: x.sum(1))


def test_numpy_functions_lists_and_several_outputs():
    check_op(ops.tanh, X.astype(np.float32), reference=np.tanh)
    check_op(ops.sum, X, [1], reference=lambda x, axis: x.sum(axis))
    check_op(ops.concat, [X, X], 1, reference=np.concatenate)
    check_op(ops.unstack, X, reference=lambda x: list(x))
    check_op(ops.argsort, X, reference=lambda x: (np.sort(x), np.argsort(x)))
    check_op(ops.argsort, X, reference=lambda x: (None, np.argsort(x)))
    check_op(ops.argsort, X, reference=lambda x: np.sort(x))


@pytest.mark.parametrize(
    ("op", "reference", "message"),
    [
        (ops.argsort, lambda x: (np.sort(x), np.argsort(-x)), "output indices, element"),
        (ops.tanh, lambda x: np.tanh(x).T, r"has shape \[2, 3\], not \[3, 2\]"),
        (ops.tanh, lambda x: x * np.nan, "not nan"),
        (ops.unstack, lambda x: [x[0]], r"out\[1\] is one member too many"),
        (ops.unstack, lambda x: [*x, x[0]], r"out\[2\] is absent"),
    ],
)
def test_a_difference_is_named(op, reference, message):
    with pytest.raises(AssertionError, match=message):
        check_op(op, X, reference=reference)


def test_wrong_use():
    with pytest.raises(TypeError, match="reference must be a function"):
        check_op(ops.tanh, X, reference=np.tanh(X))
    with pytest.raises(TypeError, match="reference must return out, but gave None"):
        check_op(ops.tanh, X, reference=lambda x: None)
    with pytest.raises(ZeroDivisionError):
        check_op(ops.tanh, X, reference=lambda x: 1 / 0)

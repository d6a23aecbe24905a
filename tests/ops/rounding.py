"""Compares gradients that rest on a rounded output or statistic with those in float64."""

import numpy as np
from numpy.testing import assert_allclose

from gradients import evaluate
from opwright import tensor


def assert_like_float64(function, inputs, seed, dtype, path, rtol):
    """Each result is close to that of float64 on the same inputs, beside its largest element."""
    inputs = [tensor(np.asarray(each, "float64"), dtype).numpy() for each in inputs]
    found = evaluate(function, inputs, seed, dtype=dtype, path=path)
    for ours, exact in zip(found, evaluate(function, inputs, seed, dtype="float64"), strict=True):
        assert_allclose(ours, exact, rtol=0, atol=rtol * np.abs(exact).max())

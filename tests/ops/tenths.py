"""Sums of many tenths, whose error must not grow with their number."""

import numpy as np
from numpy.testing import assert_allclose

from opwright import ops

MANY = 200_000
TENTH = float(np.float32(0.1))


def assert_tenths(found, count, rtol=1e-5):
    assert_allclose(found, np.multiply(count, TENTH), rtol=rtol)


def zero_indices(*shape):
    return ops.full(shape, 0, "int64")

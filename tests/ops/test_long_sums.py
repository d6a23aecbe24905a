"""Wherever many terms add up, the error does not grow with their number."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradients import both_paths, evaluate
from ops.tenths import MANY, TENTH, assert_tenths, zero_indices
from opwright import ops

READS = {
    "embedding": lambda x: ops.embedding(zero_indices(MANY), x),
    "sparse embedding": lambda x: ops.embedding(zero_indices(MANY), x, sparse=True),
    "gather": lambda x: ops.gather(x, zero_indices(MANY)),
    "gather along axis 1": lambda x: ops.gather(x.T, zero_indices(MANY), 1),
    "gather_nd": lambda x: ops.gather_nd(x, zero_indices(MANY, 1)),
    "take_along_axis": lambda x: ops.take_along_axis(x, zero_indices(MANY, 3), 0),
    "expand": lambda x: ops.expand(x, [MANY, 3]),
    "tile": lambda x: ops.tile(x, [MANY, 1]),
    "matmul": lambda x: ops.full([MANY, 1], 1, x.dtype) @ x,
    "dot": lambda x: ops.stack([ops.full([MANY, 1], 1, x.dtype) @ x[:, i] for i in range(3)], 0),
}


@both_paths
@pytest.mark.parametrize("name", READS)
def test_the_gradient_of_a_row_that_is_read_many_times(name, path):
    assert_tenths(evaluate(READS[name], [np.ones((1, 3))], TENTH, path=path)[1], MANY)


@pytest.mark.parametrize("name", READS)
def test_the_same_in_bfloat16(name):
    _, found = evaluate(READS[name], [np.ones((1, 3))], 0.125, dtype="bfloat16")
    assert_allclose(found, MANY / 8, rtol=2**-8)

"""An op that selects among equal elements hands out its gradient once."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from gradients import both_paths, evaluate
from opwright import ops

NAN = math.nan
FLOATS = ["float16", "bfloat16", "float32", "float64"]
POOL = ([2, 2], [2, 2], [0, 0], False, True, "NCHW", "max", False, False, "EXPLICIT")
SELECTIONS = {
    "max": lambda x: x.max(),
    "min": lambda x: x.min(),
    "amax": ops.amax,
    "amin": ops.amin,
    "topk": lambda x: ops.topk(x.reshape(4))[0],
    "argsort": lambda x: ops.argsort(x.reshape(4))[0][0],
    "pool2d": lambda x: ops.pool2d(x, *POOL),
    "max_pool2d_with_index": lambda x: ops.max_pool2d_with_index(x, [2, 2])[0],
}


@both_paths
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", SELECTIONS)
def test_selecting_among_copies_is_the_identity(name, dtype, path):
    def select(s):
        return SELECTIONS[name](ops.expand(s, [1, 1, 2, 2]))

    assert evaluate(select, [3], dtype=dtype, path=path)[1] == 1


@both_paths
@pytest.mark.parametrize("op", [ops.max, ops.min])
def test_nans_tie(op, path):
    _, found = evaluate(lambda x: op(x, [1]), [[[NAN, 1, NAN], [2, 2, 2]]], [1, 3], path=path)
    assert_array_equal(found, [[0.5, 0, 0.5], [1, 1, 1]])


@both_paths
def test_more_ties_than_bfloat16_counts(path):
    _, found = evaluate(ops.max, [np.ones(1024)], dtype="bfloat16", path=path)
    assert_array_equal(found, 1 / 1024)


def test_second_derivative_at_a_tie():
    s = opwright.tensor(3.0, requires_grad=True)
    (slope,) = opwright.grad(ops.expand(s, [5]).max() ** 2, s, create_graph=True)
    assert_allclose([slope.item(), opwright.grad(slope, s)[0].item()], [6, 2], rtol=1e-6)

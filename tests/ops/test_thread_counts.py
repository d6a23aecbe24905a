"""Reductions, sorting, convolution and pooling give the same results on any number of threads."""

import numpy as np
import pytest

import opwright
from opwright import ops
from samples import spread


def pool(kind):
    return lambda x: ops.pool2d(
        x, [3, 3], [2, 2], [1, 1], True, True, "NCHW", kind, False, False, "EXPLICIT"
    )


FUNCTIONS = {
    "amax": lambda x: ops.amax(x, [0, 2]),
    "max": ops.max,
    "prod": lambda x: ops.prod(x, [0], False, False),
    "logsumexp": lambda x: ops.logsumexp(x, []),
    "cumsum": lambda x: ops.cumsum(x, 2),
    "topk": lambda x: ops.topk(x, 30)[0],
    "conv2d": lambda x: ops.conv2d(
        x, ops.reshape(ops.topk(ops.reshape(x, [-1]), 72)[0], [2, 4, 3, 3]), groups=2
    ),
    "max_pool": pool("max"),
    "avg_pool": pool("avg"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_do_not_depend_on_the_threads(name):
    x = opwright.tensor(spread(5, 8, 53, 59), dtype="float32", requires_grad=True)
    before, results = opwright.get_num_threads(), []
    try:
        for count in (1, 3):
            opwright.set_num_threads(count)
            out = FUNCTIONS[name](x)
            results.append([out, *opwright.grad([out], [x], [out.detach()])])
    finally:
        opwright.set_num_threads(before)
    for alone, shared in zip(*results, strict=True):
        np.testing.assert_array_equal(alone.numpy(), shared.numpy())

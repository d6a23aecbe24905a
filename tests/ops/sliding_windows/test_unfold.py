"""unfold, against torch."""

import numpy as np
import pytest

from ops.images import assert_like_torch, draw, functional, refusal
from opwright import ops


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("kernel", "strides", "sides", "dilations"),
    [
        ([3, 3], [1, 1], [1, 1, 1, 1], [1, 1]),
        ([2, 3], [2, 3], [0, 1, 2, 3], [3, 1]),
        ([1, 5], [1, 1], [2, 12, 0, 0], [1, 3]),
    ],
)
def test_matches_torch(kernel, strides, sides, dilations, dtype):
    top, left, bottom, right = sides
    peers = functional()
    assert_like_torch(
        lambda x: ops.unfold(x, kernel, strides, sides, dilations),
        lambda x: peers.unfold(
            peers.pad(x, [left, right, top, bottom]), kernel, dilations, 0, strides
        ),
        draw(2, 3, 6, 7),
        dtype=dtype,
    )


def test_a_pixel_of_many_windows_is_summed_in_double():
    tenths = ops.full([1, 40 * 40, 40 * 40], 0.1)
    total = ops.unfold_grad(ops.zeros([1, 1, 1, 1]), tenths, [40, 40], [1, 1], [39, 39], [1, 1])
    assert total.item() == np.float32(1600 * float(np.float32(0.1)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": (1, 3, 3)}, "x must have the 4 axes"),
        ({"kernel_sizes": [4, 1]}, "spans a height of 4"),
        ({"kernel_sizes": [0, 1]}, "kernel_sizes must be at least 1"),
        ({"paddings": [0, 0, 0]}, "top, left, bottom, right"),
    ],
)
def test_refusals(changes, message):
    valid = {"x": (1, 1, 3, 3), "kernel_sizes": [2, 2], "strides": [1, 1], "paddings": [0, 0]}
    refusal(ops.unfold, valid | {"dilations": [1, 1]}, changes, ValueError, message)

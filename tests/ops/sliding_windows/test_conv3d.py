"""conv3d, against torch."""

from functools import partial

import numpy as np
import pytest

from ops.images import assert_like_torch, draw, functional, refusal, with_channels_last
from opwright import ops, tensor

# Volumes, filters, strides, [front, back, top, bottom, left, right], dilations and groups.
CASES = [
    ((2, 3, 4, 5, 6), (4, 3, 3, 3, 3), [1, 1, 1], [1, 1, 1, 1, 1, 1], [1, 1, 1], 1),
    ((2, 4, 7, 5, 6), (6, 2, 2, 3, 2), [3, 1, 2], [2, 0, 0, 1, 3, 1], [2, 1, 3], 2),
    ((1, 2, 1, 2, 2), (2, 2, 3, 2, 5), [2, 1, 1], [5, 4, 3, 0, 1, 7], [1, 2, 2], 1),
    ((2, 3, 2, 3, 4), (2, 3, 1, 1, 1), [1, 1, 1], [0, 0, 0, 0, 0, 0], [1, 1, 1], 1),
    ((2, 3, 2, 3, 4), (2, 3, 1, 1, 1), [1, 1, 1], [1, 0, 0, 0, 0, 0], [1, 1, 1], 1),
    # Bands that end within a layer, with both ways of listing the patches.
    ((1, 10, 5, 11, 12), (2, 10, 3, 3, 3), [1, 1, 1], [1, 1, 1, 1, 1, 1], [1, 1, 1], 1),
    ((1, 10, 7, 13, 12), (2, 10, 3, 3, 3), [1, 1, 1], [1, 1, 0, 0, 0, 0], [1, 1, 1], 1),
    # Many channels, which in float32 need no patches.
    ((2, 32, 5, 6, 7), (32, 16, 3, 2, 3), [2, 1, 1], [1, 2, 0, 1, 1, 1], [1, 2, 1], 2),
    # Depthwise.
    ((2, 9, 6, 5, 4), (9, 1, 3, 2, 3), [2, 1, 1], [3, 1, 0, 1, 1, 1], [1, 2, 1], 9),
    ((0, 2, 3, 3, 3), (2, 2, 2, 2, 2), [1, 1, 1], [0, 0, 0, 0, 0, 0], [1, 1, 1], 1),
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_matches_torch(case, last, dtype):
    volumes, filters, strides, sides, dilations, groups = case
    op = partial(ops.conv3d, strides=strides, paddings=sides, groups=groups, dilations=dilations)

    def theirs(x, filters):
        padded = functional().pad(x, sides[4:] + sides[2:4] + sides[:2])
        return functional().conv3d(padded, filters, None, strides, 0, dilations, groups)

    ours = with_channels_last(partial(op, data_format="NDHWC")) if last else op
    assert_like_torch(ours, theirs, draw(*volumes), draw(*filters, seed=1), dtype=dtype)


def test_padding_algorithms():
    op = partial(ops.conv3d, tensor(draw(1, 1, 4, 5, 3)), tensor(draw(1, 1, 3, 2, 2)), [2, 2, 1])
    np.testing.assert_array_equal(op([0] * 3, "SAME"), op([0, 1, 0, 1, 0, 1]))
    np.testing.assert_array_equal(op([1] * 3, "VALID"), op([0] * 3))
    np.testing.assert_array_equal(op([1, 0, 2]), op([1, 1, 0, 0, 2, 2]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": (1, 2, 3, 3)}, "input must have the 5 axes NCDHW"),
        ({"filter": (1, 2, 2, 2)}, "filter must be .*depth"),
        ({"filter": (1, 2, 4, 2, 2)}, "spans a depth of 4"),
        ({"strides": [1, 1]}, r"strides must be \[depth, height, width\]"),
        ({"paddings": [1, 1, 1, 1]}, "paddings must be .*front, back"),
        ({"data_format": "NCHW"}, "data_format must be 'NCDHW'"),
    ],
)
def test_refusals(changes, message):
    valid = {"input": (1, 2, 3, 3, 3), "filter": (1, 2, 2, 2, 2)}
    refusal(ops.conv3d, valid, changes, ValueError, message)

"""The transposed and depthwise convolutions, against torch."""

from functools import partial

import numpy as np
import pytest

from ops.images import assert_like_torch, draw, functional, refusal, with_channels_last
from opwright import ops, tensor

# x, the filter, strides, paddings, output_padding, groups and dilations.
CASES = [
    ((2, 4, 5, 6), (4, 3, 3, 3), [1, 1], [1, 1], [0, 0], 1, [1, 1]),
    ((2, 4, 5, 3), (4, 3, 2, 4), [3, 2], [0, 2], [2, 1], 2, [2, 1]),
    ((1, 2, 3, 4), (2, 1, 3, 2), [1, 2], [1, 0], [2, 3], 1, [3, 4]),
    ((3, 5, 4, 4), (5, 1, 4, 4), [2, 2], [1, 1], [0, 1], 5, [1, 1]),
    ((1, 16, 3, 4), (16, 16, 2, 3), [2, 1], [0, 1], [1, 0], 1, [1, 1]),
    ((0, 2, 3, 3), (2, 2, 2, 2), [2, 2], [0, 0], [0, 0], 1, [1, 1]),
    ((2, 4, 3, 2, 4), (4, 3, 2, 3, 2), [2, 1, 3], [1, 0, 1], [1, 0, 2], 2, [1, 2, 1]),
    ((1, 2, 2, 3, 2), (2, 2, 3, 1, 2), [1, 1, 1], [0, 1, 0], [1, 0, 0], 1, [2, 1, 1]),
]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_transposed(case, last, dtype):
    x, filters, strides, paddings, extra, groups, dilations = case
    axes = len(x) - 2
    op = partial(getattr(ops, f"conv{axes}d_transpose"), strides=strides, paddings=paddings)
    op = partial(op, output_padding=extra, groups=groups, dilations=dilations)
    peer = getattr(functional(), f"conv_transpose{axes}d")
    assert_like_torch(
        with_channels_last(partial(op, data_format="NHWC")) if last else op,
        lambda x, filters: peer(x, filters, None, strides, paddings, extra, groups, dilations),
        draw(*x),
        draw(*filters, seed=1),
        dtype=dtype,
    )


@pytest.mark.parametrize(
    ("attributes", "rows", "columns"),
    [
        ({"paddings": [1, 0, 0, 2]}, slice(1, 9), slice(0, 9)),
        ({"paddings": [1, 1], "padding_algorithm": "VALID"}, slice(0, 9), slice(0, 11)),
        ({"paddings": [1, 1], "output_size": [8, 9]}, slice(1, 9), slice(1, 10)),
    ],
)
def test_padding_cuts_the_whole_result(attributes, rows, columns):
    whole = partial(functional().conv_transpose2d, stride=2, dilation=[1, 2])
    assert_like_torch(
        partial(ops.conv2d_transpose, strides=[2, 2], dilations=[1, 2], **attributes),
        lambda x, filters: whole(x, filters)[..., rows, columns],
        draw(1, 2, 4, 4),
        draw(2, 1, 3, 3),
    )


def test_same_cuts_what_a_convolution_would_pad():
    x, filters = tensor(draw(1, 2, 4, 5)), tensor(draw(2, 1, 3, 3))
    op = partial(ops.conv2d_transpose, x, filters, [2, 2], dilations=[1, 2])
    np.testing.assert_array_equal(op(padding_algorithm="SAME"), op(paddings=[0, 1, 2, 2]))


def test_bias_and_depthwise():
    peers, arrays = functional(), (draw(2, 3, 4, 5), draw(3, 2, 2, 2), draw(2))
    assert_like_torch(ops.conv2d_transpose_bias, peers.conv_transpose2d, *arrays)
    last = with_channels_last(partial(ops.conv2d_transpose_bias, data_format="NHWC"))
    assert_like_torch(last, peers.conv_transpose2d, *arrays)
    assert_like_torch(
        partial(ops.depthwise_conv2d, groups=3, dilations=[2, 1]),
        partial(peers.conv2d, groups=3, dilation=[2, 1]),
        draw(2, 3, 4, 5),
        draw(6, 1, 2, 2),
    )


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": (2, 3, 3)}, ValueError, "x must have 4 axes"),
        ({"x": (1, 2, 0, 3)}, ValueError, "must have pixels"),
        ({"x": ops.zeros([1, 2, 3, 3], "int32")}, TypeError, "must be floating"),
        ({"filter": (3, 1, 2, 2)}, ValueError, "the first for the 2 channels"),
        ({"groups": 3}, ValueError, "groups must be positive and divide"),
        ({"strides": [0, 1]}, ValueError, "strides and dilations"),
        ({"paddings": [2, 0]}, ValueError, "leaves an output of size"),
        ({"output_padding": [1, 0]}, ValueError, "must give a size from"),
        ({"output_size": [3, 4]}, ValueError, "must give a size from"),
        ({"output_padding": [1, 0], "output_size": [4, 4]}, ValueError, "but output_size is"),
        ({"padding_algorithm": "FULL"}, ValueError, "padding_algorithm must be"),
        ({"data_format": "NCDHW"}, ValueError, "data_format must be"),
    ],
)
def test_refusals(changes, error, message):
    valid = {"x": (1, 2, 3, 3), "filter": (2, 1, 2, 2)}
    refusal(ops.conv2d_transpose, valid, changes, error, message)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_fold(dtype):
    assert_like_torch(
        lambda x: ops.fold(x, [5, 6], [2, 3], [2, 1], [1, 0], [1, 2]),
        lambda x: functional().fold(x, [5, 6], [2, 3], [1, 2], [1, 0], [2, 1]),
        draw(2, 12, 6),
        dtype=dtype,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": (1, 5, 4)}, "multiple of the 4 taps"),
        ({"x": (1, 4, 3)}, "but x has 3 columns"),
        ({"output_sizes": [3]}, "output_sizes must be"),
        ({"strides": [0, 1]}, "must be positive pairs"),
    ],
)
def test_fold_refusals(changes, message):
    valid = {"x": (1, 4, 4), "output_sizes": [3, 3], "kernel_sizes": [2, 2], "strides": [1, 1]}
    valid |= {"paddings": [0, 0], "dilations": [1, 1]}
    refusal(ops.fold, valid, changes, ValueError, message)

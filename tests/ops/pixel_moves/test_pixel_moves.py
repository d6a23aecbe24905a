"""Shuffles, shifts and padding of images, against torch and NumPy."""

from functools import partial

import numpy as np
import pytest

from ops.images import assert_like_torch, draw, functional, refusal, with_channels_last
from opwright import ops, tensor


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("name", ["pixel_shuffle", "pixel_unshuffle", "channel_shuffle"])
def test_shuffles(name, last):
    def op(x):
        return getattr(ops, name)(x, 3, "NHWC" if last else "NCHW")

    theirs = getattr(functional(), name)
    ours = with_channels_last(op) if last else op
    assert_like_torch(ours, lambda x: theirs(x, 3), draw(2, 18, 3, 6))
    assert op(ops.zeros([0, 9, 9, 9], "int8")).dtype == "int8"


def test_shuffle_channel():
    channels = tensor(np.arange(6).reshape(1, 6, 1, 1))
    assert ops.shuffle_channel(channels, 2).numpy().ravel().tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(("frames", "ratio"), [(3, 0.25), (1, 0.2), (6, 0.5), (2, 0.0)])
def test_temporal_shift(frames, ratio, last):
    def theirs(x):
        clips, first, second = x.unflatten(0, (-1, frames)), int(7 * ratio), int(14 * ratio)
        out = clips.clone()
        out[:, :, :second] = 0
        out[:, 1:, :first] = clips[:, :-1, :first]
        out[:, :-1, first:second] = clips[:, 1:, first:second]
        return out.flatten(0, 1)

    op = partial(ops.temporal_shift, seg_num=frames, shift_ratio=ratio)
    ours = with_channels_last(partial(op, data_format="NHWC")) if last else op
    assert_like_torch(ours, theirs, draw(6, 7, 2, 3))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad3d(mode, last):
    paddings = [3, 1, 0, 2, 1, 1]
    op = partial(ops.pad3d, paddings=paddings, mode=mode)
    ours = with_channels_last(partial(op, data_format="NDHWC")) if last else op
    assert_like_torch(ours, lambda x: functional().pad(x, paddings, mode), draw(2, 2, 2, 3, 4))


@pytest.mark.parametrize(("mode", "theirs"), [("replicate", "edge"), ("circular", "wrap")])
def test_pad3d_of_integers_goes_far_and_cuts(mode, theirs):
    x = np.arange(24).reshape(1, 1, 2, 3, 4) + 2**60
    expected = np.pad(x, [(0, 0), (0, 0), (5, 0), (0, 7), (0, 2)], theirs)[:, :, :-1, :, 2:]
    found = ops.pad3d(tensor(x), [-2, 2, 0, 7, 5, -1], mode)
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


IMAGES, VOLUMES = {"x": (2, 6, 2, 3)}, {"x": (1, 1, 2, 2, 2), "paddings": [0] * 6}


@pytest.mark.parametrize(
    ("op", "changes", "message"),
    [
        (ops.pixel_shuffle, {"upscale_factor": 2}, "its square divide the 6 channels"),
        (ops.pixel_shuffle, {"data_format": "CHWN"}, "data_format must be"),
        (ops.pixel_unshuffle, {"downscale_factor": 2}, "divide the height 2 and the width 3"),
        (ops.channel_shuffle, {"groups": 0}, "cannot form 0 groups"),
        (ops.temporal_shift, {"seg_num": 3}, "divide the 2 frames"),
        (ops.temporal_shift, {"seg_num": 2, "shift_ratio": 0.6}, "shift_ratio must be"),
        (ops.pad3d, {"paddings": [1, 1]}, "paddings must be"),
        (ops.pad3d, {"mode": "edge"}, "mode must be"),
        (ops.pad3d, {"paddings": [2, 0, 0, 0, 0, 0], "mode": "reflect"}, "too few for mode"),
        (ops.pad3d, {"paddings": [-2, -1, 0, 0, 0, 0]}, "cut off more than x has"),
    ],
)
def test_refusals(op, changes, message):
    refusal(op, VOLUMES if op is ops.pad3d else IMAGES, changes, ValueError, message)

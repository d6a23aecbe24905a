"""The ResNet ops against torch to second order, and their running statistics."""

import numpy as np
import pytest

from ops.fused_resnet.samples import norm
from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops
from samples import convert, spread

F = torch.nn.functional
RUNNING = norm(4)[2:]


def laid_out(x, data_format):
    return np.ascontiguousarray(np.moveaxis(x, 1, data_format.index("C")))


def weights(data_format, channels, size, seed):
    shape = [4 if axis == "C" else 1 for axis in data_format]
    return [
        laid_out(spread(4, channels, size, size, seed=seed), data_format),
        *norm(*shape, seed=seed)[:2],
    ]


def stage(x, filters, scale, bias, data_format, frozen, *geometry):
    channels = data_format.index("C")
    y = F.conv2d(x.movedim(channels, 1), filters.movedim(channels, 1), None, *geometry)
    y = F.batch_norm(y, *map(torch.tensor, RUNNING), scale.flatten(), bias.flatten(), not frozen)
    return y.movedim(1, channels)


@pytest.mark.parametrize("shortcut", ["none", "added", "convolved"])
@pytest.mark.parametrize(
    ("data_format", "frozen"), [("NHWC", False), ("NCHW", False), ("NHWC", True)]
)
def test_resnet_unit(data_format, frozen, shortcut):
    arrays = [laid_out(spread(2, 2, 5, 5), data_format), *weights(data_format, 1, 3, 0)]
    if shortcut == "added":
        arrays += [laid_out(spread(2, 4, 3, 3), data_format)]
    elif shortcut == "convolved":
        arrays += [laid_out(spread(2, 4, 3, 3), data_format), *weights(data_format, 2, 3, 1)]

    def ours(x, filters, scale, bias, z=None, *rest):
        rest = [*rest, *convert(RUNNING)] if rest else [None] * 5
        flags = shortcut == "added", shortcut == "convolved", False, frozen
        tensors = x, filters, scale, bias, *convert(RUNNING), z, *rest
        return ops.resnet_unit(*tensors, 2, 1, 2, 2, 2, 0.9, 1e-5, data_format, *flags)[0]

    def theirs(x, filters, scale, bias, z=0, *rest):
        z = stage(z, *rest, data_format, frozen, 1, 2, 2, 2) if rest else z
        return F.relu(stage(x, filters, scale, bias, data_format, frozen, 2, 2, 2, 2) + z)

    assert_as_torch(ours, theirs, arrays, order=2, tolerance=1e-7)


@pytest.mark.parametrize("has_shortcut", [False, True])
@pytest.mark.parametrize(
    ("data_format", "frozen"), [("NCHW", False), ("NHWC", False), ("NCHW", True)]
)
def test_resnet_basic_block(data_format, frozen, has_shortcut):
    stride, sizes = 1 + has_shortcut, [3, 3, 1][: 2 + has_shortcut]
    arrays = [
        each for seed, size in enumerate(sizes) for each in weights(data_format, 4, size, seed)
    ]

    def ours(x, *rest):
        tensors = [
            each
            for i in range(len(sizes))
            for each in (*rest[3 * i : 3 * i + 3], *convert(RUNNING))
        ]
        tensors += [None] * (15 - len(tensors))
        geometry = stride, 1, stride, 1, 2, 0, 1, 2, 1, 1
        results = ops.resnet_basic_block(
            x, *tensors, *geometry, 0.9, 1e-5, data_format, has_shortcut, frozen
        )
        for source, largest in zip([x, rest[0], results[7], rest[3]], results[17:], strict=False):
            assert largest.item() == np.abs(source.detach().numpy()).max()
        return results[0]

    def theirs(x, *rest):
        y = F.relu(stage(x, *rest[:3], data_format, frozen, stride, 1))
        z = stage(x, *rest[6:], data_format, frozen, stride) if has_shortcut else x
        return F.relu(stage(y, *rest[3:6], data_format, frozen, 1, 2, 2) + z)

    x = laid_out(spread(2, 4, 4, 4), data_format)
    assert_as_torch(ours, theirs, [x, *arrays], order=2, tolerance=1e-6)


def test_batch_norm_with_a_relu():
    def theirs(x, z, scale, bias):
        return F.relu(
            F.batch_norm(x.movedim(3, 1), None, None, scale, bias, True).movedim(1, 3) + z
        )

    arrays, rest = (
        [spread(2, 3, 3, 4), spread(2, 3, 3, 4, seed=1), *norm(4)[:2]],
        (0.9, 1e-5, "relu"),
    )
    assert_as_torch(
        lambda *args: ops.fused_bn_add_activation(*args, *convert(RUNNING), *rest)[0],
        theirs,
        arrays,
    )
    assert_as_torch(
        lambda x, _, *args: ops.fused_batch_norm_act(x, *args, *convert(RUNNING), *rest)[0],
        lambda x, _, *args: theirs(x, 0, *args),
        arrays,
    )


X, SAME = spread(2, 3, 3, 4), np.eye(4).reshape(4, 1, 1, 4)
STAGE = SAME, *norm(4)


@pytest.mark.parametrize(
    ("name", "args", "keywords", "written", "returned"),
    [
        ("fused_batch_norm_act", (X, *norm(4), 0.9, 1e-5, "relu"), {}, 3, 1),
        ("fused_bn_add_activation", (X, X, *norm(4), 0.9, 1e-5, "relu"), {}, 4, 1),
        ("resnet_unit", (X, *STAGE, X, *STAGE), {"has_shortcut": True}, 10, 10),
        ("resnet_basic_block", (X, *STAGE, *STAGE, *[None] * 5), {"data_format": "NHWC"}, 4, 4),
    ],
)
def test_running_statistics_move_in_place(name, args, keywords, written, returned):
    args = convert(args)
    results = getattr(ops, name)(*args, **keywords)
    for i, statistic in enumerate([X.mean((0, 1, 2)), X.var((0, 1, 2))]):
        for found in (args[written + i], results[returned + i]):
            np.testing.assert_allclose(found.numpy(), 0.9 * RUNNING[i] + 0.1 * statistic)


@pytest.mark.parametrize(
    ("rest", "keywords", "error", "message"),
    [
        ([None] * 6, {"act_type": "gelu"}, ValueError, "act_type must be 'relu'"),
        ([None] * 6, {"use_addto": True}, NotImplementedError, "use_addto"),
        ([None] * 6, {"fuse_add": True}, ValueError, "z must be given"),
        ([X, *STAGE], {"fuse_add": True}, ValueError, "filter_z and has_shortcut go together"),
        ([X, SAME, *norm(3)], {"has_shortcut": True}, ValueError, "scale_z must hold 4 channels"),
        ([X, *STAGE], {"has_shortcut": True, "stride_z": 2}, ValueError, "the shortcut from z"),
    ],
)
def test_errors_come_before_any_write(rest, keywords, error, message):
    args = convert([X, *STAGE, *rest])
    with pytest.raises(error, match=message):
        ops.resnet_unit(*args, **keywords)
    np.testing.assert_array_equal(args[4].numpy(), RUNNING[0])

"""Pooling in 3-d, by norms and over channels, and unpooling, against torch."""

from functools import partial

import numpy as np
import pytest

import opwright
from ops.images import assert_like_torch, draw, functional, refusal, with_channels_last
from opwright import ops, tensor

PLAIN = {"ceil_mode": False, "exclusive": True, "data_format": "NCDHW", "pooling_type": "max"}
PLAIN |= {"global_pooling": False, "adaptive": False, "padding_algorithm": "EXPLICIT"}
PLAIN |= {"kernel_size": [2, 2, 2], "strides": [1, 1, 1], "paddings": [0, 0, 0]}
WINDOWS = [([2, 2, 2], [2, 2, 2], [0, 0, 0]), ([3, 2, 4], [2, 1, 3], [1, 1, 2])]
VOLUMES = np.round(draw(2, 3, 6, 5, 7))


def pool(last=False, **changes):
    op = partial(ops.pool3d, **PLAIN | changes)
    return with_channels_last(partial(op, data_format="NDHWC")) if last else op


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize(("kernel", "strides", "paddings"), WINDOWS)
def test_pool3d(kernel, strides, paddings, ceil_mode, last, dtype):
    ours = partial(
        pool, last, kernel_size=kernel, strides=strides, paddings=paddings, ceil_mode=ceil_mode
    )
    same = {"kernel_size": kernel, "stride": strides, "padding": paddings, "ceil_mode": ceil_mode}
    assert_like_torch(ours(), partial(functional().max_pool3d, **same), VOLUMES, dtype=dtype)
    mean = partial(functional().avg_pool3d, **same)
    for changes, theirs in [
        ({"pooling_type": "avg"}, partial(mean, count_include_pad=False)),
        ({"pooling_type": "avg", "exclusive": False}, mean),
        ({"pooling_type": "sum"}, partial(mean, divisor_override=1)),
    ]:
        assert_like_torch(ours(**changes), theirs, VOLUMES, dtype=dtype)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_windows_that_the_input_sets(kind, last):
    theirs, ours = (
        getattr(functional(), f"adaptive_{kind}_pool3d"),
        partial(pool, last, pooling_type=kind),
    )
    sizes = [4, 7, 3]
    assert_like_torch(ours(adaptive=True, kernel_size=sizes), lambda x: theirs(x, sizes), VOLUMES)
    assert_like_torch(ours(global_pooling=True), lambda x: theirs(x, 1), VOLUMES)
    x = tensor(VOLUMES)
    np.testing.assert_array_equal(ours(padding_algorithm="SAME")(x), ours(paddings=[0, 1] * 3)(x))


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize(("kernel", "strides", "paddings"), WINDOWS)
def test_max_pool3d_with_index_and_back(kernel, strides, paddings, adaptive):
    peers, volumes = functional(), np.where(draw(*VOLUMES.shape, seed=1) > 1.8, np.nan, VOLUMES)
    theirs = partial(peers.max_pool3d, stride=strides, padding=paddings, ceil_mode=True)
    theirs = partial(peers.adaptive_max_pool3d if adaptive else theirs, return_indices=True)

    def ours(x):
        return ops.max_pool3d_with_index(x, kernel, strides, paddings, False, adaptive, True)

    assert_like_torch(lambda x: ours(x)[0], lambda x: theirs(x, kernel)[0], volumes)
    torch = pytest.importorskip("torch")
    out, mask = ours(tensor(volumes))
    expected = theirs(torch.tensor(volumes), kernel)[1].numpy()
    np.testing.assert_array_equal(mask.numpy(), expected.astype("int32"), strict=True)
    back = ops.unpool3d(out, mask, kernel, strides, paddings, [6, 5, 7]).numpy().reshape(6, -1)
    wanted, rows = np.zeros_like(back), (np.arange(6)[:, None], expected.reshape(6, -1))
    wanted[rows] = volumes.reshape(6, -1)[rows]
    np.testing.assert_array_equal(back, wanted)


@pytest.mark.parametrize("last", [False, True])
def test_unpool_with_repeats(last):
    torch, x = pytest.importorskip("torch"), draw(2, 3, 3, 4)
    indices = np.random.default_rng(0).integers(0, 5 * 9, x.shape)
    moved = tensor(np.moveaxis(indices, 1, -1) if last else indices)

    def op(x):
        return ops.unpool(x, moved, [3, 3], [2, 2], [1, 0], [], "NHWC" if last else "NCHW")

    assert_like_torch(
        with_channels_last(op) if last else op,
        lambda x: functional().max_unpool2d(x, torch.tensor(indices), 3, 2, [1, 0]),
        x,
    )


@pytest.mark.parametrize("index", [-1, 4])
def test_unpool_checks_its_indices(index):
    with pytest.raises(IndexError, match=rf"must be in \[0, 4\), but one is {index}"):
        ops.unpool(tensor([[[[1.0]]]]), tensor([[[[index]]]]), [2, 2], [2, 2], [0, 0], [], "NCHW")


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("power", [1, 2, 3, 0.5, -2])
def test_lp_pool2d(power, dtype):
    """torch's own lp_pool2d scales up a window that hangs over the edge."""
    total = partial(functional().avg_pool2d, ceil_mode=True, divisor_override=1)
    assert_like_torch(
        lambda x: ops.lp_pool2d(x, [3, 2], [2, 2], [1, 0], True, norm_type=power),
        lambda x: total(x**power, [3, 2], 2, [1, 0]) ** (1 / power),
        np.abs(draw(2, 2, 6, 5)) + 0.5,
        dtype=dtype,
    )


def test_lp_pool2d_at_its_extremes():
    x = tensor([[[[0.0, 0.0, -4.0, 3.0]]]], requires_grad=True)
    op = partial(ops.lp_pool2d, x, [1, 2], [1, 2])
    np.testing.assert_allclose(
        opwright.grad(op(norm_type=2).sum(), [x])[0], [[[[0, 0, -0.8, 0.6]]]], 1e-6
    )
    assert op(norm_type=np.inf).numpy().ravel().tolist() == [0, 3]
    assert op(norm_type=-np.inf).numpy().ravel().tolist() == [0, -4]
    assert op(norm_type=2, global_pooling=True).item() == 5


@pytest.mark.parametrize("axis", [1, -1, 2])
def test_maxout(axis):
    assert_like_torch(
        lambda x: ops.maxout(x, 3, axis),
        lambda x: x.unflatten(axis, (-1, 3)).max(axis % 4 + 1).values,
        np.round(draw(2, 6, 3, 9)),
    )


@pytest.mark.parametrize(
    ("op", "changes", "message"),
    [
        (ops.pool3d, {"x": (1, 3, 3, 3)}, "x must have the 5 axes"),
        (ops.pool3d, {"kernel_size": [2, 2]}, "kernel_size must be"),
        (ops.pool3d, {"kernel_size": [4, 2, 2]}, "spans a depth of 4"),
        (ops.pool3d, {"paddings": [1, 1, 1, 1]}, "3 or 6 widths"),
        (ops.pool3d, {"pooling_type": "min"}, "pooling_type must be"),
        (ops.pool3d, {"data_format": "NCHW"}, "data_format must be"),
        (ops.lp_pool2d, {"x": (1, 1, 2, 2), "kernel_size": [2, 2]}, "norm_type must be"),
        (ops.lp_pool2d, {"x": (1, 1, 2, 2), "kernel_size": [2, 2], "pooling_type": "max"}, "'lp'"),
        (ops.maxout, {"x": (1, 4, 2, 2), "groups": 3}, "groups must be positive and divide"),
    ],
)
def test_refusals(op, changes, message):
    valid = PLAIN | {"x": (1, 1, 3, 3, 3)} if op is ops.pool3d else {}
    refusal(op, valid, changes, ValueError, message)

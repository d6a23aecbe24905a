"""Convolution and max pooling on shapes drawn around the edges of their vectors, tiles and bands.

The numbers are small integers, so every order of addition gives the same result exactly.
"""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from gradients import evaluate
from ops.tenths import TENTH, assert_tenths
from opwright import ops
from opwright.testing import check_op
from samples import spread

LAYOUTS = {"NCHW": (0, 1, 2, 3), "NHWC": (0, 2, 3, 1)}
SEEDS = range(40)


@pytest.fixture(autouse=True)
def three_threads():
    before = opwright.get_num_threads()
    opwright.set_num_threads(3)
    yield
    opwright.set_num_threads(before)


def integers(rng, shape, specials=()):
    array = rng.integers(-3, 4, shape).astype("float64")
    for value in specials:
        array.flat[rng.integers(array.size)] = value
    return array


def draw_windows(rng, most_kernel=4):
    kernel = [3, 3] if rng.random() < 0.3 else rng.integers(1, most_kernel + 1, 2).tolist()
    strides, dilations = rng.choice([1, 1, 1, 2, 2, 3], (2, 2)).tolist()
    return kernel, strides, dilations


def links(size, kernel, stride, dilation, before, after):
    """The number of windows, and for each tap those that it reads for, and where."""
    count = (size + before + after - (kernel - 1) * dilation - 1) // stride + 1
    places = [np.arange(count) * stride + tap * dilation - before for tap in range(kernel)]
    return count, [(np.flatnonzero((at >= 0) & (at < size)), at) for at in places]


@np.errstate(invalid="ignore")
def convolve(rng, images, filters, strides, sides, dilations, groups, specials):
    """An incoming gradient and the three results, tap by tap. No tap reads the padding."""
    (height, rows), (width, columns) = (
        links(images.shape[2 + i], filters.shape[2 + i], strides[i], dilations[i], *sides[i])
        for i in (0, 1)
    )
    seed = integers(rng, (len(images), len(filters), height, width), specials)
    x, g = (each.reshape(len(each), groups, -1, *each.shape[2:]) for each in (images, seed))
    w = filters.reshape(groups, -1, *filters.shape[1:])
    out, dx, dw = np.zeros_like(g), np.zeros_like(x), np.zeros_like(w)
    for (i, (ys, down)), (j, (xs, across)) in itertools.product(
        enumerate(rows), enumerate(columns)
    ):
        windows, pixels = (..., ys[:, None], xs), (..., down[ys, None], across[xs])
        out[windows] += np.einsum("ngcyx,gkc->ngkyx", x[pixels], w[..., i, j])
        dx[pixels] += np.einsum("ngkyx,gkc->ngcyx", g[windows], w[..., i, j])
        dw[..., i, j] = np.einsum("ngkyx,ngcyx->gkc", g[windows], x[pixels])
    return seed, out.reshape(seed.shape), dx.reshape(images.shape), dw.reshape(filters.shape)


def check_convolution(
    rng, batch, size, inputs, outputs, groups, dtypes, specials=(), most_kernel=4
):
    kernel, strides, dilations = draw_windows(rng, most_kernel)
    sides = rng.integers(0, 4, (2, 2))
    size = np.maximum(size, (np.array(kernel) - 1) * dilations + 1 - sides.sum(1))
    images = integers(rng, (batch, inputs * groups, *size), specials)
    filters = integers(rng, (outputs * groups, inputs, *kernel))
    seed, out, dx, dw = convolve(rng, images, filters, strides, sides, dilations, groups, specials)
    for (layout, order), dtype in itertools.product(LAYOUTS.items(), dtypes):
        arrays = images.transpose(order), filters, seed.transpose(order)
        x, w, g = (opwright.tensor(each, dtype=dtype) for each in arrays)
        attributes = strides, sides.ravel().tolist(), "EXPLICIT", dilations, groups, layout
        found = ops.conv2d(x, w, *attributes), *ops.conv2d_grad(x, w, g, *attributes)
        assert_array_equal(found[0].numpy(), out.transpose(order))
        assert_array_equal(found[1].numpy(), dx.transpose(order))
        # A matrix of patches has zeros for the padding, which an infinite gradient turns to NaN.
        spoilt = ~np.isfinite(seed).all((0, 2, 3)) & (inputs > 1)
        assert_array_equal(found[2].numpy()[~spoilt], dw[~spoilt])


@pytest.mark.parametrize("seed", SEEDS)
def test_convolution_of_many_channels(seed):
    rng = np.random.default_rng(seed)
    inputs, outputs = rng.permutation(
        [rng.choice([16, 24, 31, 40, 48, 65]), rng.choice([16, 29, 64, 77, 100, 145, 259])]
    )
    size = rng.integers(1, 22 if inputs * outputs < 2000 else 8, 2)
    specials = [np.nan, np.inf, -np.inf] * (seed % 2)
    groups = rng.choice([1, 1, 2])
    check_convolution(rng, rng.integers(1, 5), size, inputs, outputs, groups, ["float32"], specials)


def test_a_filter_whose_gradient_is_summed_in_shares():
    check_convolution(np.random.default_rng(1), 5, [61, 47], 16, 16, 1, ["float32"])


@pytest.mark.parametrize("seed", SEEDS)
def test_depthwise_convolution(seed):
    rng = np.random.default_rng(seed)
    groups = rng.choice([3, 5, 8, 16, 19, 37])
    size = rng.integers(1, 60 if groups < 8 else 18, 2)
    specials = [np.nan, np.inf, -np.inf] * (seed % 2)
    check_convolution(
        rng, rng.integers(3, 5), size, 1, 1, groups, ["float32", "float64"], specials, 7
    )


def winners(images, rows, columns):
    """Where in its plane each window's first largest element is, or its last NaN."""
    width = images.shape[3]
    mask = np.empty((*images.shape[:2], len(rows), len(columns)), "int32")
    for (i, (top, bottom)), (j, (left, right)) in itertools.product(
        enumerate(rows), enumerate(columns)
    ):
        window = images[:, :, top:bottom, left:right].reshape(*images.shape[:2], -1)
        nans = np.isnan(window)
        last_nan = window.shape[2] - 1 - nans[..., ::-1].argmax(2)
        y, x = np.divmod(np.where(nans.any(2), last_nan, window.argmax(2)), right - left)
        mask[:, :, i, j] = (top + y) * width + left + x
    return mask


def draw_spans(rng, size, adaptive):
    """The kernel, the stride and the two paddings along an axis, and what each window covers."""
    if adaptive:
        count = int(rng.choice([1, 2, 7, 13]))
        return (
            count,
            1,
            0,
            0,
            [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)],
        )
    kernel = min(int(rng.choice([1, 2, 2, 3, 3, 5, 9])), size)
    stride, before, after = rng.integers([1, 0, 0], [5, kernel, kernel]).tolist()
    starts = range(-before, size + after - kernel + 1, stride)
    return kernel, stride, before, after, [(max(at, 0), min(at + kernel, size)) for at in starts]


@pytest.mark.parametrize("seed", SEEDS)
def test_max_pooling(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, [110, 40] if seed % 2 else [12, 12]).tolist()
    channels = rng.choice([1, 2, 3, 4, 7, 16, 21, 33, 64, 85])
    images = integers(rng, (rng.integers(1, 3), channels, *size))
    images[rng.random(images.shape) < rng.choice([0, 0.1])] = np.nan
    images[rng.random(images.shape) < rng.choice([0.05, 0.8])] = -np.inf
    adaptive = seed % 5 == 0
    down, across = (draw_spans(rng, each, adaptive) for each in size)
    mask = winners(images, down[4], across[4])
    index = *np.indices(mask.shape)[:2], *np.divmod(mask, size[1])
    incoming, expected = integers(rng, mask.shape, [np.inf]), np.zeros_like(images)
    np.add.at(expected, index, incoming)
    sizes = [down[0], across[0]], [down[1], across[1]], [*down[2:4], *across[2:4]]
    for dtype in ("float32", "float64"):
        x = opwright.tensor(images, dtype=dtype)
        out, found = ops.max_pool2d_with_index(x, *sizes, adaptive=adaptive)
        assert_array_equal(out.numpy(), images[index])
        assert_array_equal(found.numpy(), mask)
        for layout, order in LAYOUTS.items():
            x, g = (
                opwright.tensor(each.transpose(order), dtype=dtype) for each in (images, incoming)
            )
            attributes = *sizes, False, True, layout, "max", False, adaptive, "EXPLICIT"
            out = ops.pool2d(x, *attributes)
            assert_array_equal(out.numpy(), images[index].transpose(order))
            found = ops.pool2d_grad(x, out, g, *attributes)
            assert_array_equal(found.numpy(), expected.transpose(order))


def test_the_gradient_of_a_filter_of_many_channels_does_not_drift():
    images = ops.full([2, 16, 1, 300_000], 1)
    _, found = evaluate(lambda w: ops.conv2d(images, w), [np.ones((16, 16, 1, 2))], TENTH)
    assert_tenths(found, 2 * 299_999)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_threads_and_widths(layout):
    images = spread(2, 26, 3, 5).transpose(LAYOUTS[layout])
    for filters, groups in (((27, 26, 3, 2), 1), ((26, 1, 3, 2), 26)):
        attributes = [1, 2], [1, 1], "EXPLICIT", [1, 1], groups, layout
        check_op(ops.conv2d, images, spread(*filters, seed=1), *attributes, order=1)
    attributes = [2, 3], [1, 2], [0, 1], False, True, layout, "max", False, False, "EXPLICIT"
    check_op(ops.pool2d, images, *attributes, order=1)


@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_the_narrower_loops_agree(level):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not narrower and not widths"]
    result = subprocess.run(command, env=os.environ | {"OPWRIGHT_CPU": level}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()

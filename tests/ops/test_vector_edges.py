"""Loops that work in vectors, tiles and bands are right at sizes around each of their edges."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops, tensor

LENGTHS = [1, 7, 8, 15, 16, 31, 47, 48, 65, 255, 256, 511, 1025, 2049, 4100]


def normal(*shape, dtype="float32", seed=0):
    values = np.random.default_rng(seed).normal(size=shape)
    return (values * 1000 if "int" in dtype else values).astype(dtype)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = opwright.get_num_threads()
    opwright.set_num_threads(request.param)
    yield
    opwright.set_num_threads(before)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32"])
@pytest.mark.parametrize("shape", [(1, 3, 2), (2, 67, 259), (1, 515, 261), (3, 4, 64)])
def test_a_transposed_copy(shape, dtype, threads):
    a = normal(*shape, dtype=dtype)
    for view in (a, a[:, ::-1], a[:, ::2, 1:]):
        for order in ([0, 2, 1], [2, 1, 0], [2, 0, 1]):
            moved = ops.transpose(opwright.from_dlpack(view), order)
            assert_array_equal(moved.contiguous().numpy(), view.transpose(order))


@pytest.mark.parametrize("length", [*LENGTHS, 997])
@pytest.mark.parametrize("rows", [3, 131])
def test_a_repeated_row(rows, length, threads):
    a, b = normal(rows, length), normal(length, seed=1)
    assert_array_equal(ops.subtract(tensor(b), tensor(a)).numpy(), b - a)
    assert_array_equal(ops.less_than(tensor(a), tensor(b[None])).numpy(), a < b)
    chosen = ops.where(tensor(b > 0), tensor(a), tensor(b))
    assert_array_equal(chosen.numpy(), np.where(b > 0, a, b))
    x = tensor(a)
    x += x[1]
    assert_array_equal(x.numpy(), a + a[1])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("shape", [(1, 1003, 701), (3, 487, 600), (1, 250, 4099), (2, 70_001, 3)])
def test_sums_in_bands(shape, dtype, threads):
    a = normal(*shape, dtype=dtype)
    for axis in (1, 2):
        found = ops.sum(tensor(a), [axis]).numpy()
        assert_allclose(found, a.sum(axis, "float64"), atol=2e-4 if dtype == "float32" else 1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("length", [*LENGTHS, 2 * 65536, 3 * 65536 + 5])
def test_a_row_has_the_same_sum_alone_and_among_others(length, dtype, threads):
    a = normal(5, length, dtype=dtype)
    found = ops.sum(tensor(a), [1]).numpy()
    assert_allclose(found, a.sum(1, "float64"), atol=2e-4 if dtype == "float32" else 1e-9)
    assert_array_equal(found, [ops.sum(tensor(row)).item() for row in a])


@pytest.mark.parametrize("length", LENGTHS)
def test_softmax_rows(length, threads):
    a, g = normal(37, length) * 5, normal(37, length, seed=1)
    a[0, -1] = 200
    y = np.exp(a.astype("float64") - a.max(1, keepdims=True))
    y /= y.sum(1, keepdims=True)
    out = ops.softmax(tensor(a), -1)
    assert_allclose(out.numpy(), y, rtol=1e-5, atol=1e-37)
    expected = y * (g - (g * y).sum(1, keepdims=True))
    assert_allclose(ops.softmax_grad(out, tensor(g), -1).numpy(), expected, atol=2e-6)
    a[1, -1] = np.nan
    assert_array_equal(np.isnan(ops.softmax(tensor(a), -1).numpy()).all(1), np.arange(37) == 1)


@pytest.mark.parametrize("length", LENGTHS[1:])
def test_layer_norm_rows(length, threads):
    arrays = normal(37, length) + 3, normal(length, seed=1), normal(length, seed=2)
    a, w, b = (each.astype("float64") for each in arrays)
    g = normal(37, length, seed=3)
    factor = (a.var(1, keepdims=True) + 1e-5) ** -0.5
    unit, h = (a - a.mean(1, keepdims=True)) * factor, g * w
    dx = factor * (h - h.mean(1, keepdims=True) - unit * (h * unit).mean(1, keepdims=True))
    inputs = [tensor(each, requires_grad=True) for each in arrays]
    out = ops.layer_norm(*inputs)
    found = [out.detach(), *opwright.grad([out], inputs, [tensor(g)])]
    for ours, exact in zip(found, [unit * w + b, dx, (g * unit).sum(0), g.sum(0)], strict=True):
        assert_allclose(ours.numpy(), exact, atol=2e-5)


@pytest.mark.parametrize("channels", [1, 5, 16, 37])
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_max_pooling_picks_the_first_tie_and_the_last_nan(channels, data_format, threads):
    a = normal(3, channels, 30, 22).round()
    a[a < -1] = np.nan
    a[:, :, :2] = -np.inf
    windows = a.reshape(3, channels, 15, 2, 11, 2).swapaxes(3, 4).reshape(-1, 4)
    nans = np.isnan(windows)
    picks = np.where(nans.any(1), 3 - nans[:, ::-1].argmax(1), windows.argmax(1))
    g = normal(3, channels, 15, 11, seed=1)
    spread = np.eye(4)[picks] * g.reshape(-1, 1)
    expected = spread.reshape(*g.shape, 2, 2).swapaxes(3, 4).reshape(a.shape)
    order = (0, 2, 3, 1) if data_format == "NHWC" else (0, 1, 2, 3)
    x = tensor(a.transpose(order), requires_grad=True)
    sizes = [2, 2], [2, 2], [0, 0]
    out = ops.pool2d(x, *sizes, False, True, data_format, "max", False, False, "EXPLICIT")
    (found,) = opwright.grad([out], [x], [tensor(g.transpose(order))])
    assert_array_equal(found.numpy(), expected.transpose(order))


@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_the_narrower_loops_agree(level):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not narrower"]
    result = subprocess.run(command, env=os.environ | {"OPWRIGHT_CPU": level}, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()

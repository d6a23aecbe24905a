"""layer_norm and batch_norm against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import both_paths, evaluate
from opwright import ops, tensor

TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-12}


def draw(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [tensor(rng.normal(1, 2, shape), dtype, requires_grad=True) for shape in shapes]


def wide(x):
    return x.numpy().astype("float64")


def statistics_dtype(dtype):
    return "float64" if dtype == "float64" else "float32"


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    expected = expected.reshape(found.shape)
    assert np.abs(found.numpy() - expected).max() <= TOLERANCES[dtype] * np.abs(expected).max()


def reference(x, scale, bias, g, over, shared):
    """The output and the gradients, with statistics `over` some axes and parameters `shared`."""
    inverse = 1 / np.sqrt(x.var(over, keepdims=True) + 1e-5)
    unit = (x - x.mean(over, keepdims=True)) * inverse
    h = g * scale
    dx = inverse * (h - h.mean(over, keepdims=True) - unit * (h * unit).mean(over, keepdims=True))
    return unit * scale + bias, dx, (g * unit).sum(shared), g.sum(shared)


def batch_norm(x, mean, variance, scale=None, bias=None, is_test=False, data_format="NCHW"):
    return ops.batch_norm(
        x, mean, variance, scale, bias, is_test, 0.9, 1e-5, data_format, False, False
    )


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(3, 7), (261, 64), (17, 2061)])
def test_layer_norm(shape, dtype, create_graph):
    x, g = draw(dtype, shape, shape)
    scale, bias = draw(statistics_dtype(dtype), shape[1], shape[1])
    out, mean, variance = ops.layer_norm_intermediate(x, scale, bias)
    found = [out, *opwright.grad(out, [x, scale, bias], g, create_graph=create_graph)]
    expected = reference(*map(wide, (x, scale, bias, g)), 1, 0)
    for ours, theirs, like in zip(found, expected, (x, x, scale, bias), strict=True):
        assert_close(ours, theirs, like.dtype.name)
    assert_close(mean, wide(x).mean(1), statistics_dtype(dtype))
    assert_close(variance, wide(x).var(1), statistics_dtype(dtype))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("shape", "data_format"),
    [
        ((5, 3, 37, 41), "NCHW"),
        ((3, 5, 7, 35), "NHWC"),
        ((99, 21), "NC"),
        ((2, 3, 2, 2, 3), "NCDHW"),
    ],
)
def test_batch_norm(shape, data_format, dtype, create_graph):
    axis = 1 if data_format.startswith("NC") else len(shape) - 1
    over = tuple(each for each in range(len(shape)) if each != axis)
    kept = statistics_dtype(dtype)
    x, g = draw(dtype, shape, shape)
    scale, bias = draw(kept, shape[axis], shape[axis])
    mean, variance = ops.full_like(scale, 1), ops.full_like(scale, 2)
    out, mean_out, _, saved_mean, saved_variance, reserve = batch_norm(
        x, mean, variance, scale, bias, data_format=data_format
    )
    found = [out, *opwright.grad(out, [x, scale, bias], g, create_graph=create_graph)]
    parameters = (np.expand_dims(wide(each), over) for each in (scale, bias))
    expected = reference(wide(x), *parameters, wide(g), over, over)
    for ours, theirs, like in zip(found, expected, (x, x, scale, bias), strict=True):
        assert_close(ours, theirs, like.dtype.name)
    assert_close(mean, 0.9 + 0.1 * wide(x).mean(over), kept)
    assert_close(variance, 1.8 + 0.1 * wide(x).var(over), kept)
    assert_close(saved_mean, wide(x).mean(over), kept)
    assert_close(saved_variance, (wide(x).var(over) + 1e-5) ** -0.5, kept)
    assert np.shares_memory(mean_out.numpy(), mean.numpy())
    assert (mean_out.requires_grad, reserve) == (False, None)


def test_a_large_offset_costs_no_digits_of_the_variance():
    x = tensor(np.random.default_rng(0).normal(1e4, 1, (2, 50_001)), "float32")
    assert_close(ops.layer_norm_intermediate(x)[2], wide(x).var(1), "float32")
    saved = batch_norm(x.T, ops.full([2], 0), ops.full([2], 1))[4]
    assert_close(saved, (wide(x).var(1) + 1e-5) ** -0.5, "float32")


def test_results_do_not_depend_on_threads():
    x, g, scale = draw("float32", (1001, 131), (1001, 131), 131)

    def run(threads):
        opwright.set_num_threads(threads)
        running = ops.full([131], 0), ops.full([131], 1)
        outs = ops.layer_norm(x, scale), batch_norm(x, *running, scale)[0]
        return [each.numpy() for out in outs for each in (out, *opwright.grad(out, [x, scale], g))]

    before = opwright.get_num_threads()
    try:
        for one, several in zip(run(1), run(3), strict=True):
            np.testing.assert_array_equal(one, several)
    finally:
        opwright.set_num_threads(before)


def test_running_statistics_may_be_strided_and_of_another_dtype():
    memory = np.zeros(4, "float16")
    variance = ops.full([2], 0, "float64")
    batch_norm(tensor([[0.0, 10], [20, 30]]), opwright.from_dlpack(memory[::-2]), variance)
    assert memory.tolist() == [0, 2, 0, 1]
    assert variance.tolist() == pytest.approx([10, 10])


def test_inference_and_an_empty_batch_leave_the_statistics_alone():
    mean, variance = tensor([1.0]), tensor([4.0])
    out = batch_norm(tensor([[3.0], [7.0]]), mean, variance, is_test=True)[0]
    assert out.numpy().ravel() == pytest.approx([1, 3], rel=1e-5)
    batch_norm(ops.full([0, 1], 0), mean, variance)
    assert (mean.item(), variance.item()) == (1, 4)


@pytest.mark.parametrize("is_test", [False, True])
def test_a_later_call_does_not_spoil_an_earlier_gradient(is_test):
    x, g, other = draw("float64", *[(5, 2)] * 3)
    mean, variance = ops.full([2], 0, "float64"), ops.full([2], 1, "float64")
    out = batch_norm(x, mean, variance, is_test=is_test)[0]
    (expected,) = opwright.grad(out, x, g, retain_graph=True)
    batch_norm(other, mean, variance)
    assert opwright.grad(out, x, g)[0].tolist() == expected.tolist()


def test_an_update_of_the_statistics_is_seen_by_other_ops_that_saved_them():
    (x,) = draw("float32", (5, 2))
    mean = ops.full([2], 1)
    product = x * mean
    batch_norm(x, mean, ops.full([2], 1))
    with pytest.raises(RuntimeError, match="modified in place"):
        product.sum().backward()


def test_bad_arguments():
    x, c, wrong = ops.full([3, 2], 1), ops.full([2], 1), ops.full([3], 1)
    frozen = 0.9, 1e-5, "NCHW", True, False, False
    for error, message, op, *args in [
        (ValueError, "scale must have shape", ops.layer_norm, x, wrong),
        (ValueError, "epsilon", ops.layer_norm, x, c, c, -1),
        (IndexError, "begin_norm_axis", ops.layer_norm, x, c, c, 1e-5, 2),
        (ValueError, "mean must have shape", ops.layer_norm_grad, x, c, c, c, wrong, x),
        (ValueError, "variance must have shape", batch_norm, x, c, wrong),
        (ValueError, "two axes", batch_norm, c, c, c),
        (ValueError, "data_format", batch_norm, x, c, c, c, c, False, "CN"),
        (RuntimeError, "requires a gradient", batch_norm, x, *draw("float32", 2, 2)),
        (TypeError, "mean_out", ops.batch_norm_grad, x, c, c, None, c, c, c, None, x, *frozen),
        (ValueError, "out_grad", ops.batch_norm_grad, x, c, c, c, c, c, c, None, c, *frozen),
    ]:
        with pytest.raises(error, match=message):
            op(*args)


def as_one_channel(op, data_format):
    def normalize(x, scale, epsilon):
        running = [ops.full([1], 1, x.dtype) for _ in range(2)]
        shape = (2, 1, 2) if data_format == "NCL" else (2, 2, 1)
        attributes = (False, 0.9, epsilon, data_format, False, False)
        return op(x.reshape(*shape), *running, scale, None, *attributes)[0].reshape(4)

    return normalize


def layer_norm(x, scale, epsilon):
    return ops.layer_norm(x, ops.expand(scale, [4]), None, epsilon, 0)


def fused_layer_norm(x, scale, epsilon):
    zeros, scales = ops.full_like(x, 0), ops.expand(scale, [4])
    return ops.fused_bias_dropout_residual_layer_norm(
        x, zeros, ln_scale=scales, dropout_rate=0, ln_epsilon=epsilon
    )


NORMS = {
    "layer_norm": layer_norm,
    "fused": fused_layer_norm,
    "batch_norm": as_one_channel(ops.batch_norm, "NCL"),
    "channels last": as_one_channel(ops.batch_norm, "NLC"),
    "sync_batch_norm": as_one_channel(ops.sync_batch_norm_, "NCL"),
}


@both_paths
@pytest.mark.parametrize(
    ("dtype", "shift", "unit", "epsilon"),
    [
        ("float32", 1e7, 1, 1e-5),
        ("float32", 0, 2.0**70, 1e-5),
        ("float32", 2.0**127, 2.0**120, 1e-5),
        ("float32", 0, 2.0**-90, 0),
        ("float64", 2.0**52, 1, 1e-5),
        ("float64", 0, 2.0**600, 0),
    ],
)
@pytest.mark.parametrize("name", NORMS)
def test_normalization_at_any_shift_and_scale(name, dtype, shift, unit, epsilon, path):
    x, g = np.array([0.0, 1, 1, 3]), np.array([1, 2, -1, 0.5])
    inverse = 1 / math.sqrt(x.var() + epsilon / unit / unit)
    normalized = (x - x.mean()) * inverse
    slope = 2 * inverse / unit * (g - g.mean() - normalized * (g * normalized).mean())
    found = evaluate(
        lambda *both: NORMS[name](*both, epsilon),
        [shift + unit * x, [2]],
        g,
        dtype=dtype,
        path=path,
    )
    for ours, exact in zip(found, [2 * normalized, slope, g @ normalized], strict=True):
        assert_allclose(ours, exact, rtol=2e-5)

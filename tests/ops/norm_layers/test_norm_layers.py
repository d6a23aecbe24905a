"""group_norm, instance_norm, rms_norm and affine_channel, against NumPy."""

import numpy as np
import pytest

from gradients import both_paths, evaluate
from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ops, tensor

PLAIN = (0, 0, 0, 0)


def grouped(a, groups, epsilon=1e-5):
    rows = a.reshape(len(a), groups, -1)
    mean, variance = rows.mean(2, keepdims=True), rows.var(2, keepdims=True)
    y = (rows - mean) / np.sqrt(variance + epsilon)
    return y.reshape(a.shape), mean[..., 0], variance[..., 0]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(3, 6), (2, 6, 137), (2, 6, 3, 2, 5)])
def test_group_norm(shape, dtype):
    (x, scale, bias), (a, w, b) = draw(dtype, shape, (6,), (6,))
    y, *statistics = grouped(a, 2)
    last = np.moveaxis(y, 1, -1) * w + b
    moved = ops.transpose(x, [0, *range(2, x.ndim), 1])
    for given, data_format, expected in [
        (x, "NCHW", np.moveaxis(last, -1, 1)),
        (moved, "NHWC", last),
    ]:
        found = ops.group_norm_intermediate(given, scale, bias, 1e-5, 2, data_format)
        assert_close(found[:1], [expected], dtype)
        assert_close(found[1:], statistics, "float64" if dtype == "float64" else "float32")


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_instance_norm_and_affine_channel(dtype):
    (x, scale, bias), (a, w, b) = draw(dtype, (2, 3, 37), (3,), (3,))
    y, mean, variance = grouped(a, 3)
    found = ops.instance_norm_intermediate(x, None, bias)
    assert_close(found[:1], [y + b[:, None]], dtype)
    statistics = [mean.ravel(), (variance.ravel() + 1e-5) ** -0.5]
    assert_close(found[1:], statistics, "float64" if dtype == "float64" else "float32")
    assert_close([ops.affine_channel(x, scale, bias, "NCHW")], [a * w[:, None] + b[:, None]], dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_rms_norm(dtype):
    tensors, (x, bias, residual, w, b) = draw(
        dtype, (2, 3, 37), (111,), (2, 3, 37), (3, 37), (3, 37)
    )
    total = x + residual + bias.reshape(3, 37)
    out = total / np.sqrt((total**2).mean((1, 2), keepdims=True) + 0.5) * w + b
    assert_close(ops.rms_norm(*tensors, 0.5, 1, *PLAIN), [out, total], dtype)
    assert ops.rms_norm(*tensors[:2], None, *tensors[3:], 0.5, -2, *PLAIN)[1] is None


@pytest.mark.parametrize(("rounding", "expected"), [(0, [0, 2, -2, 8, -5]), (1, [1, 2, -3, 8, -5])])
def test_rms_norm_quantises(rounding, expected):
    weight = tensor([0.5, 1.5, -2.5, 1000, -1000])
    out, _ = ops.rms_norm(ops.ones([5]), None, None, weight, None, 0, 0, 0.125, rounding, 8, -5)
    assert (out.dtype, out.numpy().tolist()) == ("int8", expected)


LAYERS = {
    "first": lambda x, w: ops.group_norm(x, w, None, 0, 1),
    "last": lambda x, w: ops.group_norm(x, w, None, 0, 1, "NHWC"),
    "instance": lambda x, w: ops.instance_norm(x, w, None, 0),
    "rms": lambda x, w: ops.rms_norm(x, None, None, w, None, 0, 2, *PLAIN)[0],
}


@both_paths
@pytest.mark.parametrize("unit", [1e25, 1e-25])
@pytest.mark.parametrize("name", LAYERS)
def test_the_scale_of_x_does_not_matter(name, unit, path):
    _, (x, w, seed) = draw("float32", (2, 3, 3), (3,), (2, 3, 3))
    expected = evaluate(LAYERS[name], [x, w], seed, dtype="float64")
    found = evaluate(LAYERS[name], [x * unit, w], seed, path=path)
    found[1] *= unit
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"),
    [*((name, (0, 3, 3)) for name in LAYERS), ("first", (2, 3, 0)), ("last", (2, 0, 3))],
)
def test_nothing_gives_the_scale_no_gradient(name, shape):
    out, _, scale_grad = evaluate(LAYERS[name], [np.ones(shape), np.ones(3)])
    assert (out.shape, scale_grad.tolist()) == (shape, [0, 0, 0])


X, ROW = ops.ones([2, 4, 3]), ops.ones([3])


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("group_norm", (X, None, None), "-1 groups cannot share 4"),
        ("group_norm", (X, None, None, 1e-5, 3), "3 groups cannot share 4"),
        ("group_norm", (X, ROW, None, 1e-5, 2), "scale must have shape"),
        ("group_norm", (X, None, None, 1e-5, 2, "CHW"), "data_format"),
        ("instance_norm", (ROW, None, None), "channels on axis 1"),
        ("instance_norm", (X, None, None, -1), "epsilon"),
        ("rms_norm", (X, None, None, ROW, None, 0, 1, *PLAIN), "norm_weight must have"),
        ("rms_norm", (X, None, ROW, ROW, None, 0, 2, *PLAIN), "residual must have"),
        ("rms_norm", (X, None, None, ROW, None, 0, 2, 1, 0, 448, -448), "fit int8"),
        ("rms_norm", (X, None, None, ROW, None, 0, 2, 1, 2, 127, -127), "quant_round_type"),
        ("affine_channel", (X, ROW, ROW, "NCHW"), "scale must have shape"),
        ("affine_channel", (X, ROW, ROW, "last"), "data_layout"),
    ],
)
def test_errors(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*args)


@pytest.mark.parametrize("level", [2.64, 254.3, 1000.1, 1234567.9])
@pytest.mark.parametrize("shape", [(1, 3, 224, 224), (2, 6, 21, 1), (2, 6, 28, 28)])
def test_a_flat_image_gives_zeros(shape, level):
    x = ops.full(shape, level)
    last = ops.transpose(x, [0, 2, 3, 1])
    for y in (
        ops.instance_norm(x),
        ops.group_norm(x, groups=1),
        ops.group_norm(last, groups=shape[1] // 3, data_format="NHWC"),
    ):
        assert not y.numpy().any()

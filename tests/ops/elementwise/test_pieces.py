"""The rectifiers and piecewise ops: their kinks and NaNs against torch, and their errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops, tensor
from samples import spread

POINTS = np.array([0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 3.0, -3.0, 120.0, -120.0, np.nan])
# Each has its number of tensors, our attributes, and torch's spelling.
CALLS = {
    "celu": (1, (1.5,), lambda f, x: f.celu(x, 1.5)),
    "selu": (1, (), lambda f, x: f.selu(x)),
    "hardshrink": (1, (), lambda f, x: f.hardshrink(x)),
    "softshrink": (1, (), lambda f, x: f.softshrink(x)),
    "hardsigmoid": (1, (0.5, 0.5), lambda f, x: f.hardsigmoid(3 * x)),
    "hardtanh": (1, (-1, 3), lambda f, x: f.hardtanh(x, -1, 3)),
    "thresholded_relu": (1, (0.5, 7), lambda f, x: f.threshold(x, 0.5, 7)),
    "rrelu": (1, (0.1, 0.3, True), lambda f, x: f.rrelu(x, 0.1, 0.3)),
    "angle": (1, (), lambda f, x: x.angle()),
    "fmax": (2, (), lambda f, x, y: x.fmax(y)),
    "fmin": (2, (), lambda f, x, y: x.fmin(y)),
    "copysign": (2, (), lambda f, x, y: x.copysign(y)),
    "lerp": (3, (), lambda f, x, y, weight: x.lerp(y, weight)),
}


@pytest.mark.parametrize("name", CALLS)
def test_kinks_and_nans_follow_torch(name):
    torch = pytest.importorskip("torch")
    count, attributes, reference = CALLS[name]
    arrays = np.meshgrid(*[POINTS] * count)
    ours = [tensor(each, requires_grad=True) for each in arrays]
    peers = [torch.tensor(each, requires_grad=True) for each in arrays]
    found, expected = getattr(ops, name)(*ours, *attributes), reference(torch.nn.functional, *peers)
    assert_allclose(found.detach(), expected.detach(), rtol=1e-12)
    # At a NaN, torch's vector and scalar loops give different slopes.
    counts = ~expected.isnan().numpy()
    pairs = opwright.grad(found.sum(), ours), torch.autograd.grad(expected.sum(), peers)
    for a, b in zip(*pairs, strict=True):
        assert_allclose(a.numpy()[counts], b.numpy()[counts], rtol=1e-7, atol=1e-15)


def test_heaviside_takes_y_at_zero():
    x, y = tensor([-1, 0, -0.0, 2, np.nan]), tensor(7.0, requires_grad=True)
    out = ops.heaviside(x, y)
    assert (out.tolist(), opwright.grad(out.sum(), y)[0].item()) == ([0, 7, 7, 1, 0], 2)


def test_lerp_is_exact_at_its_ends_and_does_not_overflow():
    x, y = tensor([0.1, -3e38]), tensor([1e10, 3e38])
    found = ops.lerp(x, y, tensor([[0], [1], [0.5]]))
    assert found.tolist() == [x.tolist(), y.tolist(), [5e9, 0]]


def test_prelu_with_the_channels_last():
    x, alpha = spread(2, 2, 3), spread(3)
    found = ops.prelu(tensor(x), tensor(alpha), "NHWC", "channel")
    assert_array_equal(found, np.where(x > 0, x, x * alpha))
    assert ops.prelu(tensor(-2.0), tensor([0.25])).tolist() == -0.5


def test_rrelu_draws_a_slope_for_each_element():
    x = tensor(np.tile([-1.0, 2.0], (2000, 1)), requires_grad=True)
    out, noise = ops.rrelu_intermediate(x, 0.1, 0.3)
    slopes, ones = noise.numpy().T
    assert_allclose(np.quantile(slopes, [0, 0.25, 0.5, 1]), [0.1, 0.15, 0.2, 0.3], atol=0.015)
    assert (ones == 1).all()
    assert_array_equal(out.detach(), x.detach() * noise)
    assert_array_equal(opwright.grad(out.sum(), x)[0], noise)
    assert not ops.equal_all(ops.rrelu(x, 0.1, 0.3), out)


M = tensor(spread(2, 3))


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("celu", (0,), "alpha cannot be 0"),
        ("selu", (-1,), "scale must be positive"),
        ("selu", (1, -1), "alpha must be 0 or more"),
        ("softshrink", (-1,), "threshold must be 0 or more"),
        ("hardtanh_", (1, 0), "t_min must be at most t_max"),
        ("rrelu", (0.5, 0.1), "lower must be at most upper"),
        ("increment", (), r"x must have one element, but has shape \[2, 3\]"),
        ("prelu", (M,), "in the mode all, alpha must have a size of 1"),
        ("prelu", (M, "NCHW", "channel"), "in the mode channel, alpha must have a size of 3"),
        ("prelu", (M, "NCHW", "element"), r"in the mode element, alpha must have shape \[1, 3\]"),
        ("prelu", (M, "NCHW", "rows"), "mode must be all, channel or element"),
        ("prelu", (M, "CHW"), "data_format must be NCHW or NHWC"),
    ],
)
def test_mistakes(name, args, message):
    with pytest.raises(ValueError, match=f"^{name}: {message}"):
        getattr(ops, name)(M, *args)

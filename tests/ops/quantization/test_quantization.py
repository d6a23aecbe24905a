"""Fake quantization, against NumPy."""

import numpy as np
import pytest

from opwright import ops, tensor
from samples import spread

WHOLE = ops.fake_quantize_dequantize_abs_max
BY_CHANNEL = ops.fake_channel_wise_quantize_dequantize_abs_max


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_channel_has_its_scale(axis):
    x = spread(2, 3, 4)
    scale = np.abs(x).max(tuple({0, 1, 2} - {axis % 3}), keepdims=True)
    out, out_scale = BY_CHANNEL(tensor(x), 5, 0, axis)
    np.testing.assert_allclose(out.numpy(), np.round(x / scale * 15) * scale / 15)
    np.testing.assert_array_equal(out_scale.numpy(), scale.ravel(), strict=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_ties(dtype):
    x = tensor([0.5, 1.5, 2.5, -2.5, 0.498, -7], dtype)
    assert WHOLE(x, 4, 0)[0].tolist() == [0, 2, 2, -2, 0, -7]
    assert WHOLE(x, 4, 1)[0].tolist() == [1, 2, 3, -3, 0, -7]


@pytest.mark.parametrize("values", [[], [0, 0], 3, [3e38, -3e38], [1e-36]])
def test_what_needs_no_rounding_stays(values):
    x = np.array(values, "float32")
    out, scale = WHOLE(tensor(x))
    np.testing.assert_allclose(out.numpy(), x, rtol=1e-6, strict=True)
    assert scale.tolist() == [np.abs(x).max(initial=0)]


@pytest.mark.parametrize("op", [WHOLE, BY_CHANNEL])
def test_the_gradient_goes_straight_through(op):
    x, seed = tensor(spread(2, 3), requires_grad=True), spread(2, 3, seed=1)
    op(x, 2)[0].backward(tensor(seed))
    np.testing.assert_array_equal(x.grad.numpy(), seed)


@pytest.mark.parametrize("op", [WHOLE, BY_CHANNEL])
def test_refusals(op):
    with pytest.raises(ValueError, match="bit_length must be in"):
        op(tensor([1.0]), 1)
    with pytest.raises(ValueError, match="round_type must be 0 or 1"):
        op(tensor([1.0]), 8, 2)
    with pytest.raises(TypeError, match="must be floating"):
        op(tensor([1]))

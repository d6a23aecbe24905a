"""max_pool2d_v2 against torch, and the click-through ops against NumPy."""

import numpy as np
import pytest

import opwright
from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops, tensor
from samples import convert, spread


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("whole", "adaptive", "pool"),
    [
        (False, False, torch.nn.MaxPool2d((3, 2), (2, 1), (1, 0))),
        (False, True, torch.nn.AdaptiveMaxPool2d((3, 2))),
        (True, False, torch.nn.AdaptiveMaxPool2d(1)),
    ],
)
def test_max_pool2d_v2(data_format, whole, adaptive, pool):
    channels = data_format.index("C")
    assert_as_torch(
        lambda x: ops.max_pool2d_v2(x, [3, 2], [2, 1], [1, 0], data_format, whole, adaptive),
        lambda x: pool(x.movedim(channels, 1)).movedim(1, channels),
        [spread(2, 5, 6, 4)],
    )


@pytest.mark.parametrize("use_cvm", [True, False])
def test_the_gradient_of_cvm_carries_the_counts(use_cvm):
    x = tensor([[1.0, 2.0, 3.0]], requires_grad=True)
    loss = 5 * ops.cvm(x, tensor([[7.0, 8.0]]), use_cvm).sum()
    assert opwright.grad([loss], [x])[0].tolist() == [[7, 8, 5]]


@pytest.mark.parametrize("use_cvm", [True, False])
def test_fused_seqpool_cvm(use_cvm):
    arrays, counts = [spread(2, 3, 5, low=0), spread(2, 4, low=0)], spread(2, 3)
    xs = [tensor(each, requires_grad=True) for each in arrays]
    outs = ops.fused_seqpool_cvm(xs, tensor(counts), "SUM", 0.5, use_cvm, 3)
    gradients = opwright.grad(outs, xs, [ops.full_like(each, 7) for each in outs])
    for x, out, gradient in zip(arrays, outs, gradients, strict=True):
        pooled = x.reshape(2, -1, x.shape[-1]).sum(1) + 0.5
        pooled[:, :2] = np.diff(np.log1p(pooled[:, :2]), prepend=0)
        np.testing.assert_allclose(out.detach().numpy(), pooled if use_cvm else pooled[:, 3:])
        rows = gradient.numpy().reshape(2, -1, x.shape[-1])
        assert gradient.shape == x.shape
        assert (rows[..., :3] == counts[:, None]).all()
        assert (rows[..., 3:] == 7).all()


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        (
            "max_pool2d_v2",
            (spread(1, 1, 2, 2), [1, 1], [1, 1], [0, 0], "CHW"),
            ValueError,
            "data_format",
        ),
        ("cvm", (spread(2, 1), spread(2, 2)), ValueError, "2 or more columns"),
        ("cvm", (spread(2, 3), spread(3, 2)), ValueError, "cvm must have shape"),
        ("fused_seqpool_cvm", ([spread(2, 3)], spread(2, 2), "MAX"), NotImplementedError, "SUM"),
        ("fused_seqpool_cvm", ([spread(3, 3)], spread(2, 2)), ValueError, "2 sequences"),
    ],
)
def test_errors(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*convert(args))

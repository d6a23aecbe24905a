"""Comparing an op on images with torch, in both data formats."""

import numpy as np
import pytest

import opwright
from ops.against_numpy import TOLERANCES
from opwright import ops


def functional():
    return pytest.importorskip("torch").nn.functional


def draw(*shape, seed=0):
    """Values that every floating dtype holds exactly, with ties among them."""
    return np.random.default_rng([seed, *shape]).integers(-64, 64, shape) / 32


def with_channels_last(op):
    """Makes an op whose first argument and result have their channels last take them first."""

    def moved(x, *others):
        out = op(ops.transpose(x, [0, *range(2, x.ndim), 1]), *others)
        return ops.transpose(out, [0, out.ndim - 1, *range(1, out.ndim - 1)])

    return moved


def assert_like_torch(ours, theirs, *arrays, dtype="float64"):
    """The result and the gradients, against torch's in float64."""
    torch = pytest.importorskip("torch")
    leaves = [torch.tensor(each, requires_grad=True) for each in arrays]
    out = theirs(*leaves)
    seed = draw(*out.shape, seed=9)
    expected = [out.detach(), *torch.autograd.grad(out, leaves, torch.tensor(seed))]
    leaves = [opwright.tensor(each, dtype, requires_grad=True) for each in arrays]
    out = ours(*leaves)
    found = [out, *opwright.grad([out], leaves, [opwright.tensor(seed, dtype)])]
    for mine, other in zip(found, (each.numpy() for each in expected), strict=True):
        assert (mine.dtype, mine.shape) == (dtype, other.shape)
        margin = TOLERANCES[dtype] * np.abs(other[np.isfinite(other)]).max(initial=0)
        np.testing.assert_allclose(mine.numpy(), other, rtol=0, atol=margin)


def refusal(op, defaults, changes, error, message):
    """Asserts that op raises with these changes to its arguments. A tuple is a tensor's shape."""
    given = defaults | changes
    arguments = {k: ops.zeros(v) if isinstance(v, tuple) else v for k, v in given.items()}
    with pytest.raises(error, match=message):
        op(**arguments)

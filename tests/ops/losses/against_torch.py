"""Compares a function of ops with one of torch's, in values and in gradients."""

import numpy as np
import pytest

import opwright
from samples import spread

torch = pytest.importorskip("torch")


def _derivatives(function, arrays, constants, order, make, grad):
    leaves = [make(each, requires_grad=True) for each in arrays]
    level = [function(*leaves, *(make(each) for each in constants))]
    found = list(level)
    for k in range(order):
        level = [each for each in level if each is not None and each.requires_grad]
        seeds = [make(np.asarray(spread(*each.shape, seed=k), arrays[0].dtype)) for each in level]
        level = grad(level, leaves, seeds, create_graph=k + 1 < order, allow_unused=True)
        found += level
    return [0.0 if each is None else each.detach().numpy() for each in found]


def assert_as_torch(ours, theirs, arrays, constants=(), order=1, tolerance=1e-9):
    """Each function takes `arrays`, which get gradients, and then `constants`."""
    found = _derivatives(ours, arrays, constants, order, opwright.tensor, opwright.grad)
    expected = _derivatives(theirs, arrays, constants, order, torch.tensor, torch.autograd.grad)
    assert (found[0].shape, found[0].dtype) == (expected[0].shape, expected[0].dtype)
    for index, (got, want) in enumerate(zip(found, expected, strict=True)):
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=f"result {index}")

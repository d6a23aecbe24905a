"""What the tests of opwright.ir share."""

import numpy as np

import opwright
from opwright.ir._nesting import split
from samples import spread


def tensors(*shapes, requires_grad=False):
    return [
        opwright.tensor(spread(*shape, seed=seed), requires_grad=requires_grad)
        for seed, shape in enumerate(shapes)
    ]


def names(program):
    return [op.name for op in program.ops]


def assert_same(found, expected, tolerance=1e-9):
    (found_nest, found), (expected_nest, expected) = split(found), split(expected)
    assert found_nest == expected_nest
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=tolerance, atol=tolerance)

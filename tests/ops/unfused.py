"""Compares a fused op with the same work done by the plain ops."""

import numpy as np
import pytest

import opwright
from opwright import tensor

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-12}
UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"
BOTH = (False, True)
every_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def draw(dtype, *shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [tensor(rng.normal(size=shape), dtype) for shape in shapes]


def assert_close(found, expected, dtype):
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    limit = TOLERANCES[dtype] * np.abs(expected.numpy()).max()
    assert np.abs(found.numpy() - expected.numpy()).max() <= limit


def assert_agree(fused, unfused, dtype, *shapes):
    """Compares results and gradients. The unfused side runs in float64, on the same numbers."""
    sides = []
    for function, precision in ((fused, dtype), (unfused, "float64")):
        inputs = [tensor(x.numpy(), precision, requires_grad=True) for x in draw(dtype, *shapes)]
        opwright.seed(3)
        outputs = function(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        seeds = [x.astype(precision) for x in draw(dtype, *(x.shape for x in outputs), seed=1)]
        sides.append([*outputs, *opwright.grad(outputs, inputs, seeds)])
    for found, expected in zip(*sides, strict=True):
        assert_close(found, expected, dtype)

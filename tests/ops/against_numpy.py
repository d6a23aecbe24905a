"""Random tensors, and how close results in each dtype must be to float64."""

import numpy as np

from opwright import tensor

TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-12}


def draw(dtype, *shapes):
    """Tensors that need gradients, and their values in float64."""
    rng = np.random.default_rng(0)
    tensors = [tensor(rng.normal(size=shape), dtype, requires_grad=True) for shape in shapes]
    return tensors, [each.numpy().astype("float64") for each in tensors]


def assert_close(found, expected, dtype):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (dtype, theirs.shape)
        assert np.abs(ours.numpy() - theirs).max() <= TOLERANCES[dtype] * np.abs(theirs).max()

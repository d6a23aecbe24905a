"""Gradients by each of the ways that opwright has to compute them, as float64 arrays."""

import contextlib

import numpy as np
import pytest

import opwright

both_paths = pytest.mark.parametrize("path", ["kernel", "rule"])


def values(tensor):
    return tensor.detach().to_dense().numpy().astype("float64")


def evaluate(function, inputs, seed=None, *, dtype="float32", path="kernel"):
    """The result of `function`, then the gradient of each input. The default seed is ones."""
    leaves = [opwright.tensor(np.asarray(each, "float64"), dtype, True) for each in inputs]
    out = function(*leaves)
    seed = np.broadcast_to(np.asarray(1 if seed is None else seed, "float64"), out.shape)
    with opwright.composite_gradients() if path == "rule" else contextlib.nullcontext():
        found = opwright.grad(out, leaves, opwright.tensor(seed, out.dtype))
    return [values(each) for each in (out, *found)]

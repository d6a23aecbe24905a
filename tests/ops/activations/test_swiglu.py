"""swiglu, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import both_paths, evaluate
from ops.against_numpy import TOLERANCES, assert_close, draw
from opwright import ops, tensor


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_swiglu_in_both_forms(dtype):
    (x, y, g), (a, b, d) = draw(dtype, *[(3, 301, 37)] * 3)
    s = 1 / (1 + np.exp(-a))
    value, da, db = a * s * b, d * b * s * (1 + a * (1 - s)), d * a * s
    out = ops.swiglu(x, y)
    assert_close([out, *opwright.grad(out, [x, y], g)], [value, da, db], dtype)
    both = tensor(np.concatenate([a, b], -1), dtype, requires_grad=True)
    out = ops.swiglu(both)
    assert_close([out, *opwright.grad(out, both, g)], [value, np.concatenate([da, db], -1)], dtype)


def test_swiglu_does_not_overflow():
    x = tensor([-120.0, 0.0, 120.0], requires_grad=True)
    (first,) = opwright.grad(ops.swiglu(x, ops.full_like(x, 1)).sum(), x, create_graph=True)
    (second,) = opwright.grad(first.sum(), x)
    np.testing.assert_allclose(
        [first.numpy(), second.numpy()], [[0, 0.5, 1], [0, 0.5, 0]], 0, 1e-30
    )


def test_bad_arguments():
    m, v = ops.full([2, 3], 1), ops.full([3], 1)
    for error, message, op, *args in [
        (ValueError, "even size", ops.swiglu, m),
        (ValueError, "y must have shape", ops.swiglu, m, v),
    ]:
        with pytest.raises(error, match=message):
            op(*args)


@both_paths
def test_swiglu_with_a_closed_gate_and_large_factors(path):
    _, found, _ = evaluate(ops.swiglu, [[-50, -1e30], [1e20, 1e20]], 1e20, path=path)
    assert_allclose(found, [-49e40 * math.exp(-50), 0], rtol=1e-5)

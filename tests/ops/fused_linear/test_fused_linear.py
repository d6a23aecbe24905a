"""Kernels give a finite result where the true one is, though a step on the way may overflow."""

import math

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from gradients import both_paths, evaluate
from opwright import ops, sparse, tensor


@pytest.mark.parametrize(
    ("dtype", "huge"), [("float32", 3e38), ("bfloat16", 3e38), ("float64", 1e308)]
)
@pytest.mark.parametrize("axis", [0, 1])
def test_mean_of_huge_values(axis, dtype, huge):
    rows = tensor([[huge] * 100, [1e-30] * 100, [math.inf] * 100, [math.nan] * 100], dtype)
    found = (rows if axis else rows.T).mean(axis)
    assert_allclose(found.numpy(), rows.numpy()[:, 0], rtol=1e-6)


def gelu(x):
    one = ops.full([1, 1], 1, x.dtype)
    return ops.fused_gemm_epilogue(x, one, one[0] * 0, False, False, "gelu")[0]


@both_paths
@pytest.mark.parametrize(("dtype", "huge"), [("float32", 3e19), ("float64", 1e200)])
def test_fused_gelu_far_from_zero(dtype, huge, path):
    _, found = evaluate(gelu, [[[huge], [-huge], [math.nan]]], dtype=dtype, path=path)
    assert_array_equal(found[:, 0], [1, 0, math.nan])


def test_second_derivative_of_fused_gelu_far_from_zero():
    x = tensor([[3e19], [-3e19]], requires_grad=True)
    (slope,) = opwright.grad(gelu(x).sum(), x, create_graph=True)
    assert opwright.grad(slope.sum(), x)[0].tolist() == [[0], [0]]


@both_paths
def test_swiglu_with_a_closed_gate_and_large_factors(path):
    _, found, _ = evaluate(ops.swiglu, [[-50, -1e30], [1e20, 1e20]], 1e20, path=path)
    assert_allclose(found, [-49e40 * math.exp(-50), 0], rtol=1e-5)


@pytest.mark.parametrize(("value", "divisor"), [(1e30, 1e50), (1e-30, 1e-50)])
def test_a_sparse_quotient_by_a_number_beyond_float32(value, divisor):
    found = ops.sparse_divide_scalar(sparse.coo([[0]], [value]), divisor)
    assert_allclose(found.values().item(), value / divisor, rtol=1e-6)

"""Gradients that rest on a saved output or statistic, where that has been rounded."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from gradients import both_paths, evaluate
from opwright import ops, sparse, tensor


def assert_like_float64(function, inputs, seed, dtype, path, rtol):
    """Each result is close to that of float64 on the same inputs, beside its largest element."""
    inputs = [tensor(np.asarray(each, "float64"), dtype).numpy() for each in inputs]
    found = evaluate(function, inputs, seed, dtype=dtype, path=path)
    for ours, exact in zip(found, evaluate(function, inputs, seed, dtype="float64"), strict=True):
        assert_allclose(ours, exact, rtol=0, atol=rtol * np.abs(exact).max())


@both_paths
@pytest.mark.parametrize(
    ("dtype", "value"),
    [("float32", -1e9), ("bfloat16", 300), ("float16", 60000), ("float64", 1e300)],
)
@pytest.mark.parametrize("axis", [[0], [2], [0, 2]])
def test_logsumexp_of_equal_large_numbers(axis, dtype, value, path):
    x = np.full((4, 3, 4), value)
    _, found = evaluate(lambda x: ops.logsumexp(x, axis), [x], dtype=dtype, path=path)
    assert_array_equal(found, 0.25 ** len(axis))


def test_second_derivative_of_logsumexp_of_large_numbers():
    x = tensor([-1e9] * 4, requires_grad=True)
    (slope,) = opwright.grad(ops.logsumexp(x), x, create_graph=True)
    assert_allclose(opwright.grad(slope[0], x)[0].numpy(), np.array([3, -1, -1, -1]) / 16)


@both_paths
def test_logsumexp_beside_infinities(path):
    rows = [[math.inf, 0], [-math.inf, 0], [math.nan, 0]]
    _, found = evaluate(lambda x: ops.logsumexp(x, [1]), [rows], path=path)
    assert_array_equal(found, [[math.nan, 0], [0, 1], [math.nan, math.nan]])


def hard_loss(x):
    return ops.cross_entropy_with_softmax(x, tensor([0]))[1]


def soft_loss(x):
    return ops.cross_entropy_with_softmax(x, tensor([[1, 0]], x.dtype), soft_label=True)[1]


def sparse_softmax(x):
    return ops.sparse_softmax(ops.sparse_to_sparse_csr(x)).to_dense()


@both_paths
@pytest.mark.parametrize(
    ("function", "seed"),
    [
        (lambda x: ops.softmax(x, 1), [1, 0]),
        (sparse_softmax, [1, 0]),
        (hard_loss, 1),
        (soft_loss, 1),
    ],
    ids=["softmax", "sparse_softmax", "hard labels", "soft labels"],
)
def test_a_probability_that_rounds_to_one(function, seed, path):
    assert_like_float64(function, [[[8, 1]]], seed, "bfloat16", path, 0.02)


@both_paths
def test_log_softmax_of_many_equal_classes(path):
    _, found = evaluate(ops.log_softmax, [np.zeros(5000)], dtype="bfloat16", path=path)
    assert_allclose(found, 0, atol=1e-5)


@both_paths
def test_the_loss_of_a_confident_answer_does_not_cancel(path):
    tail = math.exp(-20)
    loss, found = evaluate(hard_loss, [[[20, 0]]], path=path)
    assert_allclose([*loss[0], *found[0]], [tail, -tail, tail], rtol=1e-5)
    assert_allclose(ops.log_softmax(tensor([20.0, 0])).numpy(), [-tail, -20], rtol=1e-5)


def attention(q, k, v, bias=None):
    kind = "none" if bias is None else "post_scale_bias"
    return ops.fused_dot_product_attention(q, k, v, bias, None, None, 0.5, 0, False, "none", kind)[
        0
    ]


def test_attention_to_values_with_a_large_common_part():
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 6, 1, 4))
    assert_like_float64(attention, [q, k, 200 + v], 1, "bfloat16", "kernel", 0.02)


def test_attention_under_a_huge_bias():
    zeros = np.zeros((1, 4, 1, 2))
    assert_allclose(evaluate(attention, [zeros, zeros, zeros, [-1e9]])[3], 1)


@both_paths
def test_fused_layer_norm_of_a_sum_that_rounds(path):
    def fused(x, residual):
        return ops.fused_bias_dropout_residual_layer_norm(x, residual, dropout_rate=0)

    inputs = [[[0.25, -0.5, 0.75, 0]], [[300] * 4]]
    assert_like_float64(fused, inputs, [1, 2, -1, 0.5], "bfloat16", path, 0.02)


def batch_norm(op, data_format):
    def normalize(x, scale, epsilon):
        running = [ops.full([1], 1, x.dtype) for _ in range(2)]
        shape = (2, 1, 2) if data_format == "NCL" else (2, 2, 1)
        attributes = (False, 0.9, epsilon, data_format, False, False)
        return op(x.reshape(*shape), *running, scale, None, *attributes)[0].reshape(4)

    return normalize


def layer_norm(x, scale, epsilon):
    return ops.layer_norm(x, ops.expand(scale, [4]), None, epsilon, 0)


def fused_layer_norm(x, scale, epsilon):
    zeros, scales = ops.full_like(x, 0), ops.expand(scale, [4])
    return ops.fused_bias_dropout_residual_layer_norm(
        x, zeros, ln_scale=scales, dropout_rate=0, ln_epsilon=epsilon
    )


NORMS = {
    "layer_norm": layer_norm,
    "fused": fused_layer_norm,
    "batch_norm": batch_norm(ops.batch_norm, "NCL"),
    "channels last": batch_norm(ops.batch_norm, "NLC"),
    "sync_batch_norm": batch_norm(ops.sync_batch_norm_, "NCL"),
}


@both_paths
@pytest.mark.parametrize(
    ("dtype", "shift", "unit", "epsilon"),
    [
        ("float32", 1e7, 1, 1e-5),
        ("float32", 0, 2.0**70, 1e-5),
        ("float32", 2.0**127, 2.0**120, 1e-5),
        ("float32", 0, 2.0**-90, 0),
        ("float64", 2.0**52, 1, 1e-5),
        ("float64", 0, 2.0**600, 0),
    ],
)
@pytest.mark.parametrize("name", NORMS)
def test_normalization_at_any_shift_and_scale(name, dtype, shift, unit, epsilon, path):
    x, g = np.array([0.0, 1, 1, 3]), np.array([1, 2, -1, 0.5])
    inverse = 1 / math.sqrt(x.var() + epsilon / unit / unit)
    normalized = (x - x.mean()) * inverse
    slope = 2 * inverse / unit * (g - g.mean() - normalized * (g * normalized).mean())
    found = evaluate(
        lambda *both: NORMS[name](*both, epsilon),
        [shift + unit * x, [2]],
        g,
        dtype=dtype,
        path=path,
    )
    for ours, exact in zip(found, [2 * normalized, slope, g @ normalized], strict=True):
        assert_allclose(ours, exact, rtol=2e-5)


def test_sparse_batch_norm_of_a_large_mean():
    x = sparse.coo([[0] * 3, [0] * 3, [0, 1, 2]], [[1e7], [1e7 + 1], [1e7 + 1]])
    state = tensor([0.0]), tensor([1.0]), tensor([1.0]), tensor([0.0])
    out = ops.sparse_batch_norm_(x, *state, False, 0.9, 0, "NHWC", False, False)[0]
    assert_allclose(out.values().numpy()[:, 0], np.array([-2, 1, 1]) / math.sqrt(2), rtol=1e-6)

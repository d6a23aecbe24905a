"""The sparse products, against the same products of dense tensors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import evaluate, values
from ops.tenths import MANY, TENTH, assert_tenths
from opwright import ops, sparse, tensor

LAYOUTS = ["coo", "csr"]
SIZES = [((), 37, 23, 67), ((2, 3), 5, 9, 1), ((), 0, 3, 2), ((2,), 3, 0, 2), ((), 3, 2, 0)]


def random(shape, density=1.0, seed=0):
    rng = np.random.default_rng([seed, *shape])
    return rng.normal(size=shape) * (rng.random(shape) < density)


def stored(array, layout, dtype=None):
    """A leaf that holds the array. 'hybrid' is COO with a dense last axis."""
    tensor = opwright.tensor(array, dtype)
    if layout == "csr":
        tensor = ops.sparse_to_sparse_csr(tensor)
    elif layout != "dense":
        tensor = ops.sparse_to_sparse_coo(tensor, array.ndim - (layout == "hybrid"))
    tensor.requires_grad = True
    return tensor


def dense(tensor):
    return tensor.to_dense().numpy()


def on_pattern(array, like):
    return array if like.layout == "dense" else array * dense(ops.sparse_full_like(like, 1))


def assert_gradients(found, inputs, expected, tolerance=1e-12):
    for gradient, like, whole in zip(found, inputs, expected, strict=True):
        assert (gradient.layout, gradient.dtype) == (like.layout, like.dtype)
        if like.layout != "dense":
            np.testing.assert_array_equal(gradient.indices().numpy(), like.indices().numpy())
        np.testing.assert_allclose(dense(gradient), on_pattern(whole, like), atol=tolerance)


def pull_back(out, inputs, seed):
    return opwright.grad([out.to_dense()], inputs, [opwright.tensor(seed, out.dtype)])


def transposed(array):
    return array.swapaxes(-1, -2)


@pytest.mark.parametrize("layout", [*LAYOUTS, "hybrid"])
@pytest.mark.parametrize("y_is_sparse", [False, True])
@pytest.mark.parametrize(("batch", "m", "k", "n"), SIZES)
def test_matmul_and_addmm(layout, y_is_sparse, batch, m, k, n):
    a, b, c, g = (
        random((*batch, *s), 0.3, i) for i, s in enumerate([(m, k), (k, n), *[(m, n)] * 2])
    )
    other = layout if y_is_sparse else "dense"
    x, y, added = stored(a, layout), stored(b, other), stored(c, other)
    out = ops.sparse_matmul(x, y)
    assert out.layout == y.layout
    np.testing.assert_allclose(dense(out), a @ b, atol=1e-12)
    expected = [g @ transposed(b), transposed(a) @ g]
    assert_gradients(pull_back(out, [x, y], g), [x, y], expected)
    # A direct call may bring any pattern.
    assert_gradients(ops.sparse_matmul_grad(x, y, stored(g, other)), [x, y], expected)

    out = ops.sparse_addmm(added, x, y, 0.5, -3.0)
    assert out.layout == y.layout
    np.testing.assert_allclose(dense(out), 0.5 * c - 3 * a @ b, atol=1e-12)
    inputs, expected = [added, x, y], [0.5 * g, *(-3 * each for each in expected)]
    assert_gradients(pull_back(out, inputs, g), inputs, expected)
    assert_gradients(ops.sparse_addmm_grad(*inputs, stored(g, other), -3.0, 0.5), inputs, expected)


def test_addmm_broadcasts_input_and_ignores_it_at_beta_zero():
    a, b, c, g = random((4, 3), 0.5), random((3, 5)), random((5,)), random((4, 5))
    x, y, bias = stored(a, "csr"), stored(b, "dense"), stored(c, "dense")
    out = ops.sparse_addmm(bias, x, y, beta=2.0)
    np.testing.assert_allclose(dense(out), 2 * c + a @ b, atol=1e-12)
    assert_gradients(pull_back(out, [bias], g), [bias], [2 * g.sum(0)])
    np.testing.assert_allclose(dense(ops.sparse_addmm(bias * np.nan, x, y, 0.0)), a @ b, atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(41, 29), (0, 3), (3, 0)])
def test_mv(layout, shape):
    a, v, g = random(shape, 0.2), random(shape[1:]), random(shape[:1])
    x, vec = stored(a, layout), stored(v, "dense")
    out = ops.sparse_mv(x, vec)
    np.testing.assert_allclose(dense(out), a @ v, atol=1e-12)
    assert_gradients(pull_back(out, [x, vec], g), [x, vec], [np.outer(g, v), g @ a])


@pytest.mark.parametrize(("batch", "m", "k", "n"), SIZES)
def test_masked_matmul(batch, m, k, n):
    a, b, g = random((*batch, m, k)), random((*batch, k, n), seed=1), random((*batch, m, n), 0.5)
    x, y = stored(a, "dense"), stored(b, "dense")
    mask = stored(random((*batch, m, n), 0.3, seed=2), "csr")
    out = ops.sparse_masked_matmul(x, y, mask)
    np.testing.assert_array_equal(out.indices().numpy(), mask.indices().numpy())
    np.testing.assert_allclose(dense(out), on_pattern(a @ b, mask), atol=1e-12)
    direct = ops.sparse_masked_matmul_grad(x, y, stored(g, "csr"))
    for found, seed in ((pull_back(out, [x, y], g), on_pattern(g, mask)), (direct, g)):
        assert_gradients(found, [x, y], [seed @ transposed(b), transposed(a) @ seed])


@pytest.mark.parametrize("mask_dtype", [None, "float32", "bool"])
def test_attention(mask_dtype):
    arrays = random((2, 3, 7, 5)), random((2, 3, 11, 5)), random((2, 3, 11, 4))
    (q, k, v), g = arrays, random((2, 3, 7, 4))
    pattern, padding, allowed = random((6, 7, 11), 0.3), random((2, 11), 0.7), random((7, 11), 0.7)
    pattern[0, 0] = allowed[1] = 0
    visible = pattern.reshape(2, 3, 7, 11) != 0
    masks = [None, None]
    if mask_dtype:
        masks = [opwright.tensor(each.astype(mask_dtype)) for each in (padding, allowed)]
        visible &= (padding != 0)[:, None, None] & (allowed != 0)
    weights = np.exp(q @ transposed(k) / 5**0.5) * visible
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    weights_grad = g @ transposed(v)
    scores_grad = (
        weights * (weights_grad - (weights * weights_grad).sum(-1, keepdims=True)) / 5**0.5
    )

    inputs = [stored(each, "dense") for each in arrays]
    out, softmax = ops.sparse_fused_attention_intermediate(*inputs, stored(pattern, "csr"), *masks)
    np.testing.assert_allclose(dense(out), weights @ v, atol=1e-12)
    np.testing.assert_allclose(dense(softmax), weights.reshape(6, 7, 11), atol=1e-12)
    expected = [scores_grad @ k, transposed(scores_grad) @ q, transposed(weights) @ g]
    assert_gradients(pull_back(out, inputs, g), inputs, expected)


def test_attention_survives_large_scores():
    q = opwright.tensor(np.array([[[[1000.0], [-1000.0]]]], np.float32))
    out = ops.sparse_fused_attention(q, q, q, stored(np.ones((1, 2, 2)), "csr"))
    np.testing.assert_array_equal(out.numpy(), q.numpy())


@pytest.mark.parametrize("y_layout", ["dense", "csr"])
@pytest.mark.parametrize(
    ("x_dtype", "y_dtype", "dtype", "tolerance"),
    [
        ("float32", "float32", "float32", 1e-5),
        ("float16", "float16", "float16", 1e-2),
        ("bfloat16", "bfloat16", "bfloat16", 1e-1),
        ("float32", "float64", "float64", 1e-5),
    ],
)
def test_matmul_dtypes(y_layout, x_dtype, y_dtype, dtype, tolerance):
    x, y = stored(random((6, 9), 0.4), "csr", x_dtype), stored(random((9, 5)), y_layout, y_dtype)
    a, b, g = dense(x).astype(float), dense(y).astype(float), np.ones((6, 5))
    out = ops.sparse_matmul(x, y)
    assert out.dtype == dtype
    np.testing.assert_allclose(dense(out), a @ b, atol=tolerance)
    assert_gradients(pull_back(out, [x, y], g), [x, y], [g @ b.T, a.T @ g], tolerance)


def test_threads_change_no_bit():
    x, y = stored(random((3, 300, 200), 0.1), "csr"), stored(random((3, 200, 33)), "dense")
    before, found = opwright.get_num_threads(), []
    try:
        for count in (1, 3):
            opwright.set_num_threads(count)
            out = ops.sparse_matmul(x, y)
            results = [out, *ops.sparse_matmul_grad(x, y, out)]
            found.append([dense(each).tobytes() for each in results])
    finally:
        opwright.set_num_threads(before)
    assert found[0] == found[1]


def test_a_product_of_vast_matrices_costs_only_their_entries():
    size = 2**28
    values = opwright.tensor([2.0, 3.0, 4.0], requires_grad=True)
    x = sparse.coo([[5, size - 1, 5], [size - 1, 7, size - 1]], values, [size, size])
    out = ops.sparse_matmul(x, x)
    assert (out.indices().numpy().tolist(), out.values().numpy().tolist()) == ([[5], [7]], [18])
    out.values().sum().backward()
    assert values.grad.numpy().tolist() == [3, 6, 3]


def ones(*shape, layout="dense"):
    return stored(np.ones(shape), layout)


def attend(**changes):
    arguments = dict.fromkeys(("query", "key", "value"), ones(1, 2, 3, 4))
    return ops.sparse_fused_attention(
        **arguments | {"sparse_mask": ones(2, 3, 3, layout="csr")} | changes
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.sparse_matmul(x, ones(2, 3)), "x and y must"),
        (lambda x: ops.sparse_matmul(x, ones(3)), "x and y must"),
        (lambda x: ops.sparse_matmul(ones(2, 2, 3, layout="csr"), ones(1, 3, 2)), "x and y must"),
        (lambda x: ops.sparse_matmul_grad(x, ones(3, 4), ones(2, 5)), "out_grad"),
        (lambda x: ops.sparse_mv(x, ones(2)), "vec"),
        (lambda x: ops.sparse_mv_grad(x, ones(3), ones(3)), "out_grad"),
        (lambda x: ops.sparse_addmm(ones(3, 4), x, ones(3, 4)), "input"),
        (lambda x: ops.sparse_addmm_grad(ones(2, 4), x, ones(3, 4), ones(4)), "out_grad"),
        (lambda x: ops.sparse_masked_matmul(ones(2, 4), ones(4, 2), x), "mask"),
        (lambda x: ops.sparse_masked_matmul_grad(ones(2, 4), ones(4, 2), x), "out_grad"),
        (lambda x: attend(query=ones(2, 3, 4)), "query"),
        (lambda x: attend(value=ones(1, 2, 2, 4)), "value"),
        (lambda x: attend(sparse_mask=x), "sparse_mask"),
        (lambda x: attend(key_padding_mask=ones(1, 2)), "key_padding_mask"),
        (lambda x: attend(attn_mask=ones(3, 2)), "attn_mask"),
        (lambda x: ops.sparse_fused_attention_grad(*[attend()] * 3, x, attend()), "softmax"),
    ],
)
def test_a_bad_shape_is_named(call, message):
    with pytest.raises(ValueError, match=rf": .*\b{message}"):
        call(ones(2, 3, layout="csr"))


def test_a_mix_with_no_kernel_lists_those_that_exist():
    with pytest.raises(NotImplementedError, match=r"\(sparse_csr, dense\).*\(sparse_coo, dense\)"):
        ops.sparse_matmul(ones(2, 2, layout="csr"), ones(2, 2, layout="coo"))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_sparse_products_with_a_long_row_or_column(layout, width):
    def stored(x):
        return (
            ops.sparse_to_sparse_csr(x)
            if layout == "sparse_csr"
            else ops.sparse_to_sparse_coo(x, 2)
        )

    row, column = stored(ops.full([1, MANY], 1)), stored(ops.full([MANY, 1], 1))
    assert_tenths(values(row @ ops.full([MANY, width], TENTH)), MANY)
    ones = np.ones((1, width))
    assert_tenths(evaluate(lambda y: column @ y, [ones], TENTH)[1], MANY)
    assert_tenths(evaluate(lambda y: (column @ stored(y)).to_dense(), [ones], TENTH)[1], MANY)
    assert_tenths(evaluate(lambda x: (stored(x) @ row).to_dense(), [ones.T], TENTH)[1], MANY)


def test_a_batch_of_sparse_matrices_with_long_and_short_lines():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 200, 150)) * (rng.random((200, 150)) < np.linspace(0.2, 1.8, 150))
    x[:, :50, 100:] = 0
    y, g = rng.normal(size=(2, 150, 5)), rng.normal(size=(2, 200, 5))
    matrices = ops.sparse_to_sparse_csr(tensor(x, "float32"))
    out, found = evaluate(lambda y: matrices @ y, [y], g)
    assert_allclose(out, x @ y, atol=1e-4)
    assert_allclose(found, x.transpose(0, 2, 1) @ g, atol=1e-4)

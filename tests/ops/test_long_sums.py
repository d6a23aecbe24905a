"""Wherever many terms add up, the error does not grow with their number."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import both_paths, evaluate, values
from opwright import ops, sparse, tensor

MANY = 200_000
TENTH = float(np.float32(0.1))


def assert_tenths(found, count, rtol=1e-5):
    assert_allclose(found, np.multiply(count, TENTH), rtol=rtol)


def zeros(*shape):
    return ops.full(shape, 0, "int64")


READS = {
    "embedding": lambda x: ops.embedding(zeros(MANY), x),
    "sparse embedding": lambda x: ops.embedding(zeros(MANY), x, sparse=True),
    "gather": lambda x: ops.gather(x, zeros(MANY)),
    "gather along axis 1": lambda x: ops.gather(x.T, zeros(MANY), 1),
    "gather_nd": lambda x: ops.gather_nd(x, zeros(MANY, 1)),
    "take_along_axis": lambda x: ops.take_along_axis(x, zeros(MANY, 3), 0),
    "expand": lambda x: ops.expand(x, [MANY, 3]),
    "tile": lambda x: ops.tile(x, [MANY, 1]),
    "matmul": lambda x: ops.full([MANY, 1], 1, x.dtype) @ x,
    "dot": lambda x: ops.stack([ops.full([MANY, 1], 1, x.dtype) @ x[:, i] for i in range(3)], 0),
}


@both_paths
@pytest.mark.parametrize("name", READS)
def test_the_gradient_of_a_row_that_is_read_many_times(name, path):
    assert_tenths(evaluate(READS[name], [np.ones((1, 3))], TENTH, path=path)[1], MANY)


@pytest.mark.parametrize("name", READS)
def test_the_same_in_bfloat16(name):
    _, found = evaluate(READS[name], [np.ones((1, 3))], 0.125, dtype="bfloat16")
    assert_allclose(found, MANY / 8, rtol=2**-8)


@pytest.mark.parametrize("width", [1, 300])
def test_rows_with_few_terms_beside_rows_with_many(width):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(6), [128, 129, 0, 1000, 3, 500]))
    table, g = rng.normal(size=(6, width)), rng.normal(size=(len(ids), width))
    expected = np.zeros_like(table)
    np.add.at(expected, ids, g)
    added = ops.scatter_nd_add(tensor(table, "float32"), tensor(ids[:, None]), tensor(g, "float32"))
    assert_allclose(values(added), table + expected, atol=1e-4)
    expected[5] = 0
    _, found = evaluate(lambda x: ops.embedding(tensor(ids), x, 5), [table], g)
    assert_allclose(found, expected, atol=1e-4)


def test_scattering_onto_one_element():
    start, tenths = tensor([TENTH]), ops.full([MANY], TENTH)
    assert_tenths(ops.scatter_nd_add(start, zeros(MANY, 1), tenths).item(), MANY + 1)
    assert_tenths(ops.put_along_axis(start, zeros(MANY), tenths, 0, "add").item(), MANY + 1)
    assert_tenths(ops.put_along_axis(start, zeros(MANY), tenths, 0, "add", False).item(), MANY)
    assert_tenths(sparse.coo(zeros(1, MANY), tenths).values().item(), MANY)


def test_add_n_of_many_tensors():
    assert_tenths(ops.add_n([tensor(TENTH)] * 20_000).item(), 20_000)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("m", "n"), [(1, 1), (3, 2), (70, 65)])
def test_a_long_product_of_random_matrices(m, n, transposed):
    rng = np.random.default_rng(0)
    x, y, start = (rng.random(shape, "float32") for shape in [(m, 33_001), (33_001, n), (m, n)])
    left, right = (tensor(a.T.copy()).T if transposed else tensor(a) for a in (x, y))
    found = ops.addmm(tensor(start), left, right, 1000, 0.5)
    assert_allclose(values(found), 1000 * start + 0.5 * x.astype("float64") @ y, rtol=2e-6)


def test_a_product_that_is_broadcast_over_a_long_batch():
    ones = ops.full([20_000, 2, 1, 1], 1)
    assert_tenths(evaluate(lambda w: ones @ w, [np.ones((2, 1, 1))], TENTH)[1], 20_000)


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


@pytest.mark.parametrize(
    ("shape", "groups"),
    [((MANY, 2, 1, 1), 1), ((1, 8, 1, 50_000), 8), ((1, 8, 50_000, 1), 8), ((MANY, 2, 1, 1), 2)],
)
def test_the_gradient_of_a_filter(shape, groups):
    images, filters = ops.full(shape, 1), np.ones((shape[1], shape[1] // groups, 1, 1))
    _, found = evaluate(lambda w: ops.conv2d(images, w, groups=groups), [filters], TENTH)
    assert_tenths(found, images.size / shape[1])


def test_a_large_depthwise_filter():
    out = ops.conv2d(ops.full([1, 8, 200, 200], TENTH), ops.full([8, 1, 200, 200], 1), groups=8)
    assert_tenths(values(out), 200 * 200)


def adaptive(kind):
    attributes = ([1, 1], [0, 0], False, True, "NCHW", kind, False, True, "EXPLICIT")
    return lambda x: ops.pool2d(x, [2, 50_000], *attributes)


@both_paths
@pytest.mark.parametrize(
    "pool",
    [
        adaptive("max"),
        adaptive("avg"),
        lambda x: ops.max_pool2d_with_index(x, [2, 50_000], adaptive=True)[0],
    ],
    ids=["max", "avg", "with index"],
)
def test_a_pixel_that_lies_in_many_windows(pool, path):
    assert_tenths(evaluate(pool, [np.ones((1, 1, 1, 1))], TENTH, path=path)[1], 100_000)


def test_a_value_that_many_heads_attend_to():
    q, k = ops.full([1, 1, 20_000, 1], 0), ops.full([1, 1, 1, 1], 0)

    def attend(v):
        return ops.fused_dot_product_attention(q, k, v, None, None, None, 1, 0)[0]

    assert_tenths(evaluate(attend, [np.ones((1, 1, 1, 1))], TENTH)[1], 20_000)


def test_the_gradient_of_a_sparse_filter():
    x = ops.sparse_to_sparse_coo(ops.full([1, 1500, 1500, 1], 1), 3)
    kernel = tensor(np.ones((1, 1, 1, 1), "float32"), requires_grad=True)
    out = ops.sparse_conv3d(x, kernel, [0, 0], [1, 1], [1, 1], 1, True)
    (found,) = opwright.grad(out, kernel, ops.sparse_full_like(out, TENTH))
    assert_tenths(found.item(), 1500 * 1500)

"""Sparse tensors and their ops, against the dense equivalents."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops, sparse, tensor
from samples import spread
from samples.sparse import LAYOUTS, MASKS, VALUE_WISE, matrix, stored

EVERY_LAYOUT = [*LAYOUTS, "selected_rows"]


def leaf(values):
    return tensor(values, "float64", requires_grad=True)


def trainable(x):
    x.requires_grad = True
    return x


def test_positions_are_sorted_and_repeats_summed():
    values = leaf([1, 2, 3, 0])
    x = sparse.coo([[1, 0, 1, 0], [2, 1, 2, 0]], values)
    assert (x.layout, x.shape, x.nnz) == ("sparse_coo", (2, 3), 3)
    assert (x.indices().tolist(), x.values().tolist()) == ([[0, 0, 1], [0, 1, 2]], [0, 2, 4])
    ops.sparse_square(x).to_dense().sum().backward()
    assert values.grad.tolist() == [8, 4, 8, 0]


def test_the_csr_constructor_is_differentiable():
    values = leaf([1, 2, 3])
    x = sparse.csr([0, 1, 1, 3], [1, 0, 2], values, [3, 3])
    x.to_dense().backward(tensor(np.arange(9.0).reshape(3, 3)))
    assert values.grad.tolist() == [1, 6, 8]


def test_a_batch_of_csr_matrices():
    x = sparse.csr([0, 1, 2, 0, 0, 1], [1, 0, 1], [5.0, 6.0, 7.0], [2, 2, 2])
    assert x.to_dense().tolist() == [[[0, 5], [6, 0]], [[0, 0], [0, 7]]]
    assert ops.sparse_crows(x).tolist() == [0, 1, 2, 0, 0, 1]


def test_differing_patterns():
    a, b = (
        trainable(stored(np.array(row, float), "sparse_coo")) for row in ([2, 0, 5], [-2, 3, 0])
    )
    total = ops.sparse_add(a, b).to_dense()
    total.backward(tensor([1, 10, 100], "float64"))
    assert total.tolist() == [0, 3, 5]
    assert (a.grad.to_dense().tolist(), b.grad.to_dense().tolist()) == ([1, 0, 100], [1, 10, 0])
    assert a.grad.indices().tolist() == a.indices().tolist()


@pytest.mark.parametrize("dtype", ["float64", "float16"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", VALUE_WISE)
def test_value_wise_ops_are_the_dense_ones_on_the_pattern(name, layout, dtype):
    x = matrix(layout, 0, *VALUE_WISE[name]).astype(dtype)
    found = getattr(ops, f"sparse_{name}")(x)
    expected = getattr(ops, name)(x.to_dense())
    assert (found.layout, found.dtype) == (layout, expected.dtype)
    assert_array_equal(found.to_dense(), np.where(MASKS[0], expected, 0))


@pytest.mark.parametrize(
    ("layout", "sparse_dim"), [("sparse_csr", 3), ("sparse_coo", 3), ("sparse_coo", 1)]
)
def test_ops_match_dense(layout, sparse_dim):
    a, b = (spread(5, 4, 6, seed=seed) * (spread(5, 4, 6, seed=seed + 2) > 0.5) for seed in (0, 1))
    a[1] = 0
    x, y = stored(a, layout, sparse_dim), stored(b, layout, sparse_dim)
    is_stored = ops.sparse_full_like(x, 1).to_dense().numpy() == 1
    weights = np.exp(a) * is_stored
    for found, expected in [
        (x + y, a + b),
        (x - y, a - b),
        (x * y, a * b),
        (-x * 3 / 2, -a * 1.5),
        (x / stored(b + 5, layout, sparse_dim), a / (b + 5)),
        (ops.sparse_scale(x, 2, 1, False), (a + 1) * 2 * is_stored),
        (ops.sparse_pow(x, 2), a**2),
        (ops.sparse_leaky_relu(x, 0.5), np.where(a > 0, a, a / 2)),
        (ops.sparse_reshape(x, [0, -1]), a.reshape(5, -1)),
        (ops.sparse_transpose(x, [2, 0, 1]), a.transpose(2, 0, 1)),
        (ops.sparse_slice(x, [2, 0], [-4, 1], [5, 99]), a[1:, :, -4:5]),
        (ops.sparse_sum(x), a.sum()),
        (ops.sparse_sum(x, [0, 2], None, True), a.sum((0, 2), keepdims=True)),
        (ops.sparse_softmax(x, 1), weights / np.maximum(weights.sum(1, keepdims=True), 1e-30)),
        (ops.sparse_mask_as(tensor(b), x), b * is_stored),
        (ops.add_n([x, y, x]), 2 * a + b),
    ]:
        assert (found.layout, found.shape) == (layout, expected.shape)
        assert_allclose(found.to_dense(), expected, atol=1e-14)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_gradient_has_the_pattern_of_its_input_whatever_comes_in(layout):
    x, other = trainable(matrix(layout)), matrix(layout, 1)
    expected = np.cos(x.to_dense().numpy()) * other.to_dense().numpy() * MASKS[0]
    for seed in (other, other.to_dense()):
        ops.sparse_sin(x).backward(seed)
    for found, times in [(x.grad, 2), (ops.sparse_sin_grad(x, other), 1)]:
        assert (found.layout, found.indices().tolist()) == (layout, x.indices().tolist())
        assert_allclose(found.to_dense(), times * expected)


def test_nothing_is_made_dense():
    side = 10**8
    values = leaf([1, 2])
    x = sparse.coo([[5, side - 1], [side - 1, 7]], values, [side, side])
    y = ops.sparse_softmax(ops.sparse_transpose(x, [1, 0]) + x * x) * x
    y = ops.sparse_to_sparse_coo(ops.sparse_to_sparse_csr(y), 2)
    ops.sparse_sum(ops.sparse_slice(ops.sparse_reshape(y, [-1]), [0], [1], [-1])).backward()
    share = 1 / (1 + np.exp(1 - 4))
    assert_allclose(values.grad, [1 - 2 * share * (1 - share), share + 8 * share * (1 - share)])


@pytest.mark.parametrize("table_layout", ["dense", "selected_rows"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_embedding_gradient_in_all_four_cases(table_layout, is_sparse):
    ids, array = tensor([1, 2, 1, 2, 0]), spread(3, 2)
    table = trainable(tensor(array) if table_layout == "dense" else stored(array, table_layout))
    out = ops.embedding(ids, table, 1, is_sparse)
    assert_array_equal(out, array[ids.numpy()] * (ids.numpy() != 1)[:, None])
    direct = ops.embedding_grad(ids, table, ops.full([5, 2], 1, "float64"), 1, is_sparse)
    assert direct.layout == ("selected_rows" if is_sparse else "dense")
    out.sum().backward()
    assert direct.to_dense().tolist() == table.grad.to_dense().tolist() == [[1, 1], [0, 0], [2, 2]]


def test_a_sparse_gradient_stays_sparse_and_is_applied_by_rows():
    table = leaf(np.zeros((1000, 2)))
    for ids in ([7, 3], [3, 900]):
        sum(ops.embedding(tensor([each]), table, -1, True) for each in ids).sum().backward()
    assert (table.grad.layout, table.grad.indices().tolist()) == ("selected_rows", [[3, 7, 900]])
    with opwright.no_grad():
        table -= 0.5 * table.grad
    assert (table.numpy()[[3, 7, 900], 0].tolist(), table.sum().item()) == ([-1, -0.5, -0.5], -4)
    table.sum().backward()
    assert (table.grad.layout, table.grad.sum().item()) == ("dense", 2008)


def test_a_sparse_gradient_passes_through_dense_ops():
    table = leaf(np.ones((3, 2)))
    ops.embedding(tensor([2]), table * 5, -1, True).sum().backward()
    assert table.grad.tolist() == [[0, 0], [0, 0], [5, 5]]


def test_sgd_on_a_table_of_rows():
    table = sparse.selected_rows([1, 4], [[1.0], [2.0]], 6)
    ops.sgd_(table, tensor([2]), sparse.selected_rows([4], [[3.0]], 6))
    with pytest.raises(IndexError, match="does not store the row 5"):
        ops.sgd_(table, tensor([2]), sparse.selected_rows([4, 5], [[3.0], [3.0]], 6))
    assert table.values().tolist() == [[1], [-4]]


def test_add_n():
    a, b, dense = matrix("selected_rows"), matrix("selected_rows", 1), tensor(spread(3, 3))
    both = a.to_dense().numpy() + b.to_dense().numpy()
    assert (ops.add_n([a, b]).layout, ops.add_n([a, dense]).layout) == ("selected_rows", "dense")
    assert_allclose(ops.add_n([a, b]).to_dense(), both)
    assert_allclose(ops.add_n([a, dense, b]), both + dense.numpy())
    assert ops.add_n([tensor(1, "bfloat16")] * 1000).item() == 1000


@pytest.mark.parametrize("form", ["csr", "coo", "csc"])
def test_scipy_round_trip(form):
    scipy_sparse = pytest.importorskip("scipy.sparse")
    array = spread(3, 3) * MASKS[0]
    x = sparse.from_scipy(scipy_sparse.coo_array(array).asformat(form))
    assert x.layout == ("sparse_csr" if form == "csr" else "sparse_coo")
    assert_array_equal(x.to_dense(), array)
    assert_array_equal(sparse.to_scipy(x).toarray(), array)
    assert_array_equal(sparse.to_scipy(stored(array, "selected_rows")).toarray(), array)


@pytest.mark.parametrize("layout", EVERY_LAYOUT)
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies(layout, duplicate):
    x = trainable(matrix(layout))
    x.to_dense().sum().backward()
    again = duplicate(x)
    assert (again.layout, again.requires_grad, repr(again)) == (layout, True, repr(x))
    assert_array_equal(again.to_dense(), x.to_dense())
    assert_array_equal(again.grad.to_dense(), x.grad.to_dense())


COO, CSR = matrix("sparse_coo"), matrix("sparse_csr")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sparse.coo([[3]], [1.0], [3]), IndexError, r"indices .*\[0, 3\).* 3"),
        (lambda: sparse.coo([[-1]], [1.0]), IndexError, "holds -1"),
        (lambda: sparse.coo([[0.5]], [1.0]), TypeError, "indices"),
        (lambda: sparse.coo([[0, 1]], [1.0], [3]), ValueError, "2 rows"),
        (lambda: sparse.coo([[0], [0]], [1.0], [3]), ValueError, "2 axes"),
        (lambda: sparse.coo([[0]], [1.0], [3, 2]), ValueError, r"\[1, 2\]"),
        (
            lambda: sparse.csr([0, 1], [0], [1.0], [2, 2]),
            ValueError,
            r"crows must have shape \[3\]",
        ),
        (lambda: sparse.csr([1, 1], [0], [1.0], [1, 2]), ValueError, "start at 0"),
        (lambda: sparse.csr([0, 1, 0], [0], [1.0], [2, 2]), ValueError, "must rise"),
        (lambda: sparse.csr([0, 2], [0], [1.0], [1, 2]), ValueError, "must rise"),
        (lambda: sparse.csr([0, 0], [0], [1.0], [1, 2]), ValueError, "counts 0"),
        (lambda: sparse.csr([0, 1], [2], [1.0], [1, 2]), IndexError, "cols"),
        (lambda: sparse.selected_rows([2], [[1.0]], 2), IndexError, "rows"),
        (
            lambda: ops.sparse_add(COO, CSR),
            NotImplementedError,
            r"\(sparse_coo, sparse_csr\).*\(sparse_coo, dense\)",
        ),
        (
            lambda: ops.sparse_relu(COO.to_dense()),
            NotImplementedError,
            r"\(dense\).*\(sparse_csr\)",
        ),
        (lambda: ops.sparse_values(COO.to_dense()), NotImplementedError, "layouts"),
        (lambda: ops.relu(COO), NotImplementedError, r"\(sparse_coo\).*\(dense\)"),
        (lambda: ops.sparse_add(COO, sparse.coo([[0]], np.ones(1))), ValueError, "shape"),
        (lambda: ops.sparse_sin_grad(COO, sparse.coo([[0]], [1.0])), ValueError, "out_grad"),
        (lambda: ops.reshape(COO, [9]), TypeError, "to_dense"),
        (COO.numpy, TypeError, "to_dense"),
        (lambda: ops.add_n([]), ValueError, "at least one"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_endless_indices_with_no_rows_are_refused():
    indices, values = ops.full([0, 2**40], 0, "int64"), ops.full([2**40, 0], 0.0)
    with pytest.raises(ValueError, match="has no rows"):
        ops.sparse_sparse_coo_tensor(values, indices, [0])

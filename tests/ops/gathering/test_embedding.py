"""embedding, with dense and sparse tables and gradients."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from ops.against_numpy import TOLERANCES, assert_close, draw
from ops.sparse_tensors import stored
from opwright import ops, tensor
from samples import spread


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_embedding(dtype, id_dtype):
    ids = np.random.default_rng(1).integers(0, 50, (3, 701)).astype(id_dtype)
    (weight, g), (table, d) = draw(dtype, (53, 37), (3, 701, 37))
    counts = (ids != 7)[..., None]
    gradient = np.zeros_like(table)
    np.add.at(gradient, ids, d * counts)
    out = ops.embedding(tensor(ids), weight, padding_idx=7)
    assert_close([out, *opwright.grad(out, weight, g)], [table[ids] * counts, gradient], dtype)


@pytest.mark.parametrize("sparse", [False, True])
def test_padding_gets_no_gradient(sparse):
    weight = tensor(np.ones((3, 2)), requires_grad=True)
    ops.embedding(tensor([1, 2, 1, 2, 0]), weight, 1, sparse).sum().backward()
    assert weight.grad.to_dense().tolist() == [[1, 1], [0, 0], [2, 2]]


def test_embedding_gradient_accumulates_in_float32():
    ids, weight = ops.full([1000], 0, "int64"), ops.full([1, 1], 0, "bfloat16")
    assert ops.embedding_grad(ids, weight, ops.full([1000, 1], 1, "bfloat16")).item() == 1000


@pytest.mark.parametrize("bad", [-1, 3, 2**40])
@pytest.mark.parametrize("width", [0, 2])
def test_ids_out_of_range(bad, width):
    ids, weight = tensor([0, bad]), ops.full([3, width], 1)
    with pytest.raises(
        IndexError, match=rf"embedding: x must hold ids in \[0, 3\), but holds {bad}"
    ):
        ops.embedding(ids, weight)
    with pytest.raises(IndexError, match="embedding_grad: x must hold ids"):
        ops.embedding_grad(ids, weight, ops.full([2, width], 1))


def test_bad_arguments():
    m, v, ids = ops.full([2, 3], 1), ops.full([3], 1), tensor([0])
    for error, message, op, *args in [
        (TypeError, "x must", ops.embedding, v, m),
        (ValueError, "weight must be a matrix", ops.embedding, ids, v),
        (IndexError, "padding_idx", ops.embedding, ids, m, 2),
        (ValueError, "out_grad", ops.embedding_grad, ids, m, m),
    ]:
        with pytest.raises(error, match=message):
            op(*args)


def leaf(values):
    return tensor(values, "float64", requires_grad=True)


def trainable(x):
    x.requires_grad = True
    return x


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


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_scaled_gradient_is_the_mean_over_a_rows_uses(dtype):
    weight = tensor([[1], [2], [3], [4]], dtype, requires_grad=True)
    out = ops.embedding_with_scaled_gradient(tensor([[2, 0], [2, 1]], "int32"), weight, 1)
    assert out.tolist() == [[[3], [1]], [[3], [0]]]
    out.backward(tensor([[[1], [5]], [[2], [7]]], dtype))
    assert weight.grad.tolist() == [[5], [0], [1.5], [0]]

"""Making sparse tensors, and taking them apart."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ops.sparse_tensors import LAYOUTS, MASKS, matrix, stored
from opwright import ops, sparse, tensor
from samples import spread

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


def test_endless_indices_with_no_rows_are_refused():
    indices, values = ops.full([0, 2**40], 0, "int64"), ops.full([2**40, 0], 0.0)
    with pytest.raises(ValueError, match="has no rows"):
        ops.sparse_sparse_coo_tensor(values, indices, [0])

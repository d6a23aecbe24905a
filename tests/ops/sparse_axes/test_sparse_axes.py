"""Ops along the axes of sparse tensors. ../test_sparse.py compares their values."""

import numpy as np
from numpy.testing import assert_allclose

from opwright import ops, sparse, tensor


def leaf(values):
    return tensor(values, "float64", requires_grad=True)


def test_nothing_is_made_dense():
    side = 10**8
    values = leaf([1, 2])
    x = sparse.coo([[5, side - 1], [side - 1, 7]], values, [side, side])
    y = ops.sparse_softmax(ops.sparse_transpose(x, [1, 0]) + x * x) * x
    y = ops.sparse_to_sparse_coo(ops.sparse_to_sparse_csr(y), 2)
    ops.sparse_sum(ops.sparse_slice(ops.sparse_reshape(y, [-1]), [0], [1], [-1])).backward()
    share = 1 / (1 + np.exp(1 - 4))
    assert_allclose(values.grad, [1 - 2 * share * (1 - share), share + 8 * share * (1 - share)])

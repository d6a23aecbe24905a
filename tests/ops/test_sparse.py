"""The sparse families together, against the dense equivalents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ops.sparse_tensors import matrix, stored
from opwright import ops, sparse, tensor
from samples import spread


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

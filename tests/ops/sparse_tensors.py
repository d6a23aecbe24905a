"""Sparse arguments are tensors already, which the harness passes on as they are."""

import numpy as np

import opwright
from opwright import ops, sparse
from samples import spread

MASKS = [
    np.array(rows, bool)
    for rows in ([[1, 0, 1], [0, 0, 0], [0, 1, 1]], [[1, 1, 0], [0, 0, 1], [0, 1, 0]])
]

LAYOUTS = ["sparse_coo", "sparse_csr"]


def stored(array, layout, sparse_dim=None):
    """The elements that are not zero."""
    dense = opwright.tensor(array)
    if layout == "sparse_csr":
        return ops.sparse_to_sparse_csr(dense)
    if layout == "selected_rows":
        rows = np.flatnonzero(array.any(axis=tuple(range(1, array.ndim))))
        return sparse.selected_rows(rows, array[rows], len(array))
    return ops.sparse_to_sparse_coo(dense, array.ndim if sparse_dim is None else sparse_dim)


def matrix(layout, mask=0, low=-2, high=2):
    return stored(spread(3, 3, low=low, high=high, seed=mask) * MASKS[mask], layout)


def hybrid():
    return stored(spread(3, 3, 2) * MASKS[0][..., None], "sparse_coo", 2)


def of_each_kind():
    return [*map(matrix, LAYOUTS), hybrid(), stored(np.zeros((2, 3)), "sparse_csr")]

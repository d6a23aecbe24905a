import numpy as np

import opwright
from ops.sparse_tensors import LAYOUTS, hybrid, matrix, of_each_kind
from opwright import ops
from samples import spread

# Their gradients are written with differentiable ops.
ANY_ORDER = {
    "sparse_values",
    "sparse_with_values",
    "sparse_to_dense",
    "sparse_mask_as",
    "sparse_coalesce",
}


def samples():
    for x in of_each_kind():
        for name in ("values", "indices", "to_dense"):
            yield f"sparse_{name}", (x,)
        yield "sparse_mask_as", (spread(*x.shape), x)
        yield "sparse_with_values", (x, spread(*x.values().shape))
    for layout in [*LAYOUTS, "selected_rows"]:
        yield "sparse_mask_as", (matrix(layout, 1), matrix("sparse_coo"))
    yield "sparse_coalesce", (hybrid(),)
    yield "sparse_crows", (matrix("sparse_csr"),)
    yield "sparse_to_sparse_coo", (spread(2, 3), 1)
    yield "sparse_to_sparse_coo", (matrix("sparse_csr"), 2)
    yield "sparse_to_sparse_csr", (spread(2, 3),)
    yield "sparse_to_sparse_csr", (hybrid(),)
    yield "sparse_sparse_coo_tensor", (spread(3, 2), np.array([[2, 0, 2], [1, 1, 1]]), [3, 2, 2])
    yield "sparse_sparse_coo_tensor", (spread(2), np.array([[3, 1]], "int32"))
    yield "sparse_sparse_csr_tensor", (spread(3), np.array([0, 0, 3]), np.array([2, 0, 2]), [2, 3])
    yield "sparse_selected_rows", (spread(3, 2), np.array([4, 1, 4]), 5)


def order(name, args):
    has_gradient = opwright.schema(getattr(ops, name)).backward
    return 1 if has_gradient and name not in ANY_ORDER else None


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

"""Sparse arguments are tensors already, which the harness passes on as they are."""

import numpy as np

import opwright
from opwright import ops, sparse
from samples import spread

MASKS = [
    np.array(rows, bool)
    for rows in ([[1, 0, 1], [0, 0, 0], [0, 1, 1]], [[1, 1, 0], [0, 0, 1], [0, 1, 0]])
]
VALUE_WISE = {
    **dict.fromkeys(
        [
            "abs",
            "asinh",
            "atan",
            "expm1",
            "relu",
            "relu6",
            "sin",
            "sinh",
            "square",
            "tanh",
            "isnan",
        ],
        (-2, 2),
    ),
    **dict.fromkeys(["acos", "asin", "atanh", "tan"], (-0.9, 0.9)),
    **dict.fromkeys(["acosh", "log1p", "sqrt"], (1.2, 3)),
}
LAYOUTS = ["sparse_coo", "sparse_csr"]
# Their gradients are written with differentiable ops.
ANY_ORDER = {"add_n", "embedding"} | {
    f"sparse_{name}"
    for name in [
        "scale",
        "divide_scalar",
        "values",
        "with_values",
        "to_dense",
        "mask_as",
        "coalesce",
    ]
}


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


def samples():
    hybrid = stored(spread(3, 3, 2) * MASKS[0][..., None], "sparse_coo", 2)
    for x in [*map(matrix, LAYOUTS), hybrid, stored(np.zeros((2, 3)), "sparse_csr")]:
        yield from _on_any(x)
    for layout in LAYOUTS:
        for name, (low, high) in VALUE_WISE.items():
            yield f"sparse_{name}", (matrix(layout, 0, low, high),)
        for name in ("add", "subtract", "multiply"):
            yield f"sparse_{name}", (matrix(layout), matrix(layout, 1))
        yield "sparse_divide", (matrix(layout), stored(spread(3, 3, low=1), layout))
    for layout in [*LAYOUTS, "selected_rows"]:
        yield "add_n", ([matrix(layout), matrix(layout, 1)],)
        yield "sparse_mask_as", (matrix(layout, 1), matrix("sparse_coo"))
    rows = matrix("selected_rows")
    yield "add_n", ([spread(2, 3), spread(2, 3, seed=1), spread(2, 3, seed=2)],)
    yield "add_n", ([rows, opwright.tensor(spread(3, 3))],)
    yield "sparse_add", (hybrid, spread(2))
    yield "sparse_add", (hybrid, spread(1, 1))
    yield "sparse_coalesce", (hybrid,)
    yield "sparse_crows", (matrix("sparse_csr"),)
    yield "sparse_to_sparse_coo", (spread(2, 3), 1)
    yield "sparse_to_sparse_coo", (matrix("sparse_csr"), 2)
    yield "sparse_to_sparse_csr", (spread(2, 3),)
    yield "sparse_to_sparse_csr", (hybrid,)
    yield "sparse_sparse_coo_tensor", (spread(3, 2), np.array([[2, 0, 2], [1, 1, 1]]), [3, 2, 2])
    yield "sparse_sparse_coo_tensor", (spread(2), np.array([[3, 1]], "int32"))
    yield "sparse_sparse_csr_tensor", (spread(3), np.array([0, 0, 3]), np.array([2, 0, 2]), [2, 3])
    yield "sparse_selected_rows", (spread(3, 2), np.array([4, 1, 4]), 5)
    for table in (spread(3, 3), rows):
        for is_sparse in (False, True):
            yield "embedding", (np.array([[2, 0], [2, 1]]), table, 0, is_sparse)
    for table, step in [(spread(3, 3), spread(3, 3, seed=1)), (spread(3, 3), rows), (rows, rows)]:
        yield "sgd_", (table, np.array(0.5), step, None)


def _on_any(x):
    for name, *attributes in [
        ("leaky_relu", 0.3),
        ("pow", 3.0),
        ("scale", 2.0, 1.0, False),
        ("divide_scalar", 4.0),
        ("full_like", 2.5, "float32"),
        ("cast", "int32", "float32"),
        ("values",),
        ("indices",),
        ("to_dense",),
        ("softmax", -1),
        ("softmax", 0),
        ("reshape", [-1, 3]),
        ("transpose", [*range(1, x.ndim), 0]),
        ("slice", [0, -1], [1, -2], [9, 3]),
        ("sum",),
        ("sum", [1], None, True),
    ]:
        yield f"sparse_{name}", (x, *attributes)
    yield "sparse_multiply", (x, x)
    yield "sparse_mask_as", (spread(*x.shape), x)
    yield "sparse_with_values", (x, spread(*x.values().shape))


def order(name, args):
    has_gradient = opwright.schema(getattr(ops, name)).backward
    return 1 if has_gradient and name not in ANY_ORDER else None


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

import numpy as np

from ops.sparse_tensors import matrix
from samples import spread


def samples():
    rows = matrix("selected_rows")
    for table in (spread(3, 3), rows):
        for is_sparse in (False, True):
            yield "embedding", (np.array([[2, 0], [2, 1]]), table, 0, is_sparse)


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

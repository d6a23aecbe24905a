import functools

import numpy as np


def samples():
    ends = np.array([1.0]), np.array([3.0]), np.array([5], "int32")
    yield "linspace", (*ends, "float64", None)
    yield "logspace", (*ends, np.array([2.0]), "float64", None)
    yield "tril_indices", (3, 4, 1, "int64", "cpu")
    yield "triu_indices", (3, 4, 1, "int32", "cpu")
    yield "sequence_mask", (np.array([[1, 3], [0, 5]]), 4, "int64")
    yield "sequence_mask", (np.array([1, 3]), -1, "bool")
    yield "shard_index", (np.array([[1], [7], [4]]), 10, 3, 1, -1)


def integer_calls(x, y):
    one = functools.partial(np.array, dtype=x.dtype)
    yield "linspace", (x[0, :1], x[0, 1:2], one(2), x.dtype, None), x[0, :2]
    yield "logspace", (one(0), one(6), one(3), one(2), x.dtype), one([1, 8, 64])
    if x.dtype.itemsize >= 4:
        yield "shard_index", (one([1, 7, 4]), 10, 3, 1), one([-1, 3, 0])


def order(name, args):
    return 0 if name in ("linspace", "logspace") else None


def needs_data(name, args):
    return name in ("linspace", "logspace") or (name == "sequence_mask" and args[1] < 0)

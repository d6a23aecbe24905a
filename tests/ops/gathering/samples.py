import numpy as np

from samples import spread


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


def samples():
    yield "gather", (spread(3, 2), ints([2, 0, 2]), 0)
    yield "gather", (spread(2, 3, 2), ints([[1], [-1]], np.int32), 1)
    yield "gather", (spread(2, 3), ints(1), -1)
    yield "gather", (spread(2, 3), ints([]), 1)
    for shape, index in [
        ((3, 2), ints([[2, 1], [0, 0], [2, 1]])),
        ((3, 2), ints([[[1]], [[-1]]], np.int32)),
        ((3, 2), ints([1, 1])),
        ((3,), np.zeros((2, 0), np.int64)),
        ((3, 2), np.zeros((0, 1), np.int64)),
    ]:
        updates = spread(*index.shape[:-1], *shape[index.shape[-1] :], seed=1)
        yield "gather_nd", (spread(*shape), index)
        yield "scatter_nd_add", (spread(*shape), index, updates)
    for shape, indices, axis in [
        ((2, 3), ints([[2, 0], [1, 1]]), 1),
        ((3, 3), ints([[2, 0], [2, -2]], np.int32), -2),
        ((3, 3), ints([[2, 0], [2, -2]], np.int32), 0),
        ((3, 3), ints([[2, 0], [2, 1]], np.int32), 0),
        ((), ints(0), 0),
        ((2, 3), np.zeros((2, 0), np.int64), 1),
    ]:
        arr, values = spread(*shape), spread(*indices.shape, seed=1)
        yield "take_along_axis", (arr, indices, axis)
        for reduce, include_self in [("assign", True), ("add", True), ("add", False)]:
            yield "put_along_axis", (arr, indices, values, axis, reduce, include_self)
    yield "put_along_axis", (spread(2, 3), ints([[0, 2], [1, 0]]), spread(2), 1, "assign", True)
    crowded = ints([[2, 0, 2, 2], [1, 1, 0, 1]])
    for reduce, include_self in [("mul", True), ("mean", False), ("amax", True)]:
        yield "put_along_axis", (spread(2, 3), crowded, spread(2, 4), 1, reduce, include_self)
    ids = np.array([[1, 2, 1], [2, 0, 1]])
    for x, padding_idx in [(ids, -1), (ids.astype("int32"), 1), (np.array(3), 0), (ids[:0], -1)]:
        yield "embedding", (x, spread(4, 2), padding_idx, False)
    yield "embedding", (ids, spread(3, 2), 1, True)
    yield "embedding_with_scaled_gradient", (ids, spread(4, 2), 0)
    for x in (spread(5), spread(5, 2), spread(5, 0)):
        yield "segment_amax", (x, np.array([1, 0, 2, 1, 1]), 3)


def differs_from_paddle(name, args):
    if name == "segment_amax":
        return "Paddle has no such op"
    is_along_axis = name.endswith("along_axis")
    if is_along_axis and args[0].ndim == 0:
        return "Paddle refuses a 0-d tensor, or aborts"
    if is_along_axis and args[3 if name == "put_along_axis" else 2] < 0:
        return "Paddle's kernel reads outside the shape for a negative axis"
    if name == "put_along_axis" and args[2].shape != args[1].shape:
        return "Paddle broadcasts values in Python, and its kernel assumes that"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "put_along_axis" and (args[1] < 0).any():
        return "Paddle's gradient does not count a negative index from the end"
    if name == "embedding" and args[3]:
        return "Paddle's sparse gradient ignores padding_idx"
    return None

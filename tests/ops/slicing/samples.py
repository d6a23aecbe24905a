"""Ops that move elements without changing them."""

import numpy as np

from . import spread


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


def samples():
    yield from views()
    yield from joins()
    yield from windows()
    yield from rearrangements()
    yield from gathers()


def differs_from_paddle(name, args):
    is_along_axis = name.endswith("along_axis")
    if (is_along_axis or name in ("pad", "set_value_with_tensor")) and args[0].ndim == 0:
        return "Paddle refuses a 0-d tensor, or aborts"
    if is_along_axis and args[3 if name == "put_along_axis" else 2] < 0:
        return "Paddle's kernel reads outside the shape for a negative axis"
    if name == "split_with_num" and args[2] < 0:
        return "Paddle's infer_meta refuses a negative axis"
    if name == "put_along_axis" and args[2].shape != args[1].shape:
        return "Paddle broadcasts values in Python, and its kernel assumes that"
    if name == "unstack" and args[2] == 0:
        return "Paddle refuses its own default for num"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "set_value_with_tensor" and args[0].size == 0:
        return "Paddle leaves values_grad uninitialised when x is empty"
    if name == "put_along_axis" and (args[1] < 0).any():
        return "Paddle's gradient does not count a negative index from the end"
    return None


def views():
    for shape, axis in [
        ((1, 3, 1), []),
        ((1, 3, 1), [-1]),
        ((1, 3), [0, 1]),
        ((), []),
        ((0, 1), [1]),
    ]:
        yield "squeeze", (spread(*shape), axis)
    for shape, axis in [
        ((2, 3), [1]),
        ((2, 3), [2, 0]),
        ((2,), [-2, -1]),
        ((), [0]),
        ((0, 2), [1]),
    ]:
        yield "unsqueeze", (spread(*shape), axis)
    yield "flatten", (spread(2, 3, 2), 0, 1)
    yield "flatten", (spread(2, 3, 2), -2, -1)
    yield "flatten", (spread(), 0, -1)
    yield "flatten", (spread(2, 0, 3), 1, 2)


def joins():
    yield "concat", ([spread(2, 3), spread(1, 3)], 0)
    yield "concat", ([spread(2, 1), spread(2, 0), spread(2, 2)], -1)
    yield "concat", ([spread(3)], 0)
    yield "concat", ([spread(0, 2), spread(0, 1)], 1)
    for shape, axis in [((2, 3), 0), ((2, 3), 1), ((3,), -1), ((), 0), ((0, 2), 1)]:
        yield "stack", ([spread(*shape), spread(*shape, seed=1)], axis)
    yield "split", (spread(2, 5), [2, 3], 1)
    yield "split", (spread(5, 2), [1, -1, 2], -2)
    yield "split", (spread(0, 3), [1, 2], 1)
    yield "split_with_num", (spread(2, 6), 3, 1)
    yield "split_with_num", (spread(2, 6), 3, -1)
    yield "split_with_num", (spread(2, 3), 1, 0)
    yield "split_with_num", (spread(0, 2), 2, 1)
    yield "unstack", (spread(3, 2), 0, 3)
    yield "unstack", (spread(2, 3, 2), -2, 3)
    yield "unstack", (spread(2), 0, 0)
    yield "unstack", (spread(2, 0), 0, 2)


def windows():
    yield "slice", (spread(3, 4), [0, 1], [1, -3], [100, -1], [1, 1], [])
    yield "slice", (spread(3, 4), [1], [2], [3], [1], [1])
    yield "slice", (spread(4), [0], [-1], [4], [1], [0])
    yield "slice", (spread(3, 4), [0], [2], [1], [1], [])
    yield "slice", (spread(0, 4), [1], [1], [3], [1], [])
    yield "strided_slice", (spread(4, 5), [0, 1], [0, 1], [4, 5], [2, 3])
    yield "strided_slice", (spread(2, 5), [1], [4], [-6], [-2])
    yield "strided_slice", (spread(5), [0], [-1], [1], [-1])
    yield "strided_slice", (spread(0, 3), [1], [0], [3], [2])
    name = "set_value_with_tensor"
    yield name, (spread(3, 4), spread(3, 2), [0], [4], [2], [1], [], [])
    yield name, (spread(3, 4), spread(4), [1], [3], [1], [0], [], [])
    yield name, (spread(3, 4), spread(3), [1], [2], [1], [1], [1], [])
    yield name, (spread(3, 4), spread(3, 1), [1], [2], [1], [1], [1], [1])
    yield name, (spread(5), spread(3), [4], [-6], [-2], [0], [], [])
    yield name, (spread(2, 3), spread(), [0], [1], [1], [0], [], [])
    yield name, (spread(), spread(seed=1), [], [], [], [], [], [])
    yield name, (spread(0, 3), spread(2), [0], [2], [1], [1], [], [])
    yield "pad", (spread(2, 3), [1, 0, 0, 2], 1.5)
    yield "pad", (spread(3), [0, 0], 0.0)
    yield "pad", (spread(0, 2), [1, 1, 0, 1], -1.0)
    yield "pad", (spread(), [], 1.0)


def rearrangements():
    for shape in [(2, 3), (), (0, 2)]:
        yield "assign", (spread(*shape),)
    for shape, times in [((2, 3), [2, 1]), ((2, 2), [3]), ((2,), [2, 1, 3]), ((), [2]), ((), [])]:
        yield "tile", (spread(*shape), times)
    yield "tile", (spread(0, 2), [2, 2])
    yield "tile", (spread(2), [0])
    for shape, axis in [((2, 3), [1]), ((2, 3, 2), [0, -1]), ((3,), []), ((), []), ((0, 2), [1])]:
        yield "flip", (spread(*shape), axis)
    yield "roll", (spread(3, 4), [1, -6], [0, 1])
    yield "roll", (spread(3, 4), [1, 2], [-1, 1])
    yield "roll", (spread(2, 3), [2], [])
    yield "roll", (spread(), [1], [])
    yield "roll", (spread(0, 3), [1], [1])
    for name in ("tril", "triu"):
        for shape, diagonal in [
            ((3, 4), 0),
            ((2, 3, 2), -1),
            ((3, 3), 1),
            ((2, 2), 5),
            ((0, 2), 0),
        ]:
            yield name, (spread(*shape), diagonal)


def gathers():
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

"""Views, conversions, sums, matrix products and the loss."""

import numpy as np

from samples import spread


def samples():
    yield "full", ([2, 3], 1.5, "float64", "cpu")
    yield "full", ([], 7, "int32", "cpu")
    yield "full", ([0, 2], 1.0, "float32", "cpu")
    yield "one_hot", (np.array([[2, 0], [1, 2]]), 4)
    for dtype in ("float64", "float32", "int64"):
        yield "cast", (spread(2, 3), dtype)
    for shape, target in [((2, 3), [3, 2]), ((2, 3, 2), [0, -1]), ((), [1, 1]), ((0, 3), [3, 0])]:
        yield "reshape", (spread(*shape), target)
    for shape, perm in [((2, 3), [1, 0]), ((2, 3, 2), [1, -1, 0]), ((), []), ((0, 2), [1, 0])]:
        yield "transpose", (spread(*shape), perm)
    for shape, target in [((3,), [2, 3]), ((2, 1), [2, -1, 3]), ((), [2]), ((1, 2), [0, 2])]:
        yield "expand", (spread(*shape), target)
    for shape, axis, keepdim in [
        ((2, 3), [], False),
        ((2, 3), [0], True),
        ((2, 3, 2), [-1, 0], False),
        ((), [], False),
        ((), [0], True),
        ((0, 3), [1], False),
    ]:
        yield "sum", (spread(*shape), axis, None, keepdim)
        yield "mean", (spread(*shape), axis, keepdim)
    yield "sum", (spread(0, 3), [0], None, False)
    yield "sum", (np.arange(6, dtype="int32"), [], None, False)
    for axis, keepdims, flatten in [(0, False, False), (-1, True, False), (0, False, True)]:
        yield "argmax", (spread(2, 3), axis, keepdims, flatten, "int64")
    yield from _products()
    for shape, axis in [((2, 3), -1), ((2, 3, 2), 1), ((), 0), ((0, 3), 1)]:
        yield "softmax", (spread(*shape), axis)
    yield from _losses()


def _products():
    for x, y, *flags in [
        ((2, 3), (3, 2), False, False),
        ((3, 2), (3, 2), True, False),
        ((2, 3), (2, 3), False, True),
        ((3, 2), (2, 3), True, True),
        ((3,), (3,), False, False),
        ((3,), (2, 2, 3), False, True),
        ((2, 3, 2), (3,), True, False),
        ((2, 2, 3), (3, 2), False, False),
        ((2, 3), (2, 3, 2), False, False),
        ((2, 1, 2, 1), (3, 2, 2), True, False),
        ((0, 3), (3, 2), False, False),
        ((2, 0), (0, 2), False, False),
    ]:
        yield "matmul", (spread(*x), spread(*y, seed=1), *flags)


def _losses():
    name = "cross_entropy_with_softmax"
    scores, chances = spread(3, 3), spread(3, 3, low=0.1, high=0.9)
    labels = np.array([[2], [-100], [0]])
    weights = chances / chances.sum(1, keepdims=True)
    yield name, (scores, labels)
    yield name, (scores, np.array([2, 1, 0], "int32"), False, True, True, 1)
    yield name, (spread(2, 3, 2), np.array([[[2, 0]], [[1, 1]]]), False, True, True, -100, 1)
    yield name, (scores, weights, True)
    yield name, (scores, chances, True, True, True, -100, 0)
    yield name, (chances, labels, False, False)
    yield name, (chances, weights, True, False)
    yield name, (spread(0, 3), np.zeros((0, 1), "int64"))


def outputs_paddle_differentiates(name, args):
    # Paddle drops the gradient that reaches the softmax output.
    return [1] if name == "cross_entropy_with_softmax" else None


def differs_from_paddle(name, args):
    if name == "matmul" and args[0].ndim > args[1].ndim > 2:
        return "Paddle's gradient kernel raises when batches of different ranks broadcast"
    if name == "cross_entropy_with_softmax" and args[1].ndim < args[0].ndim:
        return "Paddle needs the class axis in the labels"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "cross_entropy_with_softmax" and args[2:4] == (True, True):
        return "Paddle's gradient takes soft labels to sum to one, and these do not"
    return None


def for_installed_paddle(name, described):
    if name not in ("argmax", "argmin"):
        return described
    x, axis, keepdims, flatten, dtype = described
    return [x, ("int", None, False) if flatten[1] else axis, keepdims, dtype]

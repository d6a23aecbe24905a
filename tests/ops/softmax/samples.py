import numpy as np

from ops.reductions.samples import LINES
from samples import spread


def samples():
    for shape, axis in [((2, 3), -1), ((2, 3, 2), 1), ((), 0), ((0, 3), 1)]:
        yield "softmax", (spread(*shape), axis)
    yield from _losses()
    for shape, axis in LINES:
        yield "log_softmax", (spread(*shape), axis)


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
    if name == "cross_entropy_with_softmax" and args[1].ndim < args[0].ndim:
        return "Paddle needs the class axis in the labels"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "cross_entropy_with_softmax" and args[2:4] == (True, True):
        return "Paddle's gradient takes soft labels to sum to one, and these do not"
    return None

import numpy as np

from ops.reductions.samples import LINES
from samples import spread


def samples():
    for shape, axis in LINES:
        x = spread(*shape)
        for descending in (False, True):
            yield "argsort", (x, axis, descending, descending)
            yield "topk", (x, 2 if shape else 1, axis, descending, True)
    yield "argsort", (np.array([2, 1, 2, 1]), 0, True, True)
    yield "topk", (spread(2, 3), 0, 1, True, True)
    yield "topk", (spread(2, 3), 1, 1, True, False)
    yield "topk", (spread(2, 3), 3, 1, False, True)


def differs_from_paddle(name, args):
    if name == "topk" and args[1] == 0:
        return "Paddle refuses k = 0"
    return None

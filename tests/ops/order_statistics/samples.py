import numpy as np

from samples import spread


def samples():
    x = spread(2, 4)
    yield "kthvalue", (x, 2)
    yield "kthvalue", (spread(3, 2), 3, 0, True)
    yield "mode", (x,)
    yield "nanmedian", (x, [1])
    yield "nanmedian", (spread(2, 2, 2), [0, 2], False, "min")
    yield "arg_select", (x, np.array([[3, 0], [1, 1]]))


def integer_calls(x, y):
    order = np.argsort(x, 1, "stable")
    yield "arg_select", (x, np.tile([0, 20, 69], (3, 1))), order[:, [0, 20, 69]]
    yield "kthvalue", (x, 21), (np.sort(x)[:, 20], order[:, 20])
    yield "nanmedian", (x, [1], False, "min"), (np.sort(x)[:, 34], order[:, 34])


def order(name, args):
    return 0 if name == "arg_select" else None


def differs_from_paddle(name, args):
    return "Paddle has no such op" if name == "arg_select" else None

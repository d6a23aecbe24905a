import numpy as np

from samples import spread

EDGES = np.array([0, 2, 2, 1]), np.array([1, 0, 1, 1])


def samples():
    x, y = spread(3, 2), spread(4, 2, seed=1)
    yield "message_sum", (x, y, *EDGES, 3, True)
    yield "message_amax", (x, y, *EDGES, 2, False, -1.0)
    yield "message_reduce", (x, None, *EDGES, 2, "ADD", "MEAN")


def differs_from_paddle(name, args):
    return "Paddle has no such op"

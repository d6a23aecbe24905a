import numpy as np

from samples import spread


def samples():
    ctc = spread(2, 2, 3), np.int32([[1], [2]]), np.int64([2, 1]), np.int64([1, 1])
    rnnt = spread(2, 2, 2, 2), np.int32([[1], [1]]), np.int32([2, 1]), np.int32([1, 0])
    yield "warpctc", (*ctc, 0, False)
    yield "warprnnt", (*rnnt, 0, 0.25)
    yield "ctc_gradient", (spread(2, 1, 2), np.int32([[1]]), None, None)
    yield "rnnt_gradient", (*(each[:1] for each in rnnt), 0, 0.25)
    yield "path_posterior", (spread(2, 2, 1, 2), np.array([[True, True]]))


def differs_from_paddle(name, args):
    return None if name.startswith("warp") else "Paddle has no such op"

import numpy as np

from ops.sparse_tensors import stored
from samples import spread


def cloud(*shape):
    kept = spread(*shape[:-1], 1, seed=1) > 0
    return stored(spread(*shape) * kept, "sparse_coo", len(shape) - 1)


def samples():
    volume, plane = cloud(1, 2, 3, 2, 2), cloud(2, 3, 3, 2)
    nothing = stored(np.zeros((1, 2, 2, 2)), "sparse_coo", 3)
    ones = [1, 1, 1]
    yield "sparse_conv3d", (volume, spread(1, 2, 2, 2, 2), [0, 1, 0], ones, [1, 2, 1], 1, False)
    yield "sparse_conv3d", (volume, spread(1, 3, 3, 2, 1), [0, 1, 1], ones, ones, 1, True)
    yield "sparse_maxpool", (volume, [2, 2, 1], [0, 1, 0], ones, [1, 2, 1])
    for x in (plane, nothing):
        yield "sparse_conv3d", (x, spread(2, 2, 1, 2), [1, 0], [2, 1], [1, 1], 2, False, "key")
        yield "sparse_maxpool", (x, [2, 2], [1, 0], [2, 1], [1, 1])
    state = spread(2), spread(2, low=0.5), spread(2, seed=1), spread(2, seed=2)
    for is_test in (False, True):
        yield "sparse_batch_norm_", (volume, *state, is_test, 0.9, 1e-5, "NDHWC", False, False)


def order(name, args):
    return 1


def differs_from_paddle(name, args):
    return "its worker takes only dense tensors"

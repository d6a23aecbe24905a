"""Pooling in 3-d, by norms and over channels, and unpooling."""

import numpy as np

from samples import spread

POSITIONS = np.array([[0, 5], [7, 2], [3, 4], [6, 1]], "int32")


def samples():
    windows = [2, 2, 2], [1, 1, 2], [0, 0, 1]
    rest = False, False, "EXPLICIT"
    yield "pool3d", (spread(2, 1, 3, 2, 3), *windows, False, True, "NCDHW", "max", *rest)
    yield "pool3d", (spread(1, 3, 2, 2, 2), *windows, True, False, "NDHWC", "avg", *rest)
    yield "max_pool3d_with_index", (spread(2, 1, 3, 2, 3), *windows)
    flat = [2, 2], [1, 2], [0, 0], True, True, "NCHW", "lp"
    yield "lp_pool2d", (spread(2, 1, 3, 3, low=0.5), *flat, *rest, 3.0)
    yield "maxout", (spread(2, 4, 2, 2), 2)
    pairs = [2, 2], [2, 2], [0, 0], [2, 4], "NCHW"
    yield "unpool", (spread(2, 2, 1, 2), POSITIONS.reshape(2, 2, 1, 2), *pairs)
    triples = [2, 1, 2], [2, 1, 2], [0, 0, 0], [2, 1, 4]
    yield "unpool3d", (spread(2, 2, 1, 1, 2), POSITIONS.reshape(2, 2, 1, 1, 2), *triples)


def integer_calls(x, y):
    backwards = np.tile(np.arange(70)[::-1], (1, 3, 1, 1))
    images = x.reshape(backwards.shape)
    yield "unpool", (images, backwards, [1, 1], [1, 1], [0, 0], [], "NCHW"), images[..., ::-1]

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from samples import spread


def samples():
    yield "tensor_unfold", (spread(6, 2), 0, 3, 2)
    yield "as_strided", (spread(2, 3), [2, 3], [2, 1], 0)
    yield "frame", (spread(2, 6), 3, 2, -1)
    yield "overlap_add", (spread(2, 3, 2), 2, -1)
    yield "add_position_encoding", (spread(1, 3, 4), 0.5, 2.0)


def integer_calls(x, y):
    yield "tensor_unfold", (x, 1, 4, 3), sliding_window_view(x, 4, 1)[:, ::3]
    yield "as_strided", (x, [70, 2], [1, 70], 70 * x.itemsize), x[1:].T
    yield "overlap_add", (x[:2], 1, 0), np.pad(x[0], (0, 1)) + np.pad(x[1], (1, 0))


def differs_from_paddle_gradient(name, args):
    return "Paddle's loses what overlaps" if name in ("tensor_unfold", "as_strided") else None

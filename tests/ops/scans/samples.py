import numpy as np

from samples import spread


def samples():
    x = spread(2, 3)
    yield "cumprod", (x, 1)
    yield "cumprod", (np.array([[1.5, 0.0], [0.0, -2.0], [0.5, 0.0]]), 0, True, True)
    yield "cummax", (x, -1)
    yield "cummin", (spread(3, 2), 0, "int32")
    yield "logcumsumexp", (x, 1)
    yield "logcumsumexp", (spread(2, 2), 0, True, False, True)
    yield "linear_scan", (x, spread(2, 2), 1)
    yield "linear_scan", (spread(3, 2), spread(2, 2), 0, True)


def integer_calls(x, y):
    for axis in (0, 1):
        yield (
            "cumprod",
            (x | 1, axis),
            (x | 1).cumprod(axis, "int64" if x.itemsize < 4 else x.dtype),
        )
        places = np.indices(x.shape)[axis]
        for name, function in [("cummax", np.maximum), ("cummin", np.minimum)]:
            extremes = function.accumulate(x, axis)
            yield name, (x, axis), (extremes, np.maximum.accumulate(places * (x == extremes), axis))


def differs_from_paddle(name, args):
    return "Paddle has no such op" if name == "linear_scan" else None

import numpy as np

from samples import spread

IDS = np.array([3, 3, 0, 1, 3])


def samples():
    yield "searchsorted", (np.sort(spread(2, 5)), spread(2, 3), False, False)
    yield "searchsorted", (np.sort(IDS), IDS, True, True)
    yield "unique", (IDS / 2, True, True, True, [], "int64")
    yield "unique", (np.stack([IDS, IDS // 2]), True, True, True, [1], "int32")
    yield "unique_consecutive", (IDS / 2, True, True, [], "int64")
    yield "bincount", (IDS, None, 6)
    yield "bincount", (IDS, spread(5), 0)
    yield "histogram", (spread(3, 4), None, 3, -1.0, 1.5, False)
    yield "histogram", (spread(7), spread(7, low=1, seed=1), 3, 0.0, 0.0, True)


def order(name, args):
    return 0


def needs_data(name, args):
    return name not in ("searchsorted", "histogram")


def integer_calls(x, y):
    row = np.sort(x[0])
    yield "searchsorted", (row, y), np.searchsorted(row, y)
    yield "unique", (x, True, True, True, []), np.unique(x.ravel(), True, True, True)
    yield "unique_consecutive", (row, True, True), np.unique(row, False, True, True)
    yield "bincount", (x[0] % 9, None), np.bincount(x[0] % 9)
    yield "histogram", (x % 9, None, 4, 0.5, 8.5), np.histogram(x % 9, 4, (0.5, 8.5))[0]

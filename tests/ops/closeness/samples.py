import numpy as np

from samples import spread


def samples():
    x = spread(2, 3)
    y = x + np.array([0, 0.01, 1])
    yield "isclose", (x, y, 1e-3, 0.1, False)
    yield "allclose", (x, y, 1e-3, 2.0, False)
    yield "equal_all", (x, x.copy())
    yield "nextafter", (x, spread(3, seed=1))


def order(name, args):
    return 0 if name == "nextafter" else None

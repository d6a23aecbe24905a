import numpy as np

from samples import spread


def samples():
    between_poles = np.array([0.7, 2.6, 13.0, -1.45])
    for name in ("lgamma", "gammaln", "digamma"):
        yield name, (between_poles,)
    yield "polygamma", (between_poles, 1)
    yield "polygamma", (between_poles[:3], 2)
    yield "gammaincc", (spread(2, 3, low=0.3, high=4), spread(2, 3, low=0.3, high=4, seed=1))
    yield "erfinv", (spread(4, low=-0.9, high=0.9),)
    for name in ("i0", "i1"):
        yield name, (np.array([0.3, -1.2, 2.5]),)
        yield f"{name}e", (np.array([0.3, -1.2, 2.5, -30]),)
    yield "logit", (np.array([0.05, 0.3, 0.6, 1.2]), 0.1)

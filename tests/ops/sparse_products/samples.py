import numpy as np

from ops.sparse_tensors import LAYOUTS, stored
from samples import spread


def thinned(layout, *shape, seed=0):
    values = spread(*shape, seed=seed)
    return stored(values * (spread(*shape, seed=seed + 1) > -0.5), layout)


def samples():
    for layout in LAYOUTS:
        for batch, m, k, n in (((), 3, 4, 2), ((2,), 2, 2, 3), ((), 2, 0, 2)):
            x = thinned(layout, *batch, m, k)
            for make in (spread, lambda *shape, layout=layout: thinned(layout, *shape, seed=2)):
                y = make(*batch, k, n)
                yield "sparse_matmul", (x, y)
                yield "sparse_addmm", (make(*batch, m, n), x, y, 0.5, -2.0)
        yield "sparse_addmm", (spread(2), thinned(layout, 3, 4), spread(4, 2))
        yield "sparse_mv", (thinned(layout, 3, 4), spread(4))
    for batch, m, k, n in (((), 3, 2, 4), ((2,), 2, 3, 2), ((), 2, 0, 2)):
        mask = thinned("sparse_csr", *batch, m, n)
        yield "sparse_masked_matmul", (spread(*batch, m, k), spread(*batch, k, n), mask)
    attention = spread(1, 2, 2, 2), spread(1, 2, 3, 2), spread(1, 2, 3, 1)
    hidden = np.array([[1, 1, 0]], bool), np.array([[1, 1, 1], [0, 1, 0]], bool)
    for masks in ((None, None), hidden):
        yield "sparse_fused_attention", (*attention, thinned("sparse_csr", 2, 2, 3), *masks)


def order(name, args):
    return 1


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"

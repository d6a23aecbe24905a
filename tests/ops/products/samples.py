import numpy as np

from samples import spread


def samples():
    x, y = spread(2, 3), spread(2, 3, seed=1)
    yield "einsum", ([x, spread(3, 2)], "ij,jk->ik")
    yield "einsum", ([spread(2, 2), x, spread(3)], "ii,i...,...->...")
    yield "multi_dot", ([spread(2), x, spread(3, 2)],)
    yield "dot", (x, y)
    yield "cross", (x, y)
    yield "baddbmm", (spread(2, 2, 1), spread(2, 2, 2), spread(2, 2, 1, seed=1), 0.5, -2.0)
    yield "bilinear", (x, spread(2, 2), spread(2, 3, 2), spread(1, 2))
    yield "batch_fc", (spread(2, 1, 2), spread(2, 2, 2), spread(2, 2))


def integer_calls(x, y):
    yield "dot", (x, y), (x * y).sum(1, x.dtype)
    yield "cross", (x, y), np.roll(x * np.roll(y, -1, 0) - np.roll(x, -1, 0) * y, -1, 0)
    yield "multi_dot", ([x, y.T, x],), x @ y.T @ x
    yield "baddbmm", (x[0, :3], x[None], y.T[None], 2, 3), 2 * x[0, :3] + 3 * (x @ y.T)[None]


def differs_from_paddle(name, args):
    if name == "einsum" and len(args[0]) > 2:
        return "Paddle's op takes at most two tensors"
    return "Paddle has no CPU kernel" if name == "batch_fc" else None


def outputs_paddle_gives(name, args):
    return (0,)

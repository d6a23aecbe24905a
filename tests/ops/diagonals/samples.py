from samples import spread


def samples():
    yield "diagonal", (spread(2, 3), 1)
    yield "diagonal", (spread(2, 2, 3), -1, 2, 0)
    yield "trace", (spread(2, 3, 2), 1)
    yield "diag", (spread(2), -1, 0.5)
    yield "diag", (spread(2, 3), 1)
    yield "diag_embed", (spread(2, 2), 1, 2, 0)
    yield "fill_diagonal", (spread(5, 2), 0.5, 0, True)
    yield "fill_diagonal_tensor", (spread(2, 3), spread(2), 1)


def differs_from_paddle_gradient(name, args):
    lacking = name in ("diag_embed", "fill_diagonal_tensor")
    return "Paddle has no gradient for the diagonal" if lacking else None

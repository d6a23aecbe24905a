from samples import spread


def samples():
    for x, y, *flags in [
        ((2, 3), (3, 2), False, False),
        ((3, 2), (3, 2), True, False),
        ((2, 3), (2, 3), False, True),
        ((3, 2), (2, 3), True, True),
        ((3,), (3,), False, False),
        ((3,), (2, 2, 3), False, True),
        ((2, 3, 2), (3,), True, False),
        ((2, 2, 3), (3, 2), False, False),
        ((2, 3), (2, 3, 2), False, False),
        ((2, 1, 2, 1), (3, 2, 2), True, False),
        ((0, 3), (3, 2), False, False),
        ((2, 0), (0, 2), False, False),
    ]:
        yield "matmul", (spread(*x), spread(*y, seed=1), *flags)
    yield "bmm", (spread(2, 2, 3), spread(2, 3, 1))
    yield "mv", (spread(2, 3), spread(3))
    for x, y in [((2, 1), (2, 3)), ((2,), (3, 2))]:
        yield "kron", (spread(*x), spread(*y, seed=1))
    for shape, beta, alpha in [((2, 3), 1.0, 1.0), ((3,), 0.5, -2.0), ((2, 1), 0.0, 1.5)]:
        yield "addmm", (spread(*shape), spread(2, 2), spread(2, 3, seed=1), beta, alpha)
    yield "addmm", (spread(), spread(2, 2), spread(2, 1), 2.0, 0.0)
    yield "addmm", (spread(2, 3), spread(2, 0), spread(0, 3), 2.0, 1.0)
    yield "addmm", (spread(1, 3), spread(0, 2), spread(2, 3), 1.0, 1.0)


def differs_from_paddle(name, args):
    if name == "matmul" and args[0].ndim > args[1].ndim > 2:
        return "Paddle's gradient kernel raises when batches of different ranks broadcast"
    if name == "addmm" and args[0].ndim == 0:
        return "Paddle needs an input with one or two axes"
    return None

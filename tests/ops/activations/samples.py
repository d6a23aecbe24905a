from samples import spread


def samples():
    for shape in [(2, 3), (), (0, 2)]:
        yield "swiglu", (spread(*shape), spread(*shape, seed=1))
    for shape in [(2, 4), (2,), (0, 2), (2, 0)]:
        yield "swiglu", (spread(*shape), None)


def differs_from_paddle(name, args):
    if name == "swiglu" and args[0].ndim == 0:
        return "Paddle needs an axis"
    return None

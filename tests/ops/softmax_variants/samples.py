from samples import spread


def samples():
    yield "fused_softmax_mask", (spread(1, 2, 2, 3), spread(1, 1, 2, 3))
    yield "fused_softmax_mask_upper_triangle", (spread(1, 1, 3, 3),)
    yield "gumbel_softmax", (spread(2, 3), 0.7, False, -1)
    yield "gumbel_softmax", (spread(3, 2), 1.0, True, 0)


def is_random(name, args):
    return name == "gumbel_softmax"


def differs_from_paddle(name, args):
    if name == "fused_softmax_mask_upper_triangle":
        return "Paddle has no CPU kernel"
    return "the generators differ" if name == "gumbel_softmax" else None

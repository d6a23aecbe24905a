from samples import spread


def samples():
    yield "max_pool2d_v2", (spread(1, 2, 3, 2), [2, 2], [1, 1], [0, 0], "NHWC")
    counts = spread(2, 2, seed=1)
    yield "cvm", (spread(2, 3, low=0.2), counts, True)
    yield "cvm", (spread(2, 4), counts, False)
    yield (
        "fused_seqpool_cvm",
        ([spread(2, 2, 3, low=0.2), spread(2, 3, low=0.2)], counts, "SUM", 0.5),
    )


def differs_from_paddle(name, args):
    return None if name == "cvm" else "Paddle has no CPU kernel"


def differs_from_paddle_gradient(name, args):
    return "Paddle gives `cvm` no gradient, where ours is zero"

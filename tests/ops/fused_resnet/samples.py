from samples import spread


def norm(*shape, seed=0):
    """A scale, a bias, a running mean and a running variance."""
    ranges = [(0.5, 2), (-0.5, 0.5), (-1, 1), (0.5, 2)]
    return [
        spread(*shape, low=low, high=high, seed=seed + i) for i, (low, high) in enumerate(ranges)
    ]


def samples():
    yield "fused_batch_norm_act", (spread(3, 2), *norm(2), 0.9, 1e-3, "relu")
    yield (
        "fused_bn_add_activation",
        (spread(1, 1, 3, 2), spread(1, 1, 3, 2, seed=1), *norm(2), 0.9, 1e-3, "relu"),
    )
    x, z = spread(1, 1, 3, 2), spread(1, 1, 3, 1)
    main, shortcut = (spread(2, 1, 1, 2), *norm(2)), (spread(2, 1, 1, 1), *norm(2, seed=1))
    yield "resnet_unit", (x, *main, z, *shortcut, 1, 1, 0, 1, 1, 0.9, 0.1, "NHWC", False, True)
    stages = [
        each for seed in (0, 1) for each in (spread(2, 2, 1, 1, seed=seed), *norm(2, seed=seed))
    ]
    yield (
        "resnet_basic_block",
        (spread(1, 2, 1, 3), *stages, *[None] * 5, *[1] * 3, *[0] * 3, *[1] * 4, 0.9, 0.1),
    )


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"

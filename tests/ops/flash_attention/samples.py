from samples import spread


def samples():
    qkv = spread(1, 2, 2, 2), spread(1, 3, 1, 2), spread(1, 3, 1, 2, seed=1)
    yield "flash_attn", (*qkv, None, None, 0.0, True)
    yield "flash_attn", (*qkv, None, spread(2, 3), 0.3, False)
    yield "flash_attn_qkvpacked", (spread(1, 2, 3, 1, 2), None, None, 0.0, True)


def is_random(name, args):
    return True


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"

import numpy as np

from samples import spread

UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"


def samples():
    for shape, dtype, seed in [([2, 3], "float64", 0), ([], "float32", 3), ([0, 2], "float32", 0)]:
        yield "uniform", (shape, dtype, -1.0, 2.0, seed, "cpu")
        yield "gaussian", (shape, 1.0, 2.0, seed, dtype, "cpu")
    for mode in (UPSCALE, DOWNGRADE):
        for p, is_test in [(0.4, False), (0.4, True), (0.0, False), (1.0, False)]:
            yield "dropout", (spread(2, 4), None, p, is_test, mode, 0, False)
    yield "dropout", (spread(8), None, 0.5, False, UPSCALE, 5, True)
    yield "dropout", (spread(8), np.array([5], "int32"), 0.5, False, UPSCALE, 0, False)
    yield "dropout", (spread(), None, 0.1, False, UPSCALE, 0, False)
    yield "dropout", (spread(0, 2), None, 0.5, False, UPSCALE, 0, False)


def differs_from_paddle(name, args):
    if name in ("uniform", "gaussian") or (name == "dropout" and 0 < args[2] < 1 and not args[3]):
        return "the generators differ"
    return None

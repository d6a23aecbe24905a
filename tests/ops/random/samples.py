"""Ranges, filled tensors and the random ops."""

import numpy as np

from samples import spread

UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"


def samples():
    for bounds, dtype in [
        ((0.0, 1.0, 0.25), "float64"),
        ((0.0, 0.3, 0.1), "float32"),
        ((5, -2, -3), "int64"),
        ((1, 4, 1), "int32"),
        ((3, 3, 1), "int64"),
    ]:
        yield "arange", (*(np.array([each], dtype) for each in bounds), dtype, None)
    yield "full_like", (spread(2, 3), 1.5, "float64", "cpu")
    yield "full_like", (spread(), 7, "int32", "cpu")
    yield "full_like", (spread(0, 2), 1.0, "float32", "cpu")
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

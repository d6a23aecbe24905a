import numpy as np

from samples import spread


def samples():
    scale, bias = spread(4, seed=1), spread(4, seed=2)
    yield "group_norm", (spread(1, 4, 1, 2), scale, bias, 1e-3, 2, "NCHW")
    yield "group_norm", (spread(2, 1, 2, 4), None, None, 1e-3, 2, "NHWC")
    yield "instance_norm", (spread(2, 2, 3), spread(2), spread(2, seed=1), 1e-3)
    yield "normalize_groups", (spread(1, 4, 2), scale, bias, 1e-3, 2)
    yield "normalize_groups_last", (spread(1, 2, 4), scale, bias, np.array([0, 0, 1, 1]), 1e-3, 2)
    yield "normalize_groups_flat", (spread(2, 1, 4), scale[None], bias[None], 1e-3)
    yield "normalize_rms", (spread(2, 4), scale, bias, 1e-3)
    x, residual = spread(2, 4), spread(2, 4, seed=1)
    yield "rms_norm", (x, None, None, scale, None, 1e-3, 1, 0.0, 0, 0.0, 0.0)
    yield "rms_norm", (x, spread(4), residual, scale, bias, 1e-3, 1, 0.0, 0, 0.0, 0.0)
    yield "row_length", (x,)
    yield "multiply_add", (x, scale, spread(2, 1))
    yield "affine_channel", (spread(2, 4, 1, 2), scale, bias, "NCHW")
    yield "affine_channel", (x, scale, bias)


def differs_from_paddle(name, args):
    if name.startswith("normalize_") or name in ("row_length", "multiply_add"):
        return "Paddle has no such op"
    if name == "rms_norm":
        return "the installed Paddle has another op of this name"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "group_norm" and args[1] is None:
        return "Paddle's gradient is wrong without a scale"
    return None

"""Interpolation and sampling."""

import numpy as np

from samples import spread


def resizing(x, sizes, method, align_corners=False, align_mode=0, layout="NCHW", out_size=None):
    attributes = layout, *[0, 0, 0, *sizes][-3:], [], method, align_corners, align_mode
    return x, out_size, None, None, *attributes


def samples():
    yield "interpolate", resizing(spread(2, 1, 2, 3), [3, 2], "bilinear")
    yield "nearest_interp", resizing(spread(2, 1, 2, 3), [3, 2], "nearest")
    yield "linear_interp", resizing(spread(2, 2, 3), [4], "linear", align_mode=1)
    yield "bilinear_interp", resizing(spread(2, 2, 3, 1), [3, 2], "bilinear", True, 1, "NHWC")
    sizes = np.array([3, 2], "int32")
    yield "bilinear_interp", resizing(spread(1, 1, 2, 3), [], "bilinear", out_size=sizes)
    yield "bicubic_interp", resizing(spread(2, 1, 2, 3), [3, 4], "bicubic")
    yield "trilinear_interp", resizing(spread(1, 1, 2, 2, 3), [3, 2, 2], "trilinear")
    points = spread(2, 1, 3, 2, low=-1.4, high=1.4, seed=1)
    yield "grid_sample", (spread(2, 2, 2, 3), points)
    yield "grid_sample", (spread(1, 1, 3, 2), points[:1], "bicubic", "border")
    far = spread(1, 1, 1, 2, 3, seed=1)
    yield "grid_sample", (spread(1, 1, 2, 3, 2), far, "bilinear", "reflection", False)
    yield "affine_grid", (spread(2, 2, 3), [2, 1, 2, 3])


def needs_data(name, args):
    return name.endswith("_interp") and args[1] is not None


def differs_from_paddle(name, args):
    if name == "interpolate" or (name == "grid_sample" and "bicubic" in args[2:]):
        return "Paddle lacks it"
    return None


def integer_calls(x, y):
    yield "interpolate", resizing(x[None], [140], "nearest"), np.repeat(x[None], 2, -1)

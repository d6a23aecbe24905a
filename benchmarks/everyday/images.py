"""Convolutions, and the ops that pool, resize and cut up images."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch.nn import functional

from opwright import ops

# For each op: a title, the images, the filters, the stride, the padding and the groups.
CONVOLUTIONS = {
    "conv2d_transpose": [
        ("3 x 3, 64 channels", (4, 64, 28, 28), (64, 64, 3, 3), 1, 1, 1),
        ("4 x 4, stride 2, 128 to 64 channels", (4, 128, 16, 16), (128, 64, 4, 4), 2, 1, 1),
        ("2 x 2, stride 2, 128 to 64 channels", (4, 128, 28, 28), (128, 64, 2, 2), 2, 0, 1),
        ("4 x 4, stride 2, 64 to 3 channels", (4, 64, 32, 32), (64, 3, 4, 4), 2, 1, 1),
        ("4 x 4, stride 2, 4 groups of 32", (4, 128, 16, 16), (128, 32, 4, 4), 2, 1, 4),
        ("3 x 3, 16 groups of 8", (4, 128, 28, 28), (128, 8, 3, 3), 1, 1, 16),
    ],
    "depthwise_conv2d": [
        ("3 x 3, 128 channels", (8, 128, 28, 28), (128, 1, 3, 3), 1, 1, 128),
        ("5 x 5, stride 2, 96 channels", (4, 96, 56, 56), (96, 1, 5, 5), 2, 2, 96),
        ("3 x 3, 64 to 128 channels", (4, 64, 28, 28), (128, 1, 3, 3), 1, 1, 64),
    ],
    "depthwise_conv2d_transpose": [
        ("4 x 4, stride 2, 64 channels", (4, 64, 28, 28), (64, 1, 4, 4), 2, 1, 64),
    ],
    "conv3d": [
        ("3 x 3 x 3, 32 channels", (2, 32, 8, 28, 28), (32, 32, 3, 3, 3), 1, 1, 1),
        ("3 x 3 x 3, 3 to 32 channels", (2, 3, 8, 56, 56), (32, 3, 3, 3, 3), 1, 1, 1),
        ("3 x 3 x 3, stride 2, 32 to 64 channels", (2, 32, 16, 28, 28), (64, 32, 3, 3, 3), 2, 1, 1),
        ("1 x 1 x 1, 64 to 128 channels", (2, 64, 8, 28, 28), (128, 64, 1, 1, 1), 1, 0, 1),
        ("3 x 3 x 3, 4 groups of 16", (2, 64, 8, 14, 14), (64, 16, 3, 3, 3), 1, 1, 4),
        ("3 x 3 x 3, 16 groups of 8", (2, 128, 8, 14, 14), (128, 8, 3, 3, 3), 1, 1, 16),
        ("3 x 3 x 3, depthwise", (2, 64, 8, 28, 28), (64, 1, 3, 3, 3), 1, 1, 64),
    ],
    "conv3d_transpose": [
        ("3 x 3 x 3, 32 channels", (2, 32, 8, 28, 28), (32, 32, 3, 3, 3), 1, 1, 1),
        ("2 x 2 x 2, stride 2, 64 to 32 channels", (2, 64, 8, 14, 14), (64, 32, 2, 2, 2), 2, 0, 1),
        ("4 x 4 x 4, stride 2, 2 groups of 32", (2, 64, 4, 14, 14), (64, 32, 4, 4, 4), 2, 1, 2),
        ("4 x 4 x 4, stride 2, depthwise", (2, 32, 8, 14, 14), (32, 1, 4, 4, 4), 2, 1, 32),
    ],
}


def convolutions(draw: Any) -> Iterator[Any]:
    for name, rows in CONVOLUTIONS.items():
        for title, images, filters, stride, padding, groups in rows:
            axes = len(images) - 2
            ours = partial(
                getattr(ops, name),
                strides=[stride] * axes,
                paddings=[padding] * axes,
                groups=groups,
            )
            peer = getattr(functional, f"conv{'_transpose' * ('transpose' in name)}{axes}d")
            theirs = partial(peer, stride=stride, padding=padding, groups=groups)
            yield f"{name}, {title}", ours, theirs, [draw(images), draw(filters)]


def cases() -> Iterator[Any]:
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    yield from convolutions(draw)
    for kind in ("max", "avg"):
        windows = [2] * 3, [2] * 3, [0] * 3, False, True, "NCDHW", kind, False, False, "EXPLICIT"
        yield (
            f"pool3d, {kind} of 2 x 2 x 2",
            lambda x, windows=windows: ops.pool3d(x, *windows),
            partial(getattr(functional, f"{kind}_pool3d"), kernel_size=2),
            [draw((2, 32, 16, 56, 56))],
        )
    yield (
        "bilinear_interp, 56 x 56 to 112 x 112",
        lambda x: ops.bilinear_interp(x, None, None, None, scale=[2, 2], align_corners=True),
        partial(functional.interpolate, scale_factor=2, mode="bilinear", align_corners=True),
        [draw((4, 32, 56, 56))],
    )
    for images in [(4, 32, 56, 56), (4, 3, 128, 128)]:
        line = np.linspace(-1, 1, images[2], dtype=np.float32)
        grid = np.stack(np.meshgrid(line, line), -1) + draw((4, *images[2:], 2)) / 20
        yield (
            f"grid_sample, {images[1]} channels",
            ops.grid_sample,
            partial(functional.grid_sample, align_corners=True),
            [draw(images), grid],
        )
    yield (
        "unfold, 3 x 3",
        lambda x: ops.unfold(x, [3, 3], [1, 1], [1, 1], [1, 1]),
        partial(functional.unfold, kernel_size=3, padding=1),
        [draw((4, 32, 56, 56))],
    )

"""Norms, in both data formats and along inner and outer axes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opwright import ops


def draw(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def layers() -> Iterator[tuple[Any, ...]]:
    for n, c, side in [(8, 256, 32), (32, 512, 7)]:
        yield (
            f"group_norm, NCHW, {n} x {c} x {side} x {side}",
            lambda x, w, b: ops.group_norm(x, w, b, 1e-5, 32),
            lambda x, w, b: F.group_norm(x, 32, w, b),
            draw((n, c, side, side), (c,), (c,)),
        )
        yield (
            f"group_norm, NHWC, {n} x {side} x {side} x {c}",
            lambda x, w, b: ops.group_norm(x, w, b, 1e-5, 32, "NHWC"),
            lambda x, w, b: F.group_norm(x.permute(0, 3, 1, 2), 32, w, b).permute(0, 2, 3, 1),
            draw((n, side, side, c), (c,), (c,)),
        )
    images = draw((8, 64, 64, 64), (64,), (64,))
    yield (
        "instance_norm, 8 x 64 x 64 x 64",
        ops.instance_norm,
        lambda x, w, b: F.group_norm(x, 64, w, b),
        images,
    )
    for layout, column in [("NCHW", (64, 1, 1)), ("NHWC", (64,))]:
        yield (
            f"affine_channel, {layout}, 8 x 64 x 64 x 64",
            lambda x, w, b, layout=layout: ops.affine_channel(x, w, b, layout),
            lambda x, w, b, column=column: torch.addcmul(b.view(column), x, w.view(column)),
            images,
        )
    plain = (1e-6, 1, 0, 0, 0, 0)
    yield (
        "rms_norm, 2048 x 1024",
        lambda x, w: ops.rms_norm(x, None, None, w, None, *plain)[0],
        lambda x, w: F.rms_norm(x, (1024,), w, 1e-6),
        draw((2048, 1024), (1024,)),
    )
    yield (
        "rms_norm with a residual, 2048 x 1024",
        lambda x, r, w: ops.rms_norm(x, None, r, w, None, *plain)[0],
        lambda x, r, w: F.rms_norm(x + r, (1024,), w, 1e-6),
        draw((2048, 1024), (2048, 1024), (1024,)),
    )


def vector_norms() -> Iterator[tuple[Any, ...]]:
    matrix = draw((2048, 1024))
    for axis in (1, 0):
        for p in (2, 1, 3, np.inf):
            yield (
                f"p_norm, p = {p}, axis {axis} of 2048 x 1024",
                lambda x, p=p, axis=axis: ops.p_norm(x, p, axis),
                lambda x, p=p, axis=axis: torch.linalg.vector_norm(x, p, axis),
                matrix,
            )
        yield (
            f"norm, axis {axis} of 2048 x 1024",
            lambda x, axis=axis: ops.norm(x, axis, 1e-10, False)[0],
            lambda x, axis=axis: F.normalize(x, dim=axis),
            matrix,
        )
        yield (
            f"renorm, axis {axis} of 2048 x 1024",
            lambda x, axis=axis: ops.renorm(x, 2, axis, 5),
            lambda x, axis=axis: torch.renorm(x, 2, axis, 5),
            matrix,
        )
    yield (
        "p_norm, p = 2, axis 1 of 500,000 x 3",
        ops.p_norm,
        lambda x: torch.linalg.vector_norm(x, 2, 1),
        draw((500_000, 3)),
    )
    yield (
        "frobenius_norm, 2048 x 1024",
        lambda x: ops.frobenius_norm(x, [], False, True),
        torch.linalg.vector_norm,
        matrix,
    )
    yield "l1_norm, 2048 x 1024", ops.l1_norm, lambda x: x.abs().sum(), matrix
    yield "mean_all, 2048 x 1024", ops.mean_all, torch.mean, matrix
    yield "dist, 2048 x 1024", ops.dist, torch.dist, draw((2048, 1024), (2048, 1024))
    yield (
        "clip_by_norm, 2048 x 1024",
        lambda x: ops.clip_by_norm(x, 5),
        lambda x: x * (5 / torch.linalg.vector_norm(x).clamp(min=5)),
        matrix,
    )

    def spectral_norm(w: Any, u: Any, v: Any) -> Any:
        v = F.normalize(u @ w, dim=0)
        image = w @ v
        return w / (F.normalize(image, dim=0) @ image)

    arrays = draw((512, 2304), (512,), (2304,))
    yield "spectral_norm, 512 x 2304", ops.spectral_norm, spectral_norm, arrays


def products() -> Iterator[tuple[Any, ...]]:
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (4, 8, 128, 64), (4, 8, 128, 64)),
        ("bqhd,bkhd->bhqk", (4, 128, 8, 64), (4, 128, 8, 64)),
        ("btd,hdk->bhtk", (4, 128, 256), (8, 256, 32)),
        ("bi,bi->b", (8192, 128), (8192, 128)),
        ("bi,oij,bj->bo", (128, 64), (32, 64, 64), (128, 64)),
    ]:
        yield (
            f"einsum, {equation}",
            lambda *x, equation=equation: ops.einsum(x, equation)[0],
            lambda *x, equation=equation: torch.einsum(equation, *x),
            draw(*shapes),
        )


def cases() -> Iterator[tuple[Any, ...]]:
    yield from layers()
    yield from vector_norms()
    yield from products()

"""The losses. Labels get no gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from opwright import ops

Case = tuple[str, Callable[..., Any], Callable[..., Any], list[np.ndarray]]
rng = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def shares(*shape: int) -> np.ndarray:
    return rng.uniform(0.01, 0.99, shape).astype(np.float32)


def with_labels(title: str, ours: Any, theirs: Any, x: np.ndarray, y: np.ndarray) -> Case:
    return (
        f"`{title}`, {x.shape[0]} x {x.shape[1]}",
        lambda x, y: ours(x, y.detach()),
        lambda x, y: theirs(x, y.detach()),
        [x, y],
    )


def elementwise() -> Iterator[Case]:
    x, p, y = normal(1024, 1000), shares(1024, 1000), shares(1024, 1000)
    yield with_labels("bce_loss", ops.bce_loss, torch.nn.BCELoss(reduction="none"), p, y)
    yield with_labels(
        "log_loss",
        lambda p, y: ops.log_loss(p, y, 1e-4),
        lambda p, y: -y * torch.log(p + 1e-4) - (1 - y) * torch.log(1.0001 - p),
        p,
        y,
    )
    yield with_labels(
        "hinge_loss", ops.hinge_loss, lambda x, y: F.relu(1 - x * (2 * y - 1)), x, y.round()
    )
    yield with_labels(
        "huber_loss", lambda x, y: ops.huber_loss(x, y, 1), torch.nn.HuberLoss("none"), x, y
    )
    yield with_labels(
        "kldiv_loss",
        lambda x, y: ops.kldiv_loss(x, y, "batchmean"),
        torch.nn.KLDivLoss(reduction="batchmean"),
        x,
        y,
    )
    yield with_labels(
        "sigmoid_cross_entropy_with_logits",
        lambda x, y: ops.sigmoid_cross_entropy_with_logits(x, y, None),
        torch.nn.BCEWithLogitsLoss(reduction="none"),
        x,
        y,
    )
    yield "`identity_loss`, 1024 x 1000", ops.identity_loss, torch.mean, [p]
    yield (
        "`label_smooth`, 1024 x 1000",
        lambda y: ops.label_smooth(y, None, 0.1),
        lambda y: (y * 0.9).add_(1e-4),
        [y],
    )


def torch_arcface(x: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    moved = torch.cos(torch.acos(x.gather(1, label[:, None])) + 0.5)
    scores = (x * 64).scatter_(1, label[:, None], moved * 64)
    return F.cross_entropy(scores, label, reduction="none")[:, None]


def torch_hsigmoid(x: torch.Tensor, label: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    child = (label[:, None] + 2**14) >> torch.arange(14)
    scores = torch.bmm(F.embedding(child // 2 - 1, w), x[:, :, None])[:, :, 0]
    return F.binary_cross_entropy_with_logits(scores, (child % 2).float(), reduction="none").sum(
        1, True
    )


def of_classes() -> Iterator[Case]:
    for shape in [(1024, 1000), (256, 32000), (8, 21, 128, 128)]:
        yield (
            f"`nll_loss`, {' x '.join(map(str, shape))}",
            lambda x, label: ops.nll_loss(x, label, None)[0],
            F.nll_loss,
            [normal(*shape), rng.integers(0, shape[1], (shape[0], *shape[2:]))],
        )
    yield (
        "`margin_cross_entropy`, 128 x 10000",
        lambda x, label: ops.margin_cross_entropy(x, label)[1],
        torch_arcface,
        [shares(128, 10000) / 2, rng.integers(0, 10000, 128)],
    )
    yield (
        "`hsigmoid_loss`, 512 x 128, 16384 classes",
        lambda x, label, w: ops.hsigmoid_loss(x, label, w, None, None, None, 2**14, False)[0],
        torch_hsigmoid,
        [normal(512, 128), rng.integers(0, 2**14, 512), normal(2**14 - 1, 128) / 10],
    )


def torch_rnnt(x: torch.Tensor, label: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    """For sequences of full length. Within a frame, the recurrence is a logcumsumexp."""
    index = F.pad(F.pad(label, (0, 1))[:, None, :, None], (1, 0)).expand(*x.shape[:3], 2)
    blanks, emits = x.gather(3, index).unbind(3)
    runs = F.pad(emits[..., :-1].cumsum(2), (1, 0)).unbind(1)
    reach = runs[0] + blanks[:, 0]
    for run, blank in zip(runs[1:], blanks.unbind(1)[1:], strict=True):
        reach = run + (reach - run).logcumsumexp(1) + blank
    return -reach[:, -1]


def of_sequences() -> Iterator[Case]:
    for frames, batch, classes, length in [(200, 32, 32, 50), (100, 16, 2000, 20)]:
        lengths = [np.full(batch, frames), np.full(batch, length)]
        yield (
            f"`warpctc`, {frames} x {batch} x {classes}, {length} labels",
            ops.warpctc,
            lambda x, *rest: F.ctc_loss(x.log_softmax(2), *rest, reduction="none")[:, None],
            [normal(frames, batch, classes), rng.integers(1, classes, (batch, length)), *lengths],
        )
    yield (
        "`warprnnt`, 8 x 100 x 31 x 128",
        ops.warprnnt,
        torch_rnnt,
        [normal(8, 100, 31, 128), rng.integers(1, 128, (8, 30)), np.full(8, 100), np.full(8, 30)],
    )


def cases() -> Iterator[Case]:
    yield from elementwise()
    yield from of_classes()
    yield from of_sequences()

"""Scans and order statistics, along inner and outer axes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from opwright import ops


def cases() -> Iterator[tuple[Any, ...]]:
    # All differ, so that no tie decides a gradient, and their long products stay in range.
    steps = np.random.default_rng(0).permutation(1 << 19) - (1 << 18)
    values = (1 + steps / (1 << 23)).astype(np.float32)
    for shape, axis in [((512, 1024), 1), ((512, 1024), 0), ((1 << 19,), 0)]:
        where = f"axis {axis} of {' x '.join(map(str, shape))}"
        arrays = [values.reshape(shape)]
        functions = {
            "cumprod": (ops.cumprod, torch.cumprod),
            "logcumsumexp": (ops.logcumsumexp, torch.logcumsumexp),
            "cummax": (lambda x, a: ops.cummax(x, a)[0], lambda x, a: x.cummax(a)[0]),
            "cummin": (lambda x, a: ops.cummin(x, a)[0], lambda x, a: x.cummin(a)[0]),
            "kthvalue": (lambda x, a: ops.kthvalue(x, 99, a)[0], lambda x, a: x.kthvalue(99, a)[0]),
            "mode": (lambda x, a: ops.mode(x, a)[0], lambda x, a: x.mode(a)[0]),
            "nanmedian": (
                lambda x, a: ops.nanmedian(x, [a], False, "min")[0],
                lambda x, a: x.nanmedian(a)[0],
            ),
        }
        for name, pair in functions.items():
            if len(shape) == 1 and name == "cumprod":
                continue
            ours, theirs = (lambda x, f=f, axis=axis: f(x, axis) for f in pair)
            yield f"{name}, {where}", ours, theirs, arrays

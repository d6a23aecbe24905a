"""An op must give the same results for any strides, and the same types with no data at all."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

import opwright
from opwright import Tensor, _core
from opwright._call.boxed import NeedsData
from opwright.testing._comparison import compare
from opwright.testing._conditions import GUARDING_ENDS, stage
from opwright.testing._subject import Tensors
from opwright.testing._trial import Trial


def check_strides(trial: Trial, expected: Tensors) -> None:
    with stage("non-contiguous inputs, against contiguous ones"), GUARDING_ENDS.applied():
        inputs, seeds = (
            {n: _scattered(t) for n, t in d.items()} for d in (trial.inputs, trial.seeds)
        )
        compare(trial._replace(inputs=inputs, seeds=seeds).evaluate(), expected)


def check_meta(trial: Trial, expected: Tensors) -> None:
    with stage("the meta back end"), suppress(NeedsData):
        inputs, seeds = (
            {n: _core.meta_like(t) for n, t in d.items()} for d in (trial.inputs, trial.seeds)
        )
        compare(trial._replace(inputs=inputs, seeds=seeds).evaluate(), expected)


def _scattered(tensor: Tensor) -> Tensor:
    """The same values, reversed and transposed in guarded memory, with gaps between them."""
    if tensor.ndim == 0 or tensor.size == 0:
        return tensor
    values = tensor.numpy()
    room = np.full([2 * size + 1 for size in reversed(tensor.shape)], 77, values.dtype)
    every_other = (slice(-2, None, -2),) * tensor.ndim
    room[every_other] = values.T
    gapped = opwright.tensor(room, tensor.dtype)[every_other]
    return opwright.ops.transpose(gapped, list(reversed(range(tensor.ndim)))).detach()

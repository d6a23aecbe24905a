"""MPI's collectives on flat buffers, in the forms that every MPI library gets right.

Before version 4, which Open MPI 5 lacks, a count or a displacement is a 32-bit int. So what is
larger travels in parts.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opwright._dtypes import BY_NAME, INTEGERS
from opwright.dist._job import MPI

_MOST_BYTES = 1 << 30

# Unsigned sums wrap as those of one process do, whereas C leaves a signed overflow undefined.
SUMMED_AS = {
    **{name: getattr(MPI, f"UINT{8 * BY_NAME[name].itemsize}_T") for name in INTEGERS},
    "float32": MPI.FLOAT,
    "float64": MPI.DOUBLE,
}


def all_reduce(communicator: Any, sent: Any, total: Any, dtype: str, largest: bool) -> None:
    kind, combining = SUMMED_AS[dtype], MPI.MAX if largest else _sum_for(dtype)
    for addend, part in zip(parts_of(sent), parts_of(total), strict=True):
        communicator.Allreduce([addend, kind], [part, kind], combining)


def reduce_scatter(
    communicator: Any, sent: Any, total: Any, counts: Sequence[int], dtype: str
) -> None:
    """`counts` are of bytes, here and below."""
    kind, summing = SUMMED_AS[dtype], _sum_for(dtype)
    if len(sent) <= _MOST_BYTES:
        elements = [each // kind.size for each in counts]
        communicator.Reduce_scatter([sent, kind], [total, kind], elements, summing)
        return
    for root, run in enumerate(_runs(sent, counts)):
        totals = iter(parts_of(total))
        for addend in parts_of(run):
            part = [next(totals), kind] if root == communicator.rank else None
            communicator.Reduce([addend, kind], part, summing, root)


def all_gather(communicator: Any, sent: Any, whole: Any, counts: Sequence[int]) -> None:
    if len(whole) <= _MOST_BYTES:
        communicator.Allgatherv([sent, MPI.BYTE], [whole, counts, _starts(counts), MPI.BYTE])
    else:
        _trade(communicator, [sent] * len(counts), _runs(whole, counts))


def all_to_all(
    communicator: Any, sent: Any, outgoing: Sequence[int], received: Any, incoming: Sequence[int]
) -> None:
    """Never by Alltoallv, as a rank need not know whether the others' parts would fit it."""
    _trade(communicator, _runs(sent, outgoing), _runs(received, incoming))


def _trade(communicator: Any, outgoing: Sequence[Any], incoming: Sequence[Any]) -> None:
    requests = [
        start([part, MPI.BYTE], rank)
        for start, runs in ((communicator.Irecv, incoming), (communicator.Isend, outgoing))
        for rank, run in enumerate(runs)
        for part in parts_of(run)
    ]
    MPI.Request.Waitall(requests)


def _starts(counts: Sequence[int]) -> list[int]:
    return [0, *itertools.accumulate(counts)][:-1]


def _runs(buffer: Any, counts: Sequence[int]) -> list[Any]:
    return [buffer[at : at + count] for at, count in zip(_starts(counts), counts, strict=True)]


def parts_of(buffer: Any) -> list[Any]:
    return [buffer[at : at + _MOST_BYTES] for at in range(0, len(buffer), _MOST_BYTES)]


@functools.cache
def _sum_for(dtype: str) -> Any:
    """Open MPI's own sums of 8 and 16 bits saturate in its vector loops, and wrap in the rest."""

    def add(addend: Any, total: Any, _: object) -> None:
        sums = np.frombuffer(total, dtype)
        sums += np.frombuffer(addend, dtype)

    return MPI.Op.Create(add, commute=True) if BY_NAME[dtype].itemsize < 4 else MPI.SUM

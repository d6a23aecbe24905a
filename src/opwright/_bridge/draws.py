"""Ties an op's random numbers to one seed, so that running it again repeats them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opwright import _core, ops

_lock = threading.RLock()


def next_draw() -> int:
    return int(ops.uniform([], "float64", 0, 2.0**53, 0).item())


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Afterwards the generator goes on from a point that does not depend on `seed`."""
    with _lock:
        resume = next_draw()
        _core.seed(seed)
        try:
            yield
        finally:
            _core.seed(resume)

"""The generator behind the random ops."""

from __future__ import annotations

import operator

from opwright import _core


def seed(n: int) -> None:
    """Restart the random ops' generator, which all threads share.

    The same calls in the same order then give the same numbers, for any thread count. A forked
    child goes on from where its parent was; without a seed, each child has numbers of its own.
    """
    if not hasattr(n, "__index__"):
        raise TypeError(f"seed: n must be an int, but is {type(n).__name__}")
    value = operator.index(n)
    if not 0 <= value < 2**64:
        raise ValueError(f"seed: n must be in [0, 2**64), but is {value}")
    if _core.mode() & _core.TRACING:
        raise NotImplementedError("trace: a program cannot hold seed(); call it before the program")
    _core.seed(value)

"""The generator behind the random ops."""

from __future__ import annotations

import operator

from opwright import _core


def seed(n: int) -> None:
    """Restart the random ops' generator, which all threads share.

    The same calls in the same order then give the same numbers, for any thread count. A forked
    child goes on from where its parent was; without a seed, each child has numbers of its own.
    """
    _core.seed(_as_word("seed", "n", n))


def get_rng_state() -> int:
    """The whole state of the random ops' generator, for `set_rng_state` in any process."""
    _expect_untraced("get_rng_state")
    return _core.get_rng_state()


def set_rng_state(state: int) -> None:
    """Have the random ops draw what they did after `get_rng_state` gave `state`."""
    _core.set_rng_state(_as_word("set_rng_state", "state", state))


def _as_word(function: str, argument: str, given: int) -> int:
    if not hasattr(given, "__index__"):
        raise TypeError(f"{function}: {argument} must be an int, but is {type(given).__name__}")
    value = operator.index(given)
    if not 0 <= value < 2**64:
        raise ValueError(f"{function}: {argument} must be in [0, 2**64), but is {value}")
    _expect_untraced(function)
    return value


def _expect_untraced(function: str) -> None:
    if _core.mode() & _core.TRACING:
        raise NotImplementedError(
            f"trace: a program cannot hold {function}(); call it before the program"
        )

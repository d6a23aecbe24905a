"""Copies to other places, against NumPy."""

import numpy as np
import pytest

from ops.moves import HUGE, X, checks_of
from opwright import ops, tensor

# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "assign": (ops.assign, np.copy),
    "tile": (lambda x: ops.tile(x, [2, 1, 3, 2]), lambda x: np.tile(x, [2, 1, 3, 2])),
    "flip": (lambda x: ops.flip(x, [0, -1]), lambda x: np.flip(x, [0, -1])),
    "roll": (
        lambda x: ops.roll(x, [-HUGE - 1, 9, 1], [0, 2, 1]),
        lambda x: np.roll(x, [(-HUGE - 1) % 3, 9, 1], [0, 2, 1]),
    ),
    "roll_flat": (lambda x: ops.roll(x, [-11]), lambda x: np.roll(x, -11)),
    "tril": (lambda x: ops.tril(x, -1), lambda x: np.tril(x, -1)),
    "tril_all": (lambda x: ops.tril(x, 2**31 - 1), np.copy),
    "triu": (lambda x: ops.triu(x, 2), lambda x: np.triu(x, 2)),
}

BAD_CALLS = [
    ("tile", (X, [-1]), ValueError, "negative"),
    ("tile", (X, [HUGE]), ValueError, "too large"),
    ("flip", (X, [0, -2]), ValueError, "twice"),
    ("roll", (X, [1], [0, 1]), ValueError, "shifts"),
    ("tril", (tensor([1.0]), 0), ValueError, "2 axes"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)


TestMoves = checks_of(MOVES)

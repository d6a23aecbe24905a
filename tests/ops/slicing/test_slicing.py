"""Slicing and padding, against NumPy."""

import numpy as np
import pytest

from ops.moves import HUGE, SCALAR, X, checks_of, trainable
from opwright import ops


def set_window(x):
    x = x.copy()
    x[:, 4:0:-2] = x[0, 0].copy()
    return x


# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "pad": (
        lambda x: ops.pad(x, [0, 1, 2, 0, 3, 4], 1),
        lambda x: np.pad(x, [(0, 1), (2, 0), (3, 4)], constant_values=1),
    ),
    "slice": (lambda x: ops.slice(x, [2, 0], [-4, 1], [HUGE, 2], [], [0]), lambda x: x[1, :, -4:]),
    "strided_slice": (
        lambda x: ops.strided_slice(x, [1, 2], [HUGE, 1], [-HUGE, 9], [-2, HUGE]),
        lambda x: x[:, ::-2, 1:2],
    ),
    "set_value_with_tensor": (
        lambda x: ops.set_value_with_tensor(
            x, ops.slice(x, [0, 1], [0, 0], [1, 1], [], []), [4], [0], [-2], [1], [], []
        ),
        set_window,
    ),
}


def test_a_write_through_a_view_is_refused():
    y = trainable([1, 2, 3]) * 1
    with pytest.raises(RuntimeError, match="is a view"):
        ops.scale_(ops.slice(y, [0], [0], [2], [], []), 5.0)
    assert y.tolist() == [1, 2, 3]


BAD_CALLS = [
    ("pad", (X, [1, 1], 0), ValueError, "two widths"),
    ("pad", (X, [0, 0, -1, 0], 0), ValueError, "negative"),
    ("slice", (X, [0], [0, 0], [1], [], []), ValueError, "as long as axes"),
    ("slice", (X, [0, -2], [0, 0], [1, 1], [], []), ValueError, "twice"),
    ("slice", (X, [0], [0], [2], [], [0]), ValueError, "one element"),
    ("slice", (SCALAR, [0], [0], [1], [], []), IndexError, "0-d"),
    ("slice_grad", (X, SCALAR, [0], [0], [1], [], []), ValueError, "out_grad"),
    ("strided_slice", (X, [0], [0], [1], [0]), ValueError, "cannot be 0"),
    ("set_value_with_tensor", (X, X, [0], [1], [1], [0], [], []), ValueError, "broadcast"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)


TestMoves = checks_of(MOVES)

"""The ops whose result shares its input's memory."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from ops.moves import X, checks_of
from opwright import ops, tensor
from samples import spread


def test_reshape_is_a_view_exactly_where_numpy_makes_one():
    base = np.arange(96.0).reshape(4, 6, 4)
    for array in (base, base[::2], base[:, ::2], base[..., ::2], base.T, base[::-1, ::-1]):
        for shape in ([-1], [2, -1], [-1, 2], [2, 1, -1, 2], [array.shape[0], -1]):
            found = ops.reshape(opwright.from_dlpack(array), shape).numpy()
            assert_array_equal(found, array.reshape(shape))
            assert np.shares_memory(found, base) == np.shares_memory(array.reshape(shape), base)


def test_transposed_copies():
    array = spread(3, 131, 67)
    for perm in itertools.permutations(range(3)):
        assert_array_equal(tensor(array).transpose(perm).contiguous(), array.transpose(perm))


M, V = tensor(np.ones((2, 3))), tensor(np.ones(2))

MISTAKES = [
    ("reshape", (M, [4, -1]), ValueError, "cannot be reshaped"),
    ("reshape_grad", (M, V), ValueError, "as many elements"),
    ("transpose", (M, [0, 0]), ValueError, "twice"),
    ("transpose_grad", (M, [0]), ValueError, "each of 2 axes"),
]


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize(("name", "args", "error", "message"), MISTAKES)
def test_mistakes_name_the_op_and_the_argument(name, args, error, message, mode):
    with mode(), pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*args)


# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "squeeze": (lambda x: ops.squeeze(ops.unsqueeze(x, [0, 2]), [0]), lambda x: x[:, None]),
    "flatten": (lambda x: ops.flatten(x, 1, 2), lambda x: x.reshape(3, 35)),
}

BAD_CALLS = [
    ("squeeze", (X, [2]), IndexError, "axis"),
    ("unsqueeze", (X, [3]), IndexError, "axis"),
    ("unsqueeze", (X, [0] * 63), ValueError, "at most 64"),
    ("flatten", (X, 1, 0), ValueError, "comes after"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)


TestMoves = checks_of(MOVES)

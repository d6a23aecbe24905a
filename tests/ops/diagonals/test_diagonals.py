"""The diagonal ops, against NumPy."""

import itertools

import numpy as np
import pytest

from opwright import ops, tensor


def same(found, expected):
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 1, 2), (2, 0, 3)])
@pytest.mark.parametrize("offset", [-5, -2, -1, 0, 1, 3, 2**31 - 1])
def test_reading_and_filling(shape, offset):
    a = np.arange(1, 1 + np.prod(shape), dtype="int32").reshape(shape)
    x = tensor(a)
    for axes in itertools.permutations([0, 1, -1], 2):
        diagonal = a.diagonal(offset, *axes)
        same(ops.diagonal(x, offset, *axes), diagonal)
        same(ops.trace(x, offset, *axes), diagonal.sum(-1, "int32"))
        filled = ops.fill_diagonal_tensor(x, tensor(-diagonal), offset, *axes)
        same(filled, np.where(np.isin(a, diagonal), -a, a))


@pytest.mark.parametrize("offset", [-2, 0, 1])
def test_making_matrices(offset):
    a = np.arange(1.0, 7).reshape(2, 3)
    squares = np.stack([np.diag(row, offset) for row in a])
    same(ops.diag_embed(tensor(a), offset), squares)
    same(ops.diag_embed(tensor(a), offset, 2, 0), squares.transpose(2, 0, 1))
    same(ops.diag(tensor(a[0]), offset, 9), np.where(squares[0], squares[0], 9))
    same(ops.diag(tensor(a), offset), np.diag(a, offset))
    same(ops.diag(tensor(a[0, :0]), offset), np.diag(a[0, :0], offset))


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("shape", [(7, 3), (8, 3), (2, 4), (3, 1), (0, 2), (2, 0), (3, 3, 3)])
def test_fill_diagonal(shape, wrap):
    marks = np.zeros(shape, "int64")
    np.fill_diagonal(marks, 7, wrap)
    for offset in (-4, -1, 0, 1, 4):
        moved = marks @ np.eye(shape[-1], k=offset, dtype="int64")
        same(ops.fill_diagonal(tensor(0 * marks), 7, offset, wrap), moved)


def test_a_trace_of_narrow_integers_is_int64():
    same(ops.trace(ops.full([3, 3], 100, "int8")), np.int64(300))


X = ops.ones([2, 3, 3])


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("diagonal", (X, 0, 1, -2), ValueError, "must differ"),
        ("diagonal", (X, 0, 1, 3), IndexError, "axis"),
        ("trace", (X[0, 0],), ValueError, "2 or more axes"),
        ("diag", (X,), ValueError, "at most 2 axes"),
        ("diag_embed", (X[0, 0, 0],), ValueError, "must have an axis"),
        ("fill_diagonal", (X,), ValueError, "one size"),
        ("fill_diagonal_tensor", (X, X[0]), ValueError, "diagonal's shape"),
        ("fill_diagonal_tensor", (tensor([[1]]), tensor([0.5])), TypeError, "cannot hold"),
    ],
)
def test_errors(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*args)

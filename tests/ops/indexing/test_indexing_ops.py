"""Selecting and overwriting by indices and masks, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from ops.moves import HUGE, SCALAR, X, checks_of, iota, trainable
from ops.tenths import MANY, TENTH, assert_tenths, zero_indices
from opwright import ops, tensor
from opwright.testing import check_op

INDEX = np.array([2, -1, 0])
COLUMNS = np.array([[4], [0]])
MASK = np.arange(15).reshape(3, 5) % 3 == 1
REPEATS = np.array([2, 0, 1, 3, 0])


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "index_get": (
        lambda x: ops.index_get(x, [tensor(INDEX), tensor(COLUMNS, "int32")]),
        lambda x: x[INDEX, COLUMNS],
    ),
    "index_get_by_mask": (
        lambda x: ops.index_get(x, [tensor(MASK), tensor(COLUMNS)]),
        lambda x: x[MASK, COLUMNS],
    ),
    "index_put": (
        lambda x: ops.index_put(x, [tensor(INDEX), tensor(COLUMNS)], x[:, 1]),
        lambda x: assigned(x, (INDEX, COLUMNS), x[:, 1]),
    ),
    "index_put_by_mask": (
        lambda x: ops.index_put(x, [tensor(MASK)], x[0]),
        lambda x: assigned(x, MASK, x[0]),
    ),
    "index_select": (lambda x: ops.index_select(x, tensor(INDEX), -2), lambda x: x[:, INDEX]),
    "index_select_one": (lambda x: ops.index_select(x, tensor(1)), lambda x: x[1:2]),
    "index_select_strided": (lambda x: ops.index_select_strided(x, -1, 1), lambda x: x[:, -1]),
    "index_sample": (
        lambda x: ops.index_sample(x[0, :2], tensor(COLUMNS)),
        lambda x: np.take_along_axis(x[0, :2], COLUMNS, 1),
    ),
    "scatter": (lambda x: ops.scatter(x, tensor(INDEX), x), lambda x: assigned(x, INDEX, x)),
    "scatter_one": (lambda x: ops.scatter(x, tensor(1), x[2]), lambda x: x[[0, 2, 2]]),
    "scatter_few": (lambda x: ops.scatter(x, tensor([[1]]), x), lambda x: x[[0, 0, 2]]),
    "masked_select": (
        lambda x: ops.masked_select(x[..., :1], tensor(MASK[:, None])),
        lambda x: np.broadcast_to(x[..., :1], (3, 5, 5))[np.broadcast_to(MASK[:, None], (3, 5, 5))],
    ),
    "repeat_interleave": (lambda x: ops.repeat_interleave(x, 3, 1), lambda x: np.repeat(x, 3, 1)),
    "repeat_never": (lambda x: ops.repeat_interleave(x, 0, 1), lambda x: x[:, :0]),
    "repeat_0d": (lambda x: ops.repeat_interleave(x[1, 1, 1], 2, 0), lambda x: x[1, 1, [1, 1]]),
    "repeat_each": (
        lambda x: ops.repeat_interleave_with_tensor_index(x, tensor(REPEATS), -2),
        lambda x: np.repeat(x, REPEATS, 1),
    ),
    "repeat_all": (
        lambda x: ops.repeat_interleave_with_tensor_index(x, tensor(2), 0),
        lambda x: np.repeat(x, 2, 0),
    ),
    "multiplex": (
        lambda x: ops.multiplex(list(x), tensor([[2], [0], [2]])),
        lambda x: x[[2, 0, 2], [0, 1, 2]],
    ),
}

TestMoves = checks_of(MOVES)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_index_add_adds_up_repeats(axis):
    x, key = iota(3, 4, 5), (slice(None),) * (axis % 3) + (INDEX,)
    found = ops.index_add(tensor(x), tensor(INDEX), tensor(x[key] + 1), axis)
    np.add.at(x, key, x[key] + 1)
    assert_array_equal(found.numpy(), x)


def test_scatter_without_overwrite_replaces_a_row_by_a_sum():
    found = ops.scatter(tensor([1, 2, 3]), tensor(INDEX), tensor([10, 20, 40]), False)
    assert found.tolist() == [40, 2, 30]


@pytest.mark.parametrize("index", [[2, -1, 0], [[1]], 1])
@pytest.mark.parametrize("overwrite", [False, True])
def test_the_gradient_function_of_scatter_agrees_with_backward(index, overwrite):
    x, updates = trainable(iota(3, 2)), trainable(iota(2) if index == 1 else iota(4, 2))
    seed = tensor(iota(3, 2) + 1)
    expected = opwright.grad(ops.scatter(x, tensor(index), updates, overwrite), [x, updates], seed)
    found = ops.scatter_grad(tensor(index), updates, seed, overwrite)
    assert [each.tolist() for each in found] == [each.tolist() for each in expected]


def test_index_put_by_a_mask_has_every_order():
    indices = [tensor([True, False]), tensor([1, -1])]
    check_op(ops.index_put, tensor(iota(2, 2)), indices, tensor(iota(2)), order=2)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_accumulate_in_float32(dtype):
    found = ops.index_put(tensor([0], dtype), [zero_indices(4096)], tensor(1, dtype), True)
    assert (found.dtype, found.item()) == (dtype, 4096)


def test_a_long_sum_stays_accurate():
    found = ops.index_add(tensor([TENTH]), zero_indices(MANY), ops.full([MANY], TENTH))
    assert_tenths(found.item(), MANY + 1)


def test_a_bad_index_leaves_the_target_as_it_was():
    x = tensor([1, 2, 3])
    with pytest.raises(IndexError):
        ops.index_put_(x, [tensor([0, 3])], tensor(9))
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(), (0,), (7,), (2, 0), (30, 40, 50)])
@pytest.mark.parametrize("dtype", ["bool", "float16", "float64"])
def test_nonzero(shape, dtype):
    x = np.random.default_rng(0).choice([0, -0.0, 0.5, np.nan], shape).astype(dtype)
    assert_array_equal(ops.nonzero(tensor(x)).numpy(), np.argwhere(x), strict=True)


ONE, TWO = tensor([0]), tensor([0, 1])

BAD_CALLS = [
    ("index_get", (X, []), ValueError, "at least one"),
    ("index_get", (X, [ONE] * 3), IndexError, "more axes"),
    ("index_get", (X, [ONE, tensor([3])]), IndexError, "axis 1 of size 3"),
    ("index_get", (X, [TWO, tensor([0, 1, 2])]), IndexError, "broadcast"),
    ("index_get", (X, [tensor([True])]), IndexError, "mask of shape"),
    ("index_get", (X, [SCALAR]), TypeError, "indices"),
    ("index_get_grad", (X, [ONE], X), ValueError, "out_grad"),
    ("index_get_grad", (X, [TWO > 0], X), ValueError, "out_grad"),
    ("index_put", (X, [ONE], X), ValueError, "value has shape"),
    ("index_put", (X, [TWO > 0], X), ValueError, "value has shape"),
    ("index_put", (X, [ONE], ONE), TypeError, "value"),
    ("index_put_grad", (X, [ONE], X, X), ValueError, "value has shape"),
    ("index_select", (X, tensor([2])), IndexError, "holds 2"),
    ("index_select_strided", (X, -4, 1), IndexError, "out of range"),
    ("index_sample", (X, tensor([[0]])), ValueError, "equally many rows"),
    ("index_add", (X, ONE, X), ValueError, "add_value must have shape"),
    ("index_add", (X, TWO, X.astype("int64")), TypeError, "add_value"),
    ("index_add", (X, TWO > 0, X), TypeError, "index must be"),
    ("scatter", (X, tensor([0, 0, 0]), X), ValueError, "3 rows"),
    ("scatter", (X, TWO > 0, X), TypeError, "index must be"),
    ("scatter_grad", (TWO > 0, X, X), TypeError, "index must be"),
    ("masked_select", (X, X), TypeError, "bool"),
    ("masked_select", (X, TWO > 0), ValueError, "broadcast"),
    ("repeat_interleave", (X, -1, 0), ValueError, "negative"),
    ("repeat_interleave_with_tensor_index", (X, tensor([1, -1]), 0), ValueError, "negative"),
    ("repeat_interleave_with_tensor_index", (X, TWO, 1), ValueError, "repeats must have shape"),
    ("repeat_positions", (tensor([HUGE, 1]),), ValueError, "too many"),
    ("multiplex", ([X, X], TWO), ValueError, "index must have shape"),
    ("multiplex", ([X, X], tensor([[2]])), IndexError, "holds 2"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)

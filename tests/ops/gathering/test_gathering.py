"""Reading and writing at indices, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import evaluate, values
from ops.moves import HUGE, SCALAR, X, checks_of, iota, trainable
from ops.tenths import MANY, TENTH, assert_tenths, zero_indices
from opwright import ops, sparse, tensor
from opwright._dtypes import BY_NAME

DTYPES = list(BY_NAME)
INDEX = np.array([3, -1, 0, 3])
COORDINATES = np.array([[[2, 4], [0, -1]], [[2, 4], [1, 1]]])
ALONG = np.arange(3 * 2 * 7).reshape(3, 2, 7) * 3 % 5


def put_along(x):
    x = x.copy()
    np.put_along_axis(x, ALONG, x[:, :2].copy(), 1)
    return x


# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "gather": (lambda x: ops.gather(x, tensor(INDEX), 1), lambda x: x[:, INDEX]),
    "gather_last": (lambda x: ops.gather(x, tensor(INDEX), -1), lambda x: x[..., INDEX]),
    "gather_nd": (
        lambda x: ops.gather_nd(x, tensor(COORDINATES)),
        lambda x: x[COORDINATES[..., 0], COORDINATES[..., 1]],
    ),
    "take_along_axis": (
        lambda x: ops.take_along_axis(x, tensor(ALONG), -2),
        lambda x: np.take_along_axis(x, ALONG, 1),
    ),
    "put_along_axis": (
        lambda x: ops.put_along_axis(x, tensor(ALONG), ops.slice(x, [1], [0], [2], [], []), 1),
        put_along,
    ),
}


@pytest.mark.parametrize("shape", [(1, 301, 700), (300, 301, 1), (5, 301, 300)])
def test_large_gathers_and_their_gradients(shape):
    rng = np.random.default_rng(0)
    x, index = trainable(iota(*shape)), rng.integers(-301, 301, 411)
    out = ops.gather(x, tensor(index), 1)
    np.testing.assert_array_equal(out.numpy(), x.numpy()[:, index])
    expected = np.zeros(shape)
    np.add.at(expected, (slice(None), index), out.numpy())
    np.testing.assert_array_equal(opwright.grad(out, x, out.detach())[0].numpy(), expected)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_repeated_indices_add_up(dtype):
    x, updates = tensor([1, 2, 3], dtype), tensor([10, 20, 30], dtype)
    assert ops.scatter_nd_add(x, tensor([[2], [0], [-1]]), updates).tolist() == [21, 2, 43]
    index = tensor([2, 0, -1])
    assert ops.put_along_axis(x, index, updates, 0, "add").tolist() == [21, 2, 43]
    assert ops.put_along_axis(x, index, updates, 0, "add", False).tolist() == [20, 2, 40]


def test_only_the_last_of_repeated_assignments_has_a_gradient():
    arr, values = trainable([1, 2, 3]), trainable([10, 20, 30])
    out = ops.put_along_axis(arr, tensor([2, 0, -1]), values, 0)
    assert out.tolist() == [20, 2, 30]
    grads = opwright.grad(out, [arr, values], tensor([1, 10, 100], "float64"))
    assert [each.tolist() for each in grads] == [[0, 10, 0], [0, 1, 100]]


def test_the_gradient_of_assignments_needs_no_data():
    arr, indices = ops.full([3, 4], 0, "float32", "meta"), ops.full([3, 2], 0, "int64", "meta")
    grads = ops.put_along_axis_grad(arr, indices, arr[:, :2], arr, arr, 1)
    assert [each.shape for each in grads] == [(3, 4), (3, 2)]


def test_put_along_axis_broadcasts_its_values():
    out = ops.put_along_axis(tensor(iota(2, 3)), tensor([[0, 2], [1, 0]]), tensor([8.0, 9.0]), -1)
    assert out.tolist() == [[8, 1, 9], [9, 8, 5]]


ROW = tensor([[0, 1]])

BAD_CALLS = [
    ("gather", (X, tensor([2])), IndexError, "holds 2"),
    ("gather", (X, tensor([-3])), IndexError, "holds -3"),
    ("gather", (X, tensor([0.0])), TypeError, "index"),
    ("gather", (X, ROW), ValueError, "index"),
    ("gather", (tensor(iota(0, 2)), tensor([0])), IndexError, "size 0"),
    ("gather_grad", (X, tensor([0, 2]), X), IndexError, "holds 2"),
    ("gather_nd", (X, tensor([[0, 3]])), IndexError, "axis 1 of size 3"),
    ("gather_nd", (X, tensor([0, 0, 0])), ValueError, "at most 2"),
    ("scatter_nd_add", (X, ROW, X), ValueError, "updates"),
    ("scatter_nd_add", (X, ROW, tensor([1])), TypeError, "updates"),
    ("scatter_nd_add_grad", (ROW, X, X), ValueError, "updates"),
    ("take_along_axis", (X, tensor([0]), 0), ValueError, "as many axes"),
    ("take_along_axis", (X, tensor([[0], [0], [0]]), 1), ValueError, "no longer"),
    ("take_along_axis", (X, tensor([[HUGE]]), 1), IndexError, "out of range"),
    ("put_along_axis", (X, ROW, X, 1), ValueError, "values"),
    ("put_along_axis", (ROW, ROW, ROW, 1, "mean"), NotImplementedError, "needs floats"),
    ("put_along_axis", (X, ROW, SCALAR, 1, "plus"), ValueError, "'plus'"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)


TestMoves = checks_of(MOVES)


@pytest.mark.parametrize("width", [1, 300])
def test_rows_with_few_terms_beside_rows_with_many(width):
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(6), [128, 129, 0, 1000, 3, 500]))
    table, g = rng.normal(size=(6, width)), rng.normal(size=(len(ids), width))
    expected = np.zeros_like(table)
    np.add.at(expected, ids, g)
    added = ops.scatter_nd_add(tensor(table, "float32"), tensor(ids[:, None]), tensor(g, "float32"))
    assert_allclose(values(added), table + expected, atol=1e-4)
    expected[5] = 0
    _, found = evaluate(lambda x: ops.embedding(tensor(ids), x, 5), [table], g)
    assert_allclose(found, expected, atol=1e-4)


def test_scattering_onto_one_element():
    start, tenths = tensor([TENTH]), ops.full([MANY], TENTH)
    assert_tenths(ops.scatter_nd_add(start, zero_indices(MANY, 1), tenths).item(), MANY + 1)
    assert_tenths(ops.put_along_axis(start, zero_indices(MANY), tenths, 0, "add").item(), MANY + 1)
    assert_tenths(
        ops.put_along_axis(start, zero_indices(MANY), tenths, 0, "add", False).item(), MANY
    )
    assert_tenths(sparse.coo(zero_indices(1, MANY), tenths).values().item(), MANY)

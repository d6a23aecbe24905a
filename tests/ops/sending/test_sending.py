"""Passing rows along edges, against a loop over the nodes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from ops.moves import X, trainable
from opwright import ops, tensor

REDUCTIONS = {"SUM": np.sum, "MEAN": np.mean, "MAX": np.max, "MIN": np.min}
MESSAGES = {"ADD": np.add, "MUL": np.multiply}
SOURCE, TARGET = np.array([0, 3, 3, 1, 2, 0]), np.array([3, 0, 3, 3, 1, 0])
EDGES = tensor(SOURCE), tensor(TARGET, "int32")


def draw(*shape, dtype="float64"):
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(dtype)


def received(messages, reduce_op, count):
    out = np.zeros((count, *messages.shape[1:]), messages.dtype)
    for node in set(TARGET):
        out[node] = REDUCTIONS[reduce_op](messages[node == TARGET], 0)
    return out


@pytest.mark.parametrize(
    ("reduce_op", "dtype"),
    [
        (reduce_op, dtype)
        for reduce_op in REDUCTIONS
        for dtype in ("float16", "float64", "int32")
        if (reduce_op, dtype) != ("MEAN", "int32")
    ],
)
@pytest.mark.parametrize(("x_row", "y_row"), [((), ()), ((3,), ()), ((3,), (2, 1)), ((0,), (1,))])
def test_values(reduce_op, dtype, x_row, y_row):
    def check(found, messages, count):
        assert_allclose(found.numpy(), received(messages, reduce_op, count), 1e-3, strict=True)

    x, y = draw(5, *x_row, dtype=dtype), draw(6, *y_row, dtype=dtype)
    check(ops.send_u_recv(tensor(x), *EDGES, reduce_op), x[SOURCE], 5)
    check(ops.segment_pool(tensor(y), EDGES[1], reduce_op), y, 4)
    for message_op, combine in MESSAGES.items():
        messages = np.stack([combine(a, b) for a, b in zip(x[SOURCE], y, strict=True)])
        found = ops.send_ue_recv(tensor(x), tensor(y), *EDGES, message_op, reduce_op, [7])
        check(found, messages, 7)
        pairs = np.stack([combine(x[a], y[b]) for a, b in zip(SOURCE, TARGET, strict=True)])
        found = ops.send_uv(tensor(x), tensor(y), *EDGES, message_op)
        assert_array_equal(found.numpy(), pairs, strict=True)


@pytest.mark.parametrize("message_op", MESSAGES)
@pytest.mark.parametrize("reduce_op", REDUCTIONS)
def test_gradients_are_those_of_the_unfused_ops(message_op, reduce_op):
    x, y, seed = trainable(draw(4, 3) // 6), trainable(draw(6, 1) // 6), tensor(draw(4, 3))
    messages = x[SOURCE] * y if message_op == "MUL" else x[SOURCE] + y
    how = {"SUM": "add", "MEAN": "mean", "MAX": "amax", "MIN": "amin"}[reduce_op]
    places = tensor(np.tile(TARGET[:, None], 3))
    unfused = ops.put_along_axis(ops.full_like(x, 0), places, messages, 0, how, False)
    expected = opwright.grad(unfused, [x, y], seed)
    out = ops.send_ue_recv(x, y, *EDGES, message_op, reduce_op)
    direct = ops.send_ue_recv_grad(x, y, *EDGES, None, None, seed, message_op, reduce_op)
    for found in (opwright.grad(out, [x, y], seed), direct):
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-12)


def test_infinities_and_nans_are_not_taken_for_no_message():
    found = ops.segment_pool(tensor([-np.inf, 1, np.nan]), tensor([0, 2, 2]), "MAX")
    assert_array_equal(found.numpy(), [-np.inf, 0, np.nan])


def test_a_mean_does_not_overflow_float16():
    found = ops.segment_pool(ops.full([4], 60000, "float16"), tensor([0] * 4), "MEAN")
    assert (found.dtype, found.tolist()) == ("float16", [60000])


@pytest.mark.parametrize("reduce_op", REDUCTIONS)
def test_no_edges(reduce_op):
    none = ops.full([0], 0, "int64")
    assert ops.send_u_recv(X, none, none, reduce_op).tolist() == [[0] * 3] * 2
    assert ops.segment_pool(X[:0], none, reduce_op).shape == (0, 3)


ONE, TWO = tensor([0]), tensor([0, 1])

BAD_CALLS = [
    ("send_u_recv", (X, ONE, TWO), ValueError, "both have shape"),
    ("send_u_recv", (X, ONE, tensor([2])), IndexError, "2"),
    ("send_u_recv", (TWO, tensor([-1]), ONE), IndexError, "-1"),
    ("send_u_recv", (X, ONE, ONE, "sum"), ValueError, "'sum'"),
    ("send_u_recv", (X, ONE, ONE, "SUM", [1, 2]), ValueError, "out_size"),
    ("send_u_recv", (TWO, ONE, ONE, "MEAN"), NotImplementedError, "needs floats"),
    ("send_ue_recv", (X, X, ONE, ONE), ValueError, "a row for each"),
    ("send_ue_recv", (X, X, TWO, TWO, "SUB"), ValueError, "'SUB'"),
    ("send_uv", (X, X, ONE, ONE, "SUB"), ValueError, "'SUB'"),
    ("send_uv", (X, X, ONE, TWO), ValueError, "both have shape"),
    ("segment_pool", (X, ONE), ValueError, "an id for each row"),
    ("segment_pool", (X, tensor([-1, 0])), ValueError, "negative"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)

"""Joining and cutting, against NumPy."""

import numpy as np
import pytest

import opwright
from ops.moves import HUGE, SCALAR, X, checks_of, iota, trainable
from opwright import ops, tensor

# Each takes a tensor or an array of shape (3, 5, 7).
MOVES = {
    "concat": (lambda x: ops.concat([x, x], -2), lambda x: np.concatenate([x, x], -2)),
    "stack": (lambda x: ops.stack([x, x], 3), lambda x: np.stack([x, x], 3)),
    "split": (lambda x: ops.split(x, [1, -1, 2], 2)[1], lambda x: x[..., 1:5]),
    "split_with_num": (lambda x: ops.split_with_num(x, 5, -2)[3], lambda x: x[:, 3:4]),
    "unstack": (lambda x: ops.unstack(x, -1)[6], lambda x: x[..., 6]),
}


def test_unused_pieces_get_zero_gradients():
    x = trainable([[1, 2], [3, 4], [5, 6]])
    pieces = ops.unstack(x)
    assert len(pieces) == 3
    (pieces[-1] ** 2).sum().backward()
    assert x.grad.tolist() == [[0, 0], [0, 0], [10, 12]]


def test_an_empty_axis_unstacks_to_nothing():
    assert list(ops.unstack(trainable(np.zeros((0, 2))))) == []


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_frozen_member_gets_no_gradient(create_graph):
    frozen, free = tensor([1, 2], "float64"), trainable([3])
    loss = (ops.concat([frozen, free]) ** 2).sum()
    assert opwright.grad(loss, free, create_graph=create_graph, retain_graph=True)[0].tolist() == [
        6
    ]
    loss.backward()
    assert frozen.grad is None
    assert free.grad.tolist() == [6]


def test_a_list_gradient_takes_needs_for_each_member():
    x = [tensor([1.0, 2.0]), tensor([3.0])]
    first, second = ops.concat_grad(x, tensor([4.0, 5.0, 6.0]), needs=([False, True],))
    assert first is None
    assert second.tolist() == [6]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("join", [ops.concat, ops.stack])
def test_joined_dtypes_promote_and_each_gradient_has_its_own(join, create_graph):
    half = tensor([1.5], "float16", requires_grad=True)
    brain = tensor([2.5], "bfloat16", requires_grad=True)
    out = join([tensor([7]), half, brain, half])
    assert out.dtype == "float32"
    assert out.numpy().ravel().tolist() == [7, 1.5, 2.5, 1.5]
    grads = opwright.grad((out * out).sum(), [half, brain], create_graph=create_graph)
    assert [(each.dtype, each.item()) for each in grads] == [("float16", 6), ("bfloat16", 5)]
    assert join([tensor([1], "uint8"), tensor([2**40])]).numpy().ravel().tolist() == [1, 2**40]


BAD_CALLS = [
    ("concat", ([],), ValueError, "at least one tensor"),
    ("concat", ([X, tensor(iota(2, 2))], 0), ValueError, r"x\[1\] has shape"),
    ("concat", ([X, SCALAR], 1), ValueError, r"x\[1\] has shape"),
    ("concat", ([SCALAR],), ValueError, "0-d"),
    ("concat", ([X], 2), IndexError, "axis"),
    ("concat", ([X], 0.5), TypeError, "axis"),
    ("concat_grad", ([X, X], X), ValueError, "out_grad"),
    ("stack", ([X, SCALAR],), ValueError, r"x\[1\]"),
    ("stack", ([X], 3), IndexError, "axis"),
    ("stack_grad", ([X, X], X), ValueError, "out_grad"),
    ("split", (X, [1, 1], 1), ValueError, "add up to 3"),
    ("split", (X, [HUGE, HUGE, 5], 1), ValueError, "add up to 3"),
    ("split", (X, [-1, -1], 1), ValueError, "one -1"),
    ("split", (X, [], 1), ValueError, "empty"),
    ("split_with_num", (X, 2, 1), ValueError, "divide 3"),
    ("split_with_num", (X, 0, 1), ValueError, "positive"),
    ("unstack", (X, 0, 3), ValueError, "num must be 0 or 2"),
    ("unstack", (X, -3), IndexError, "axis"),
    ("unstack", (SCALAR,), ValueError, "0-d"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)


TestMoves = checks_of(MOVES)

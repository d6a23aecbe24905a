"""The ops that move elements between tensors, against NumPy."""

import numpy as np
import pytest

from opwright import ops, tensor
from samples import convert, spread

X, Y = spread(3, 4), spread(3, 4, seed=1)
EMPTY = spread(0, 4)


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("broadcast_tensors", ([X, X[0], spread()],), np.broadcast_arrays(X, X[0], spread())),
        ("broadcast_tensors", ([X[:1], EMPTY],), [EMPTY, EMPTY]),
        ("broadcast_tensors", ([spread()],), [spread()]),
        ("expand_as", (X[0], Y), X[[0] * 3]),
        ("expand_as", (X[0], None, [3, -1]), X[[0] * 3]),
        ("meshgrid", ([X[0], spread(), Y[1]],), np.meshgrid(X[0], spread(), Y[1], indexing="ij")),
        ("meshgrid", ([X[0], spread(0)],), [EMPTY.T, EMPTY.T]),
        ("crop", (X,), X),
        ("crop", (spread(),), spread()),
        ("crop", (X, [2, 0]), X[:2, :0]),
        ("crop", (X, [], [1, 2]), X[1:, 2:]),
        ("unbind", (X, 1), list(X.T)),
        ("unbind", (EMPTY,), []),
        ("reverse", (X, [0, -1]), X[::-1, ::-1]),
        ("set_value", (X, [0], [4], [2], [1], [], [], [1], [5]), np.where([1, 0, 1, 0], 5, X)),
        ("partial_concat", ([X, Y], -3, 2), np.hstack([X[:, 1:3], Y[:, 1:3]])),
        ("partial_sum", ([X, Y], -3), (X + Y)[:, 1:]),
        ("partial_sum", ([X, Y], 1, 0), X[:, :0]),
    ],
)
def test_values_and_that_they_are_copies(name, args, expected):
    given = convert(args)
    found = getattr(ops, name)(*given)
    if not isinstance(found, list):
        found, expected = [found], [expected]
    first = given[0][0] if isinstance(given[0], list) else given[0]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)
        assert not np.shares_memory(ours.numpy(), first.numpy())


def test_views():
    x = tensor(X)
    for view in (ops.view_shape(x, [2, -1]), ops.trans_layout(x, [1, 0]), ops.share_data(x)):
        assert np.shares_memory(view.numpy(), x.numpy())


def test_shared_data_is_a_constant():
    x = tensor(X, requires_grad=True)
    (ops.share_data(x) * x).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), X)


def test_assign_out_passes_on_the_gradient():
    x, output = tensor(X, requires_grad=True), ops.zeros([1])
    ops.assign_out_(x, output)
    output.backward(tensor(Y))
    np.testing.assert_array_equal(x.grad.numpy(), Y)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("broadcast_tensors", ([X, X.T],), "cannot be broadcast"),
        ("broadcast_tensors", ([],), "must hold a tensor"),
        ("expand_as", (X, Y, [2, 3, 4]), "but target_shape is"),
        ("meshgrid", ([X],), "must hold vectors"),
        ("crop", (X, [2]), "an entry for each axis"),
        ("crop", (X, [2, 2], [2, 0]), "is not within"),
        ("crop", (X, [2, 2], [-1, 0]), "is not within"),
        ("crop_grad", (X, X, [1, 0]), "is not within"),
        ("set_value", (X, [0], [1], [1], [0], [], [], [4], [1]), "does not hold 1 values"),
        ("partial_concat", ([X, X.T],), "must have one shape"),
        ("partial_sum", ([X], 2, 3), "are not among 4"),
        ("partial_sum", ([X[0]],), "must hold matrices"),
    ],
)
def test_refusals(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*convert(args))

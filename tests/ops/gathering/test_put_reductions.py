"""The reductions of put_along_axis, against plain loops."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from ops.moves import trainable
from opwright import ops, tensor
from opwright.testing import check_op

REDUCTIONS = {"add": np.sum, "mul": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}


def slopes(reduce, terms):
    if reduce == "mul":
        return np.array([np.delete(terms, i).prod() for i in range(len(terms))])
    if reduce in ("add", "mean"):
        return np.full(len(terms), 1 if reduce == "add" else 1 / len(terms))
    wins = np.isnan(terms) | (terms == REDUCTIONS[reduce](terms))
    return wins / wins.sum()


def by_loops(arr, indices, values, seed, reduce, include_self):
    """The result and both gradients, along axis 0 of matrices."""
    out, arr_grad, values_grad = arr.copy(), seed.copy(), np.zeros_like(values)
    for place in np.ndindex(len(arr), indices.shape[1]):
        rows = np.flatnonzero(indices[:, place[1]] % len(arr) == place[0])
        if len(rows):
            terms = np.append(values[rows, place[1]], [arr[place]] * include_self)
            out[place] = REDUCTIONS[reduce](terms)
            grads = seed[place] * slopes(reduce, terms)
            values_grad[rows, place[1]] = grads[: len(rows)]
            arr_grad[place] = grads[len(rows) :].sum()
    return out, arr_grad, values_grad


@pytest.mark.parametrize("mode", [contextlib.nullcontext, opwright.composite_gradients])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_values_and_gradients_at_zeros_ties_and_nans(reduce, include_self, mode):
    rng = np.random.default_rng(0)
    pool = [0, 1, 2, 2, -1, -3, 0.5] + [np.nan, np.inf] * reduce.startswith("am")
    for size, count in [(1, 1), (1, 2), (1, 6), (1, 9), (3, 0), (3, 11), (9, 5)]:
        arr, values = rng.choice(pool, (size, 5)), rng.choice(pool, (count, 4))
        indices, seed = rng.integers(-size, size, values.shape), rng.normal(size=arr.shape)
        leaves = [trainable(arr), trainable(values)]
        with mode():
            out = ops.put_along_axis(
                leaves[0], tensor(indices), leaves[1], -2, reduce, include_self
            )
            found = [out, *opwright.grad(out, leaves, tensor(seed))]
        expected = by_loops(arr, indices, values, seed, reduce, include_self)
        for ours, theirs in zip(found, expected, strict=True):
            assert_allclose(ours.numpy(), theirs, 1e-12)


def test_a_product_of_zeros_has_every_order():
    args = np.array([0.0, 2]), np.array([0, 0, -2, 1]), np.array([0.0, 0, 3, 0])
    check_op(ops.put_along_axis, *args, 0, "multiply", order=3)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize(("arr", "indices"), [(2, 0), ([2], [0, 0, 0])])
def test_0d_and_broadcast_values(reduce, create_graph, arr, indices):
    leaves = [trainable(arr), trainable(0.5)]
    out = ops.put_along_axis(leaves[0], tensor(indices), leaves[1], 0, reduce)
    expected = slopes(reduce, np.array([2] + [0.5] * np.size(indices)))
    found = opwright.grad(out.sum(), leaves, create_graph=create_graph)
    assert_allclose([each.item() for each in found], [expected[0], expected[1:].sum()])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64"])
@pytest.mark.parametrize(
    ("reduce", "combine"), [("mul", np.multiply), ("amax", np.maximum), ("amin", np.minimum)]
)
def test_integers_are_exact_and_wrap(dtype, reduce, combine):
    arr, values = np.array([3, 0, 2**60 + 1]).astype(dtype), np.array([201, 2**60, 7]).astype(dtype)
    indices = np.array([0, 2, 0])
    found = ops.put_along_axis(tensor(arr), tensor(indices), tensor(values), 0, reduce)
    combine.at(arr, indices, values)
    assert_array_equal(found.numpy(), arr, strict=True)

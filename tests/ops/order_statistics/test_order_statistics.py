"""kthvalue, mode and nanmedian against NumPy, on rows full of ties and NaNs."""

import numpy as np
import pytest

from gradients import evaluate
from opwright import ops, tensor

NAN = np.nan
A = np.random.default_rng(0).choice([NAN, -np.inf, -2, -0.0, 0, 1, 1.5, 3], (9, 40, 11))
DTYPES = ["float16", "bfloat16", "float32", "float64"]


def same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == np.shape(theirs)
        np.testing.assert_array_equal(ours.numpy().astype("float64"), theirs)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_kthvalue_is_that_of_a_stable_sort(axis, dtype):
    for k in (1, 5, A.shape[axis]):
        expected = [
            each.take(k - 1, axis) for each in (np.sort(A, axis), A.argsort(axis, "stable"))
        ]
        same(ops.kthvalue(tensor(A, dtype), k, axis), expected)


def mode_of(row):
    values, counts = np.unique(row[row == row], return_counts=True)
    return np.flatnonzero(row == values[counts.argmax()])[-1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_mode(axis, dtype):
    indices = np.expand_dims(np.apply_along_axis(mode_of, axis, A), axis)
    same(ops.mode(tensor(A, dtype), axis, True), [np.take_along_axis(A, indices, axis), indices])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axes", [(0,), (2, 0), ()])
def test_nanmedian(axes, dtype):
    a = np.where(np.isinf(A), -4, A)
    found = ops.nanmedian(tensor(a, dtype), axes)[0]
    assert found.dtype == dtype
    same([found], [np.nanmedian(a, axes or None, keepdims=True)])


def test_which_elements_are_the_median():
    x = [[4, NAN, 1, 2, 3], [NAN] * 5, [5, 1, 2, 4, 3]]
    same(ops.nanmedian(tensor(x), [1], False), [[2.5, NAN, 3], [[3, 4], [-1, -1], [4, 4]]])
    same(ops.nanmedian(tensor(x), [1], False, "min"), [[2, NAN, 3], [3, -1, 4]])
    _, slope = evaluate(lambda x: ops.nanmedian(x, [1])[0], [x])
    assert slope.tolist() == [[0, 0, 0, 0.5, 0.5], [0] * 5, [0, 0, 0, 0, 1]]


def test_the_mean_of_two_is_exact():
    for value in (1.5e308, 5e-324):
        assert ops.nanmedian(tensor([value, value], "float64"))[0].item() == value
    out = ops.nanmedian(tensor([127, 126], "int8"))[0]
    assert (out.dtype, out.item()) == ("float32", 126.5)


def test_empty_and_0d():
    for op in (ops.kthvalue, ops.mode):
        same(op(tensor(2.0), keepdim=True), [2, 0])
        same(op(ops.ones([0, 2])), [[], []])
    same(ops.nanmedian(tensor(2.0), mode="min"), [2, 0])
    same(ops.nanmedian(ops.ones([2, 0]), [1], False, "min"), [[NAN, NAN], [-1, -1]])


X = ops.ones([2, 3])


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("kthvalue", (X, 0), ValueError, "k must be in"),
        ("kthvalue", (X, 3, 0), ValueError, "k must be in"),
        ("mode", (X[:0], 0), ValueError, "empty"),
        ("nanmedian", (X, [0, 0]), ValueError, "twice"),
        ("nanmedian", (X, [], True, "max"), ValueError, "avg or min"),
        ("arg_select", (X, tensor([[0], [3]])), IndexError, "rank 3"),
        ("arg_select", (X, tensor([0])), ValueError, "agree"),
    ],
)
def test_errors(name, args, error, message):
    with pytest.raises(error, match=message):
        getattr(ops, name)(*args)

"""Grouping, counting and searching, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ops.moves import DTYPES, HUGE, SCALAR, X
from opwright import ops, tensor

SPECIAL = np.array([-np.inf, -1, -0.0, 0, 1, 1, np.inf, np.nan, np.nan])


def draw(*shape, high=5):
    return np.random.default_rng(shape).integers(0, high, shape)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_every_length(side):
    for length in range(18):
        rows, values = np.sort(draw(2, 3, length, high=9)), draw(2, 3, 21, high=10)
        found = ops.searchsorted(tensor(rows), tensor(values, "float16"), True, side == "right")
        assert found.dtype == "int32"
        for at in np.ndindex(2, 3):
            assert_array_equal(found.numpy()[at], np.searchsorted(rows[at], values[at], side))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_searchsorted_puts_nan_last(side, dtype):
    found = ops.searchsorted(tensor(SPECIAL, dtype), tensor(SPECIAL), right=side == "right")
    assert_array_equal(found.numpy(), np.searchsorted(SPECIAL, SPECIAL, side))


def test_searchsorted_rounds_neither_side():
    assert ops.searchsorted(tensor([1, 2], "uint8"), tensor([-1, 257])).tolist() == [0, 2]
    assert ops.searchsorted(tensor([2.0**24]), tensor(2**24 + 1)).item() == 1
    assert ops.searchsorted(tensor([1.0]), tensor(1 + 1e-12, "float64")).item() == 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_unique(dtype, axis):
    for shape in [(40, 1, 2), (1, 30, 2), (3, 1, 50)]:
        x = tensor(draw(*shape, high=3), dtype)
        found = ops.unique(x, True, True, True, [] if axis is None else [axis])
        assert found[0].dtype == dtype
        out, *rest = np.unique(x.numpy(), True, True, True, axis)
        for ours, theirs in zip(found, [out, *map(np.ravel, rest)], strict=True):
            assert_array_equal(ours.numpy(), theirs, strict=True)


def test_unique_keeps_every_nan_and_gives_only_what_is_asked():
    out, indices, inverse, counts = ops.unique(tensor(SPECIAL[::-1]), False, False, True, [])
    assert_array_equal(out.numpy(), np.unique(SPECIAL, equal_nan=False))
    assert (indices, inverse, counts.tolist()) == (None, None, [1, 1, 2, 2, 1, 1, 1])


@pytest.mark.parametrize(
    ("shape", "axis", "kept"),
    [
        ((), [], (1,)),
        ((), [0], (1,)),
        ((0, 2), [], (0,)),
        ((0, 2), [0], (0, 2)),
        ((3, 0), [0], (1, 0)),
    ],
)
def test_unique_of_0d_and_empty_tensors(shape, axis, kept):
    x = tensor(np.ones(shape))
    assert ops.unique(x, True, True, True, axis)[0].shape == kept
    assert ops.unique_consecutive(x, axis=axis)[0].shape == kept


def test_unique_consecutive():
    x = tensor([[1, 1, 1, 1], [2, 2, 3, 2]])
    found = ops.unique_consecutive(x, True, True)
    assert [each.tolist() for each in found] == [
        [1, 2, 3, 2],
        [0, 0, 0, 0, 1, 1, 2, 3],
        [4, 2, 1, 1],
    ]
    found = ops.unique_consecutive(x, True, True, [1], "int32")
    assert [each.tolist() for each in found] == [[[1, 1, 1], [2, 3, 2]], [0, 0, 1, 2], [2, 1, 1]]
    assert [each.dtype for each in found] == ["int64", "int32", "int32"]


@pytest.mark.parametrize(
    ("given", "summed"), [("float16", "float16"), ("float32", "float32"), ("int8", "float64")]
)
def test_bincount_adds_weights_without_rounding_on_the_way(given, summed):
    found = ops.bincount(ops.full([4096], 1, "uint8"), ops.full([4096], 1, given), 3)
    assert (found.dtype, found.tolist()) == (summed, [0, 4096, 0])


def test_bincount_of_nothing():
    assert ops.bincount(ops.full([0], 0, "int64")).tolist() == []
    assert ops.bincount(ops.full([0], 0, "int64"), minlength=2).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
@pytest.mark.parametrize("bounds", [(0, 0), (-1.5, 6.5)])
@pytest.mark.parametrize("density", [False, True])
def test_histogram(dtype, bounds, density):
    x, weight = draw(9, 11, high=9), draw(11, 9).T
    found = ops.histogram(tensor(x, dtype), tensor(weight), 4, *bounds, density)
    expected, _ = np.histogram(x, 4, bounds if any(bounds) else None, density, weight)
    assert found.dtype == "float32"
    assert_allclose(found.numpy(), expected, 1e-6)


@pytest.mark.parametrize(
    ("values", "dtype", "bounds", "counts"),
    [
        (SPECIAL, "float32", (-1, 1), [1, 0, 2, 2]),
        ([0.1, 0.7], "float32", (0.1, 0.7), [1, 0, 0, 1]),
        ([5, 5], "float32", (0, 0), [0, 0, 2, 0]),
        ([1e300], "float64", (0, 0), [0, 0, 1, 0]),
        ([-3e38, 1e38, 3e38], "float32", (0, 0), [1, 0, 1, 1]),
        ([-1e308, 1e307, 1e308], "float64", (0, 0), [1, 0, 1, 1]),
        ([-1, 1], "float32", (-1e300, 3e300), [0, 2, 0, 0]),
        ([], "float32", (0, 0), [0, 0, 0, 0]),
    ],
)
def test_histogram_at_the_edges(values, dtype, bounds, counts):
    assert ops.histogram(tensor(values, dtype), None, 4, *bounds).tolist() == counts


BAD_CALLS = [
    ("searchsorted", (SCALAR, X), ValueError, "0-d"),
    ("searchsorted", (X, X.T), ValueError, "last axis"),
    ("unique", (X, True, True, True, [0, 1]), ValueError, "at most one"),
    ("unique", (X, True, True, True, [2]), IndexError, "axis"),
    ("unique_consecutive", (X, True, True, [], "float32"), TypeError, "int32 or int64"),
    ("bincount", (tensor([-1]),), ValueError, "negative"),
    ("bincount", (tensor([HUGE]),), ValueError, "too many"),
    ("bincount", (tensor([[1]]),), ValueError, "one axis"),
    ("bincount", (tensor([1]), X), ValueError, "weights"),
    ("bincount", (tensor([1]), None, -1), ValueError, "minlength"),
    ("histogram", (X, None, 0), ValueError, "bins"),
    ("histogram", (X, None, 3, 2, 1), ValueError, "in order"),
    ("histogram", (X, SCALAR), ValueError, "weight"),
    ("histogram", (tensor(SPECIAL),), ValueError, "must give the range"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), BAD_CALLS)
def test_bad_calls_say_what_is_wrong(name, args, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ops, name)(*args)

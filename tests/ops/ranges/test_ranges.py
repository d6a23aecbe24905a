"""Evenly spaced numbers and positions, against NumPy."""

import itertools

import numpy as np
import pytest

from opwright import ops, tensor


def ends(*values):
    return [tensor(np.array(each)) for each in values]


def linspace(start, stop, count, dtype="float64"):
    return ops.linspace(*ends(start, stop, count), dtype, None).numpy()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("count", [0, 1, 2, 7, 1000])
def test_spaced_floats(count, dtype):
    close = {"rtol": 4 * np.finfo(dtype).eps, "strict": True}
    expected = np.linspace(0.3, 2.7, count)
    np.testing.assert_allclose(linspace(0.3, 2.7, count, dtype), expected.astype(dtype), **close)
    powers = ops.logspace(*ends(0.3, 2.7, count, 1.5), dtype).numpy()
    np.testing.assert_allclose(powers, (1.5**expected).astype(dtype), **close)


def test_ends_are_exact_however_far_apart():
    assert linspace(0.1, 0.7, 11)[[0, -1]].tolist() == [0.1, 0.7]
    assert linspace(-1e308, 1e308, 2).tolist() == [-1e308, 1e308]
    assert linspace(-1e308, 1e308, 3).tolist() == [-1e308, 0, 1e308]


def test_integers_are_truncated_and_exact():
    assert linspace(-2.7, 10.5, 5, "int8").tolist() == [-2, 1, 4, 7, 10]
    assert linspace(0, 4, 197, "int32").tolist() == [i // 49 for i in range(197)]
    assert linspace(2**62, 2**62 + 4, 3, "int64").tolist() == [2**62, 2**62 + 2, 2**62 + 4]
    assert ops.logspace(*ends(0, 18, 19, 10), "int64").tolist() == [10**i for i in range(19)]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((0, 1, -1), "cannot be negative"),
        ((0, 1, 2.5), "fraction"),
        ((0, np.inf, 2), "stop must be finite"),
        (([0, 1], 1, 2), "start must hold one element"),
        ((0, 300, 2, "int8"), "does not fit int8"),
        ((0, 1e6, 2, "float16"), "does not fit float16"),
    ],
)
def test_linspace_refuses(args, message):
    with pytest.raises(ValueError, match=message):
        linspace(*args)


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_triangles(name):
    offsets = [*range(-5, 6), 2**31 - 1, 1 - 2**31]
    for rows, cols, offset in itertools.product(range(5), range(5), offsets):
        expected = getattr(np, name[:4])(np.ones((rows, cols)), np.clip(offset, -9, 9)).nonzero()
        found = getattr(ops, name)(rows, cols, offset, "int64").numpy()
        np.testing.assert_array_equal(found, np.array(expected), strict=True)
    with pytest.raises(ValueError, match="cannot have -1 rows"):
        getattr(ops, name)(-1, 2, 0, "int64")
    with pytest.raises(TypeError, match="int32 or int64"):
        getattr(ops, name)(2, 2, 0, "float32")


def test_the_corner_of_a_huge_matrix_costs_nothing():
    last = 2**31 - 2
    assert ops.tril_indices(last + 1, last + 1, -last, "int32").tolist() == [[last], [0]]
    assert ops.triu_indices(last + 1, last + 1, last, "int32").tolist() == [[0], [last]]


@pytest.mark.parametrize("lengths", [[2, -1, 3], [], 2, [1.5], [-2]])
@pytest.mark.parametrize("max_len", [-1, 0, 2])
def test_sequence_mask(lengths, max_len):
    x = np.array(lengths)
    expected = np.arange(x.max(initial=0) if max_len < 0 else max_len) < x[..., None]
    found = ops.sequence_mask(tensor(x), max_len, "bool").numpy()
    np.testing.assert_array_equal(found, expected, strict=True)


def test_shard_index():
    ids = np.arange(10)
    for shard in range(3):
        expected = np.where(ids // 4 == shard, ids % 4, -7)
        assert ops.shard_index(tensor(ids), 10, 3, shard, -7).tolist() == expected.tolist()
    for outside in (-1, 10):
        with pytest.raises(IndexError, match=f"but holds {outside}"):
            ops.shard_index(tensor([outside]), 10, 3, 0)
    with pytest.raises(ValueError, match="shard_id"):
        ops.shard_index(tensor(ids), 10, 3, 3)

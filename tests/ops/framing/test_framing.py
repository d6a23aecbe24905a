"""Windows and position encodings, against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from opwright import ops, tensor
from samples import convert, spread

X = spread(3, 4)


def assert_picks(function, x, positions):
    """The result is x at these flat positions, and the gradient adds up there."""
    leaf, seed = tensor(x, requires_grad=True), spread(*positions.shape).round().astype(x.dtype)
    out = function(leaf)
    np.testing.assert_array_equal(out.detach().numpy(), x.ravel()[positions], strict=True)
    out.backward(tensor(seed))
    expected = np.bincount(positions.ravel(), seed.ravel(), x.size).reshape(x.shape)
    np.testing.assert_array_equal(leaf.grad.numpy(), expected)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_tensor_unfold(axis):
    x = spread(5, 7, 6)
    for size, step in itertools.product([0, 1, 3, 5], [1, 2, 4, 2**62]):
        windows = sliding_window_view(np.arange(x.size).reshape(x.shape), size, axis)
        positions = windows.take(range(0, x.shape[axis] - size + 1, step), axis % 3)
        assert_picks(lambda x, s=size, t=step: ops.tensor_unfold(x, axis, s, t), x, positions)


def test_tensor_unfold_of_a_number():
    assert_picks(lambda x: ops.tensor_unfold(x, 0, 1, 1), spread(), np.array([0]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("dims", "stride", "first"),
    [([3, 2], [1, 2], 4), ([2, 3], [0, -2], 11), ([], [], 2), ([0], [9], 0)],
)
def test_as_strided(dims, stride, first, dtype):
    x = X.astype(dtype)
    positions = np.array(first + sum(map(np.multiply, np.indices(dims), stride)))
    assert_picks(lambda x: ops.as_strided(x, dims, stride, first * x.dtype.itemsize), x, positions)


def test_as_strided_counts_the_elements_of_its_input_and_not_of_the_memory():
    x = tensor(X)
    assert ops.as_strided(x[1], [2], [1]).tolist() == X[1, :2].tolist()
    assert ops.as_strided(x.T, [2], [1]).tolist() == X[:2, 0].tolist()
    with pytest.raises(ValueError, match="reach outside the 4 elements"):
        ops.as_strided(x[1], [5], [1])


def test_views_can_be_written_to_unless_they_overlap():
    x = ops.zeros([5])
    ops.fill_(ops.tensor_unfold(x, 0, 2, 3), 1)
    ops.fill_(ops.as_strided(x, [2], [4]), 2)
    assert x.tolist() == [2, 1, 0, 1, 2]
    with pytest.raises(ValueError, match="overlap"):
        ops.scale_(ops.tensor_unfold(x, 0, 2, 1), 2)


def test_frame():
    x, positions = spread(7, 7), np.arange(49).reshape(7, 7)
    last = sliding_window_view(positions, 3, 1)[:, ::2].transpose(0, 2, 1)
    assert_picks(lambda x: ops.frame(x, 3, 2), x, last)
    first = sliding_window_view(positions, 2, 0)[::3].transpose(0, 2, 1)
    assert_picks(lambda x: ops.frame(x, 2, 3, 0), x, first)


@pytest.mark.parametrize("batch", [(), (2, 3), (0,)])
def test_overlap_add(batch):
    for count, size, hop in itertools.product([1, 2, 6], [1, 4, 5], [1, 2, 7]):
        x = spread(count, size, *batch)
        expected = np.zeros(((count - 1) * hop + size, *batch))
        for i, frame in enumerate(x):
            expected[i * hop : i * hop + size] += frame
        np.testing.assert_allclose(ops.overlap_add(tensor(x), hop, 0).numpy(), expected)
        np.testing.assert_allclose(ops.overlap_add(tensor(x.T), hop).numpy(), expected.T)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("divisors", [[10_000], [1, 100, 10_000]])
def test_add_position_encoding(divisors, dtype):
    x = spread(2, 3000, 2 * len(divisors)).astype(dtype)
    angles = np.arange(3000)[:, None] / divisors
    expected = 0.5 * x.astype(float) + 2 * np.hstack([np.sin(angles), np.cos(angles)])
    found = ops.add_position_encoding(tensor(x), 0.5, 2)
    assert found.dtype == dtype
    np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("tensor_unfold", (X, 0, 4, 1), r"size must be in \[0, 3\]"),
        ("tensor_unfold", (X, 0, 2, 0), "step must be positive"),
        ("as_strided", (X, [2], [1, 1]), "differ in length"),
        ("as_strided", (X, [2], [1], 4), "offset counts bytes"),
        ("as_strided", (X, [2], [-1]), "reach outside"),
        ("as_strided", (X, [5], [2**62]), "reach outside"),
        ("frame", (X, 5, 1), "frame_length must be in"),
        ("frame", (X, 2, 1, 1), "axis must be 0 or -1"),
        ("overlap_add", (X, 0), "hop_length must be positive"),
        ("overlap_add", (X[0], 1), "2 or more axes"),
        ("add_position_encoding", (spread(1, 2, 3),), "an even last one"),
    ],
)
def test_refusals(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(ops, name)(*convert(args))

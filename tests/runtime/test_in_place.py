"""A write in place is followed by autograd, or refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import no_grad, ops


@pytest.fixture
def x():
    return opwright.tensor([1.0, 2.0, 3.0], "float64", requires_grad=True)


def test_in_place_ops_are_recorded(x):
    y = x * 1
    y *= y
    y -= x
    ops.sin_(y).sum().backward()
    values = x.numpy()
    assert_allclose(x.grad, np.cos(values**2 - values) * (2 * values - 1))


def test_a_constant_becomes_part_of_the_graph(x):
    total = ops.full([3], 1.0, "float64")
    total += x
    (total * total).sum().backward()
    assert x.grad.tolist() == [4, 6, 8]


def test_a_leaf_changes_only_under_no_grad(x):
    with pytest.raises(RuntimeError, match="add_: x is a leaf"):
        x += 1
    with no_grad():
        x += 1
    assert (x.tolist(), x.is_leaf, x.requires_grad) == ([2, 3, 4], True, True)


@pytest.mark.parametrize(
    "view", [lambda y: y, lambda y: y.detach(), lambda y: y.reshape(3, 1).T, opwright.from_dlpack]
)
def test_backward_raises_if_a_saved_tensor_changed(x, view):
    y = ops.exp(x)
    loss = y.sum()
    with no_grad():
        ops.scale_(view(y), 2)
    with pytest.raises(RuntimeError, match=r"exp: out .* modified in place"):
        loss.backward()


def test_a_write_through_a_view_is_refused_before_it_happens(x):
    y = x * 1
    with no_grad():
        untracked = y.reshape(3, 1)
    constant = ops.full([3], 0.0, "float64")
    for target, other in [(y.reshape(1, 3), 5), (untracked, 5), (constant.reshape(3), x)]:
        with pytest.raises(RuntimeError, match="is a view"):
            target += other
    assert (y.tolist(), constant.tolist()) == ([1, 2, 3], [0, 0, 0])


def test_a_view_that_outlived_its_base_can_be_written(x):
    y = (x * 2).reshape(1, 3)
    y *= 5
    y.sum().backward()
    assert x.grad.tolist() == [10, 10, 10]


@pytest.mark.parametrize("tracked", [False, True])
def test_a_view_from_before_a_recorded_write_is_refused(x, tracked):
    base = x * 1 if tracked else ops.full([3], 0.0, "float64")
    view, total = base.reshape(3, 1), None
    base += x
    with pytest.raises(RuntimeError, match="take the view again"):
        total = view.sum()
    total = base.reshape(3, 1).sum()
    total.backward()
    assert x.grad.tolist() == [1 + tracked] * 3


def test_overlapping_operands_read_the_old_values():
    array = np.arange(4096.0).reshape(64, 64)
    expected = array + array.T
    square = opwright.from_dlpack(array)
    square += square.T
    assert_array_equal(array, expected)
    line = np.arange(100.0)
    ops.add_(opwright.from_dlpack(line[1:]), opwright.from_dlpack(line[:-1]))
    assert_array_equal(line[1:], 2 * np.arange(1, 100) - 1)


def test_strided_targets_and_large_angles():
    array = np.linspace(-1e6, 1e6, 6000, dtype="float32")
    expected = array.copy()
    expected[::2] = np.sin(array[::2].astype("float64"))
    ops.sin_(opwright.from_dlpack(array[::2]))
    assert_allclose(array, expected, atol=1e-6)
    ops.cos_(opwright.from_dlpack(array))
    assert_allclose(array, np.cos(expected.astype("float64")), atol=2e-6)


def test_what_cannot_be_written_is_left_as_it_was():
    frozen = np.ones(3)
    frozen.flags.writeable = False
    ones = opwright.tensor(np.ones(3))
    for target, other, error, message in [
        (opwright.from_dlpack(frozen), ones, ValueError, "read-only"),
        (ops.expand(ones, [2, 3]), ones, ValueError, "overlap"),
        (opwright.tensor([1.0]), ones, ValueError, r"shape \[3\]"),
        (opwright.tensor([1, 1, 1]), ones, TypeError, "float64.*int64"),
    ]:
        with pytest.raises(error, match=f"add_: .*{message}"):
            ops.add_(target, other)
        assert (target.numpy() == 1).all()

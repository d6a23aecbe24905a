"""Basic indexing, iteration and assignment, against NumPy."""

import random

import numpy as np
import pytest

import opwright
from opwright import ops, tensor
from opwright._dtypes import BY_NAME

DTYPES = list(BY_NAME)


def iota(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float64).reshape(shape)


def trainable(values):
    return tensor(values, "float64", requires_grad=True)


def random_part(rng, size):
    if size and rng.random() < 0.3:
        return rng.choice([int, np.int32])(rng.randrange(-size, size))
    bounds = [None, None, None, 10**30, -(10**30), *range(-size - 1, size + 2)]
    steps = [None, 1, -1, -1, 2, -2, 3, 2**62, -(2**63) + 1]
    return slice(rng.choice(bounds), rng.choice(bounds), rng.choice(steps))


def random_cases(count):
    rng = random.Random(0)
    for _ in range(count):
        shape = [rng.choice([0, 1, 3, 4, 4, 5, 5]) for _ in range(rng.randrange(5))]
        key = [random_part(rng, size) for size in shape]
        first = rng.randint(0, len(key))
        if rng.random() < 0.4:
            key[first : rng.randint(first, len(key))] = [...]
        elif rng.random() < 0.5:
            del key[first:]
        for _ in range(rng.choice([0, 0, 1, 2])):
            key.insert(rng.randint(0, len(key)), None)
        yield rng, iota(*shape), key[0] if len(key) == 1 else tuple(key)


def test_reading_and_its_gradient_match_numpy():
    for _, array, key in random_cases(1500):
        x = trainable(array)
        view = x[key]
        np.testing.assert_array_equal(view.numpy(), array[key], str(key), strict=True)
        assert view.size == 0 or np.shares_memory(view.numpy(), x.numpy())
        seed, expected = iota(*view.shape) + 1, np.zeros_like(array)
        expected[key] = seed
        for create_graph in (True, False):
            (grad,) = opwright.grad(view, x, tensor(seed), create_graph=create_graph)
            np.testing.assert_array_equal(grad.numpy(), expected, str(key), strict=True)


def test_assignment_and_its_gradients_match_numpy():
    for rng, array, key in random_cases(1500):
        shape = np.shape(array[key])
        shape = [rng.choice([size, size, 1]) for size in shape[rng.randint(0, len(shape)) :]]
        x, values = trainable(array), trainable(-1 - iota(*shape))
        y = x * 1
        y[key] = values
        array[key] = values.numpy()
        np.testing.assert_array_equal(y.numpy(), array, str(key), strict=True)

        # Each element of the result says where it came from.
        seed = iota(*array.shape) + 1
        x_grad, values_grad = opwright.grad(y, [x, values], tensor(seed))
        np.testing.assert_array_equal(x_grad.numpy(), np.where(array < 0, 0, seed))
        origins = (-1 - array[array < 0]).astype(int)
        expected = np.bincount(origins, seed[array < 0], values.size)
        np.testing.assert_array_equal(values_grad.numpy(), expected.reshape(shape))


@pytest.mark.parametrize("key", [3, -4, 10**30, (0, 2), (0, 0, 0), (..., ...), (None, 0, None, -3)])
def test_an_index_out_of_range_raises(key):
    x = tensor(iota(3, 2))
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1


@pytest.mark.parametrize("key", [1.0, "a", {}, [0.5], np.zeros(0), tensor([0.0]), [10**30], [None]])
@pytest.mark.parametrize("error", [TypeError, IndexError])
def test_what_is_no_index_raises(key, error):
    with pytest.raises(error, match="an index must be an int, a slice"):
        tensor(iota(3, 2))[key]


def test_bad_slices_and_values_change_nothing():
    x = tensor([1, 2, 3], "uint8")
    for key, value, error in [
        (slice(None, None, 0), 1, ValueError),
        (slice(0.5, None), 1, TypeError),
        (slice(2), x, ValueError),
        (0, 256, ValueError),
        (0, -1, ValueError),
        (0, float("nan"), ValueError),
        (0, None, TypeError),
        (..., [4, 5, 6], TypeError),
    ]:
        with pytest.raises(error):
            x[key] = value
    with pytest.raises(TypeError, match="deleted"):
        del x[0]
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", DTYPES)
def test_assigned_values_take_the_tensors_dtype(dtype):
    x = tensor(np.zeros(5), dtype)
    x[0], x[1], x[2], x[3:] = True, 2.0, np.int64(3), tensor([[[4.0, 0.0]]], "float64")
    assert x.dtype == dtype
    assert x.tolist() == ([1, 1, 1, 1, 0] if dtype == "bool" else [1, 2, 3, 4, 0])


def test_assigned_numbers_keep_their_precision():
    integers, floats = tensor([0, 0]), tensor([0], "float64")
    integers[0], integers[1], floats[0] = 2**63 - 1, -2.7, 0.1
    assert integers.tolist() == [2**63 - 1, -2]
    assert floats.tolist() == [0.1]


@pytest.mark.parametrize(
    ("key", "source"),
    [
        (np.s_[1:], lambda x: x[:-1]),
        (np.s_[:, 1:], lambda x: x[:, :-1]),
        (np.s_[::-1], lambda x: x),
        (np.s_[...], lambda x: x.T),
        (np.s_[:, ::-1], lambda x: x[2]),
    ],
)
def test_an_overlapping_value_is_read_first(key, source):
    array = iota(4, 4)
    x = tensor(array)
    x[key] = source(x)
    array[key] = source(array).copy()
    np.testing.assert_array_equal(x.numpy(), array)


def test_writes_reach_the_memory_that_views_share():
    array = iota(2, 3)
    x = opwright.from_dlpack(array)
    x.T[::-2][0] = 9
    x[0, 1] += 10
    x[:, 0] *= x[:, 2]
    assert array.tolist() == [[0, 11, 9], [27, 4, 9]]
    with pytest.raises(ValueError, match="overlap"):
        ops.expand(x, [2, 2, 3])[0] = 1


def test_assignment_brings_a_constant_into_the_graph():
    w, y = trainable([2, 3]), tensor(np.zeros(3))
    y[0] = w[0]
    y[1] = y[0] * 2 + w[1]
    y[2] = w[1] ** 3
    (grad,) = opwright.grad((y * y).sum(), w, create_graph=True)
    assert grad.tolist() == [32, 14 + 6 * 3**5]
    assert opwright.grad(grad[1], w)[0].tolist() == [4, 2 + 30 * 3**4]


def test_a_leaf_is_assigned_only_under_no_grad():
    x = trainable([1, 2])
    with pytest.raises(RuntimeError, match="leaf"):
        x[0] = 5
    with opwright.no_grad():
        x[0] = 5
        x[1] += 1
    assert x.tolist() == [5, 3]
    assert x.is_leaf
    assert x.requires_grad


def test_writes_through_views_are_refused_where_a_gradient_is_involved():
    x = trainable([[1, 2, 3]])
    y, constant = x * 1, tensor(np.zeros(3))
    with pytest.raises(RuntimeError, match="is a view"):
        y[0, 0:2] *= 5
    with pytest.raises(RuntimeError, match="is a view"):
        y[0][1] = 5
    with pytest.raises(RuntimeError, match="is a view"):
        constant[0] += x[0, 0]
    y[0, 0:2] = y[0, 0:2] * 5
    y.sum().backward()
    assert x.grad.tolist() == [[5, 5, 1]]
    assert constant.tolist() == [0, 0, 0]


def test_assignment_to_a_saved_tensor_makes_backward_raise():
    y = ops.exp(trainable([1, 2]))
    loss = y.sum()
    y[0] = 0
    with pytest.raises(RuntimeError, match="modified in place"):
        loss.backward()


def test_iteration_gives_differentiable_rows():
    x = trainable(iota(3, 2))
    assert [row.tolist() for row in x] == x.tolist()
    assert [row.tolist() for row in reversed(x)] == x.tolist()[::-1]
    first, _, last = x
    (first * last).sum().backward()
    assert x.grad.tolist() == [[4, 5], [0, 0], [0, 1]]
    assert list(tensor(iota(0, 2))) == []
    with pytest.raises(TypeError, match="0-d"):
        iter(tensor(1.0))


def test_a_tensor_is_not_taken_for_a_list():
    x = tensor(iota(2, 2))
    with pytest.raises(TypeError):
        ops.concat(x)

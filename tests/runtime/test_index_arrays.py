"""Indexing and assignment by arrays and masks, against NumPy."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from ops.moves import DTYPES, iota, trainable
from opwright import ir, ops, tensor


def random_key(rng, shape):
    """Mostly valid, and with at least one array or mask."""
    draws, key, axis = np.random.default_rng(rng.getrandbits(32)), [], 0
    common = [rng.choice([0, 1, 2, 2, 2, 3, 3]) for _ in range(rng.choice([1, 1, 2]))]
    while axis < len(shape):
        size, kind, width = shape[axis] + (rng.random() < 0.03), rng.random(), 1
        if kind < 0.35:
            sizes = [rng.choice([n, n, 1]) for n in common[rng.randint(0, len(common)) :]]
            indices = np.asarray(draws.integers(-size, max(size, 1), sizes))
            key.append(indices.astype(rng.choice(["int64", "int32", "int8"])))
        elif kind < 0.5:
            width = rng.choice([1, 1, 2])
            key.append(draws.random((size, *shape[axis + 1 : axis + width])) < 0.4)
        elif kind < 0.6:
            key.append(rng.randint(-size, max(size - 1, 0)))
        elif kind < 0.8:
            key.append(slice(None))
        else:
            ends = [None, *range(-size, size + 1)]
            key.append(slice(rng.choice(ends), rng.choice(ends), rng.choice([1, -1, 2, 2**62])))
        axis += width
    first = rng.randint(0, len(key))
    if rng.random() < 0.3:
        key[first : first + rng.randint(0, 1)] = [...]
    elif rng.random() < 0.3:
        del key[first:]
    extras = [None] * 4 + [True, np.True_, np.array(True), False, np.array(False)]
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        key.insert(rng.randint(0, len(key)), rng.choice(extras))
    if not any(isinstance(part, np.ndarray) for part in key):
        return random_key(rng, shape)
    return tuple(key)


def respelt(rng, key):
    """With each array left as it is, or as a tensor or a list."""

    def one(part):
        if not isinstance(part, np.ndarray):
            return part
        return rng.choice([part, tensor(part), part.tolist() if part.size and part.ndim else part])

    return tuple(map(one, key)) if len(key) != 1 else one(key[0])


def random_cases(count):
    rng = random.Random(0)
    for _ in range(count):
        shape = [
            rng.choice([0, 1, 2, 3, 3, 3, 4, 4, 4]) for _ in range(rng.choice([0, 1, 2, 3, 3, 4]))
        ]
        array, key = iota(*shape), random_key(rng, shape)
        ours = respelt(rng, key)
        try:
            array[key]
        except (IndexError, DeprecationWarning):
            with pytest.raises(IndexError):
                tensor(array)[ours]
            with pytest.raises(IndexError):
                tensor(array)[ours] = 1
        else:
            yield rng, array, key, ours


# An old NumPy only warns of a bad index if the result is empty.
@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_reading_and_its_gradient_match_numpy():
    for _, array, key, ours in random_cases(600):
        x = trainable(array)
        found = x[ours]
        assert_array_equal(found.numpy(), array[key], str(key), strict=True)
        assert not np.shares_memory(found.numpy(), x.numpy())
        seed = iota(*found.shape) + 1
        (grad,) = opwright.grad(found, x, tensor(seed))
        expected = np.bincount(np.ravel(array[key]).astype(int), seed.ravel(), array.size)
        assert_array_equal(grad.numpy(), expected.reshape(array.shape), str(key))


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_assignment_and_its_gradients_match_numpy():
    for rng, array, key, ours in random_cases(600):
        places = np.asarray(array[key]).astype(int)
        shape = [rng.choice([n, n, 1]) for n in places.shape[rng.randint(0, places.ndim) :]]
        x, values = trainable(array), trainable(-1 - iota(*[1] * rng.choice([0, 0, 2]), *shape))
        y = x * 1
        y[ours] = values
        # NumPy does not promise which of repeated indices wins.
        spread = np.broadcast_to(values.numpy().reshape(shape), places.shape)
        for place, value in zip(places.flat, spread.flat, strict=True):
            array.flat[place] = value
        assert_array_equal(y.numpy(), array, str(key), strict=True)

        # Each element of the result says where it came from.
        seed = iota(*array.shape) + 1
        x_grad, values_grad = opwright.grad(y, [x, values], tensor(seed))
        assert_array_equal(x_grad.numpy(), np.where(array < 0, 0, seed), str(key))
        expected = np.bincount((-1 - array[array < 0]).astype(int), seed[array < 0], values.size)
        assert_array_equal(values_grad.numpy().ravel(), expected, str(key))


@pytest.mark.parametrize(
    "key",
    [
        [],
        [[], []],
        ((0, 1),),
        range(2),
        True,
        (False, [7]),
        np.array([1], np.uint8),
        np.array([1], np.uint64),
        np.zeros(0, bool),
        ([True, False, True], -1),
        np.array([2, 0, 1])[::-1],
        np.broadcast_to(np.array(1), (2, 2)),
    ],
)
def test_other_spellings(key):
    assert_array_equal(tensor(iota(3, 2))[key].numpy(), iota(3, 2)[key], strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_assigned_values_take_the_tensors_dtype(dtype):
    x = tensor(np.zeros(6), dtype)
    x[[0]], x[iota(6) == 1], x[[3, 2]], x[4:] = True, 2.0, tensor([4.0, 3.0]), np.array([5, 0])
    assert x.dtype == dtype
    assert x.tolist() == ([1, 1, 1, 1, 1, 0] if dtype == "bool" else [1, 2, 3, 4, 5, 0])


def overlaps(x):
    x[[2, 0, 1]] = x
    x[:, [1, 0]] = x[:, :2]
    x[x > 6] = x[0, 1]


def augments(x):
    x[[0, 0, 2]] += 10
    x[x < 5] *= 2
    x[1:, [0]] -= x[0, 1]


def writes_through_views(x):
    x.T[::-2][[0], [1, 2]] = 9
    x[1:][x[1:] == 3] = -1


def indexes_itself(x):
    row = x[0]
    row[row] = row[::-1]


@pytest.mark.parametrize("change", [overlaps, augments, writes_through_views, indexes_itself])
def test_writes_match_numpy(change):
    array = iota(3, 3).astype(int)
    x = tensor(array)
    if change is overlaps:
        # NumPy may read a value after it has overwritten it.
        array = array[[1, 2, 0]][:, [1, 0, 2]]
        array[array > 6] = array[0, 1]
    else:
        change(array)
    change(x)
    assert_array_equal(x.numpy(), array)


def test_a_failed_assignment_changes_nothing():
    x = tensor([1, 2, 3])
    for key, value, error in [
        ([0, 3], 9, IndexError),
        ([True, False], 9, IndexError),
        ([0, 1], x, ValueError),
        (x > 1, x, ValueError),
        ([0], [9], TypeError),
    ]:
        with pytest.raises(error):
            x[key] = value
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("key", [[0], np.array([True, False])])
def test_writes_that_autograd_cannot_follow_are_refused(key):
    x = trainable(iota(2, 2))
    y = x * 1
    with pytest.raises(RuntimeError, match="leaf"):
        x[key] = 5
    with pytest.raises(RuntimeError, match="is a view"):
        y[0][key] = 5
    assert y.tolist() == x.tolist() == [[0, 1], [2, 3]]


def rewritten(x, w, rows):
    y = x * x
    y[rows, ::-1] = w * x[:1, [1, 1]]
    y[:, [1]] *= w[:1]
    y[y > 5] = w[0] ** 3
    y[np.array([True, False, True])] += w
    return y[rows[:, None], None, [0, 1]]


ARGS = iota(3, 2) / 2 + 0.3, np.array([0.5, -1.5]), np.array([2, 0, -1])


def test_every_order_is_right():
    def derivative(t, order):
        """Along a line through the arguments."""
        t = trainable(t)
        x, w = (tensor(each) + t * tensor(np.cos(each)) for each in ARGS[:2])
        result = (rewritten(x, w, tensor(ARGS[2])) ** 2).sum()
        for _ in range(order):
            (result,) = opwright.grad(result, t, create_graph=True)
        return result.item()

    for order in range(3):
        difference = (derivative(1e-5, order) - derivative(-1e-5, order)) / 2e-5
        assert derivative(0, order + 1) == pytest.approx(difference, 1e-6)


def test_a_trace_follows_other_indices_and_masks():
    x, w, rows = trainable(ARGS[0]), trainable(ARGS[1]), tensor(ARGS[2])
    program = ir.trace(lambda *args: (rewritten(*args) ** 2).sum(), x, w, rows)
    args = trainable(ARGS[0][::-1]), w, tensor([1, 0, 0])
    loss = (rewritten(*args) ** 2).sum()
    assert program(*args).item() == pytest.approx(loss.item())
    expected = opwright.grad(loss, args[:2])
    for ours, theirs in zip(ir.grad(program, [0, 1])(*args), expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy())


def test_a_trace_refuses_to_read_by_a_traced_mask():
    with pytest.raises(NotImplementedError, match="fixed shapes"):
        ir.trace(lambda x: x[x > 0], tensor([1.0]))


@pytest.mark.parametrize("make", [np.array, tensor])
def test_a_replay_refuses_a_constant_mask_that_has_changed(make):
    x, mask = tensor([1.0, 2.0]), make([True, False])
    program = ir.trace(lambda x: x[mask] * 2, x)
    assert program(x).tolist() == [2]
    mask[1] = True
    with pytest.raises(RuntimeError, match="trace"):
        program(x)


def test_meta_tensors_have_shapes():
    x = ops.full([4, 5, 6], 0, "float32", "meta")
    x[[0, 1], :, [2]] = 1
    x[x > 0] = 2
    assert (x[[0, 1], :, [2]].shape, x[:, iota(5) > 1].shape) == ((2, 5), (4, 3, 6))

"""softmax, log_softmax and cross_entropy_with_softmax."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import both_paths, evaluate
from ops.against_numpy import TOLERANCES, assert_close
from ops.allocations import bytes_allocated
from ops.rounding import assert_like_float64
from opwright import ops, tensor
from samples import spread

NAN, INF = math.nan, math.inf


def leaf(values, dtype="float64"):
    return tensor(values, dtype, requires_grad=True)


def gradient(function, values, seed=None, *, by_rule=False, dtype="float64"):
    x = leaf(values, dtype)
    out = function(x)
    seed = np.ones(out.shape) if seed is None else seed
    seed = opwright.tensor(seed, dtype=dtype)
    return opwright.grad([out], [x], [seed], create_graph=by_rule)[0].numpy()


kernel_and_rule = pytest.mark.parametrize("by_rule", [False, True], ids=["kernel", "rule"])


@kernel_and_rule
@pytest.mark.parametrize(("shape", "axis"), [((300, 10), 1), ((3, 2500), -1), ((4, 37, 5), 1)])
def test_log_softmax_matches_numpy(shape, axis, by_rule):
    x, seed = spread(*shape), spread(*shape, seed=1)
    expected = x - np.log(np.exp(x).sum(axis, keepdims=True))
    slopes = seed - np.exp(expected) * seed.sum(axis, keepdims=True)
    for dtype, tolerance in (("float32", 1e-5), ("float64", 1e-12)):
        out = ops.log_softmax(leaf(x, dtype), axis)
        np.testing.assert_allclose(out.numpy(), expected, atol=tolerance)
        found = gradient(lambda t: ops.log_softmax(t, axis), x, seed, by_rule=by_rule, dtype=dtype)
        np.testing.assert_allclose(found, slopes, atol=tolerance)


def test_log_softmax_clips_nothing():
    assert ops.log_softmax(opwright.tensor([0, -100, -INF])).numpy().tolist() == [0, -100, -INF]
    out = ops.log_softmax(opwright.tensor([1e30, 1e30]))
    np.testing.assert_allclose(out.numpy(), [-math.log(2)] * 2, rtol=1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((300, 10), 1), ((3, 2500), 1), ((4, 50, 7), 1)])
def test_softmax(shape, axis):
    array = 400 * spread(*shape)
    expected = np.exp(array - array.max(axis, keepdims=True))
    assert_allclose(
        ops.softmax(tensor(array), axis), expected / expected.sum(axis, keepdims=True), atol=1e-14
    )


@pytest.mark.parametrize("mode", [opwright.composite_gradients, opwright.no_grad])
def test_cross_entropy_at_extremes_and_with_ignored_labels(mode):
    for scores, labels, losses, gradient in [
        ([[0, -100]], [1], [100], [[1, -1]]),
        ([[0, -np.inf]], [0], [0], [[0, 0]]),
        ([[0, 0], [0, 0]], [0, -100], [0.6931472, 0], [[-0.5, 0.5], [0, 0]]),
        ([[np.nan, 0]], [-100], [0], [[0, 0]]),
    ]:
        x = leaf(scores, "float32")
        loss = ops.cross_entropy_with_softmax(x, tensor(labels))[1]
        total = loss.sum()
        with mode():
            total.backward()
        assert_allclose(loss.numpy().ravel(), losses, rtol=1e-6)
        assert_allclose(x.grad, gradient, atol=1e-7)


M, V = tensor(np.ones((2, 3))), tensor(np.ones(2))
LABELS, WHOLE = tensor([[0], [1]]), tensor([[1, 2, 3]])

MISTAKES = [
    ("softmax", (M, 2**40), ValueError, "32 bits"),
    ("softmax_grad", (M, M, 5), IndexError, "axis"),
    ("cross_entropy_with_softmax", (M, LABELS + 2), IndexError, "holds 3"),
    ("cross_entropy_with_softmax", (M, V), TypeError, "label must be int32 or int64"),
    ("cross_entropy_with_softmax", (M, WHOLE), ValueError, "label must have shape"),
    ("cross_entropy_with_softmax_grad", (LABELS - 1, M, V.reshape(2, 1)), IndexError, "holds -1"),
    ("cross_entropy_with_softmax_grad", (LABELS, M, M), ValueError, "loss_grad must have shape"),
]


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize(("name", "args", "error", "message"), MISTAKES)
def test_mistakes_name_the_op_and_the_argument(name, args, error, message, mode):
    with mode(), pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*args)


def hard_loss(x):
    return ops.cross_entropy_with_softmax(x, tensor([0]))[1]


def soft_loss(x):
    return ops.cross_entropy_with_softmax(x, tensor([[1, 0]], x.dtype), soft_label=True)[1]


def sparse_softmax(x):
    return ops.sparse_softmax(ops.sparse_to_sparse_csr(x)).to_dense()


@both_paths
@pytest.mark.parametrize(
    ("function", "seed"),
    [
        (lambda x: ops.softmax(x, 1), [1, 0]),
        (sparse_softmax, [1, 0]),
        (hard_loss, 1),
        (soft_loss, 1),
    ],
    ids=["softmax", "sparse_softmax", "hard labels", "soft labels"],
)
def test_a_probability_that_rounds_to_one(function, seed, path):
    assert_like_float64(function, [[[8, 1]]], seed, "bfloat16", path, 0.02)


@both_paths
def test_log_softmax_of_many_equal_classes(path):
    _, found = evaluate(ops.log_softmax, [np.zeros(5000)], dtype="bfloat16", path=path)
    assert_allclose(found, 0, atol=1e-5)


@both_paths
def test_the_loss_of_a_confident_answer_does_not_cancel(path):
    tail = math.exp(-20)
    loss, found = evaluate(hard_loss, [[[20, 0]]], path=path)
    assert_allclose([*loss[0], *found[0]], [tail, -tail, tail], rtol=1e-5)
    assert_allclose(ops.log_softmax(tensor([20.0, 0])).numpy(), [-tail, -20], rtol=1e-5)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shape", [(70, 300, 1), (3, 5000, 2), (900, 7, 15), (2, 9, 16), (2, 9, 530)]
)
def test_softmax_in_place_allocates_nothing(dtype, shape):
    x = tensor(np.random.default_rng(0).normal(size=shape), dtype)
    weights = np.exp(x.numpy().astype("float64"))
    apart = ops.softmax(x, 1)
    assert bytes_allocated(lambda: ops.softmax_(x, 1)) == 0
    assert_close([x], [weights / weights.sum(1, keepdims=True)], dtype)
    np.testing.assert_array_equal(x.numpy(), apart.numpy())


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("copies", [1, 16])
def test_softmax_down_columns_that_are_not_finite(dtype, copies):
    inf, nan = np.inf, np.nan
    x = np.tile([[-inf, -inf, inf, nan, 60000], [0, -inf, 0, 0, -60000]], copies)
    expected = np.tile([[0, nan, nan, nan, 1], [1, nan, nan, nan, 0]], copies)
    np.testing.assert_array_equal(ops.softmax(tensor(x, dtype), 0).numpy(), expected)

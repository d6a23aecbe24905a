"""argsort and topk."""

import math

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright._dtypes import BY_NAME
from samples import spread

NAN, INF = math.nan, math.inf
DTYPES = list(BY_NAME)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sorting_is_stable(dtype, descending):
    low = 0 if dtype in ("bool", "uint8") else -20
    for shape, axis in [((3, 301), -1), ((2, 70, 3), 1), ((5, 4), 0)]:
        x = ops.cast(opwright.tensor(np.round(spread(*shape, low=low, high=20))), dtype)
        keys = x.numpy().astype("float64")
        order = np.argsort(-keys if descending else keys, axis, kind="stable")
        results = [(shape[axis], ops.argsort(x, axis, descending))]
        results += [(k, ops.topk(x, k, axis, descending)) for k in (0, 1, 4, shape[axis])]
        for k, (out, indices) in results:
            expected = np.take(order, np.arange(k), axis)
            np.testing.assert_array_equal(indices.numpy(), expected, strict=True)
            assert out.dtype == x.dtype
            np.testing.assert_array_equal(out.numpy(), np.take_along_axis(keys, expected, axis))


def test_nan_is_the_largest_and_zeros_tie():
    x = opwright.tensor([0.0, -NAN, INF, -0.0, NAN, -INF])
    assert ops.argsort(x)[1].numpy().tolist() == [5, 0, 3, 2, 1, 4]
    assert ops.argsort(x, descending=True)[1].numpy().tolist() == [1, 4, 2, 0, 3, 5]
    assert ops.topk(x, 3)[1].numpy().tolist() == [1, 4, 2]
    assert np.signbit(ops.topk(x, 3, largest=False)[0].numpy()).tolist() == [True, False, True]


def test_large_integers_are_told_apart():
    x = opwright.tensor(np.array([2**63 - 1, 2**63 - 2, -(2**63) + 1, -(2**63)]))
    assert ops.argsort(x)[1].numpy().tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("traced", [False, True], ids=["kernel", "rule"])
def test_gradients_trust_no_index(traced):
    x = opwright.tensor([1.0, 2.0, 3.0])
    seed = opwright.tensor([10.0, 20.0], requires_grad=traced)
    repeated = ops.topk_grad(x, opwright.tensor([2, -1]), seed, 2)
    assert repeated.numpy().tolist() == [0, 0, 30]
    for index in (3, -4):
        with pytest.raises(IndexError, match="topk_grad"):
            ops.topk_grad(x, opwright.tensor([0, index]), seed, 2)
    with pytest.raises(TypeError, match="indices must be int32 or int64"):
        ops.topk_grad(x, opwright.tensor([0.0, 1.0]), seed, 2)
    with pytest.raises(ValueError, match="indices must have shape"):
        ops.topk_grad(x, opwright.tensor([0, 1, 2]), seed, 2)


@pytest.mark.parametrize(("shape", "k"), [((3,), 4), ((3,), -1), ((0,), 1), ((), 0)])
def test_k_must_fit_the_axis(shape, k):
    with pytest.raises(ValueError, match=f"topk: k must be in .* but is {k}"):
        ops.topk(opwright.tensor(spread(*shape)), k)

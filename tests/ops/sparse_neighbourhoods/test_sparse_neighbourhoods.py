"""Sparse convolution, pooling and batch normalisation, against torch's dense ones."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from ops.tenths import TENTH, assert_tenths
from opwright import ops, sparse, tensor


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def cloud(shape, density=0.3, seed=0):
    """An array whose channels are all zero at most sites."""
    rng = np.random.default_rng([seed, *shape])
    return rng.normal(size=shape) * (rng.random((*shape[:-1], 1)) < density)


def stored(array, dtype=None):
    tensor = ops.sparse_to_sparse_coo(opwright.tensor(array, dtype), array.ndim - 1)
    tensor.requires_grad = True
    return tensor


def dense(tensor):
    return tensor.to_dense().numpy()


def sites(tensor):
    """True where the tensor stores its channels."""
    found = np.zeros((*tensor.shape[:-1], 1), bool)
    found[tuple(tensor.indices().numpy())] = True
    return found


def convolve(torch, x, kernel, paddings, dilations, strides, groups):
    rank = x.ndim - 2
    function = getattr(torch.nn.functional, f"conv{rank}d")
    weight = kernel.permute(-1, -2, *range(rank))
    pairs = np.broadcast_to(np.reshape(paddings, (rank, -1)), (rank, 2))
    padded = torch.nn.functional.pad(x.movedim(-1, 1), pairs[::-1].ravel().tolist())
    return function(padded, weight, None, strides, 0, dilations, groups).movedim(1, -1)


@pytest.mark.parametrize(
    ("shape", "kernel", "paddings", "dilations", "strides", "groups", "subm"),
    [
        ((2, 5, 6, 7, 3), (3, 2, 3, 3, 5), [1, 0, 2], [1, 2, 1], [2, 1, 3], 1, False),
        ((2, 5, 6, 7, 3), (3, 3, 3, 3, 5), [1, 1, 1], [1, 1, 1], [1, 1, 1], 1, True),
        ((2, 9, 8, 4), (3, 2, 2, 6), [0, 1, 2, 0], [2, 1], [1, 2], 2, False),
        ((2, 9, 8, 4), (3, 2, 1, 4), [2, 2, 1, 0], [2, 1], [1, 1], 4, True),
        ((2, 60, 70, 2), (3, 3, 2, 3), [0, 0], [1, 1], [1, 1], 1, False),
    ],
)
def test_conv3d(torch, shape, kernel, paddings, dilations, strides, groups, subm):
    array, weights = cloud(shape), cloud(kernel, 1.0)
    x, w = stored(array), opwright.tensor(weights, requires_grad=True)
    window = paddings, dilations, strides
    out, rulebook, counter = ops.sparse_conv3d_intermediate(x, w, *window, groups, subm)
    everywhere = torch.ones(*kernel[:-2], 1, 1)
    reached = convolve(torch, torch.tensor(sites(x)).float(), everywhere, *window, 1).numpy() > 0
    np.testing.assert_array_equal(sites(out), sites(x) if subm else reached)
    theirs = [torch.tensor(each, requires_grad=True) for each in (array, weights)]
    expected = convolve(torch, *theirs, *window, groups) * torch.tensor(sites(out))
    np.testing.assert_allclose(dense(out), expected.detach(), atol=1e-12)

    # Its pattern is not that of out.
    g = cloud(out.shape, 0.6, seed=1)
    x_grad, w_grad = torch.autograd.grad(expected, theirs, torch.tensor(g))
    direct = ops.sparse_conv3d_grad(x, w, out, rulebook, counter, stored(g), *window, groups, subm)
    for found in (direct, opwright.grad([out.to_dense()], [x, w], [opwright.tensor(g)])):
        np.testing.assert_array_equal(sites(found[0]), sites(x))
        np.testing.assert_allclose(dense(found[0]), x_grad.numpy() * sites(x), atol=1e-12)
        np.testing.assert_allclose(dense(found[1]), w_grad, atol=1e-11)


def test_subm_ignores_paddings_and_strides():
    x, w = stored(cloud((1, 5, 5, 2))), opwright.tensor(cloud((3, 3, 2, 2), 1.0))
    odd = ops.sparse_conv3d(x, w, [0, 4], [1, 1], [2, 3], 1, True)
    usual = ops.sparse_conv3d(x, w, [1, 1], [1, 1], [1, 1], 1, True)
    np.testing.assert_array_equal(dense(odd), dense(usual))


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 6, 7, 8, 3), ([2, 3, 3], [1, 0, 1], [1, 1, 2], [2, 1, 2])),
        ((2, 9, 8, 5), ([2, 2], [0, 0], [1, 1], [2, 2])),
    ],
)
def test_maxpool(torch, shape, window):
    sizes, paddings, dilations, strides = window
    # Rounding makes ties, and stored zeros.
    array = cloud(shape).round()
    x = stored(array)
    out, rulebook, counter = ops.sparse_maxpool_intermediate(x, *window)
    theirs = torch.tensor(np.where(sites(x), array, -np.inf), requires_grad=True)
    pool = getattr(torch.nn.functional, f"max_pool{len(sizes)}d")
    pooled = pool(theirs.movedim(-1, 1), sizes, strides, paddings, dilations).movedim(1, -1)
    expected = pooled.where(pooled.isfinite(), 0)
    np.testing.assert_array_equal(sites(out), pooled.isfinite()[..., :1])
    np.testing.assert_array_equal(dense(out), expected.detach())

    g = cloud(out.shape, 0.6, seed=1)
    expected.backward(torch.tensor(g))
    out.to_dense().backward(opwright.tensor(g))
    for found in (x.grad, ops.sparse_maxpool_grad(x, rulebook, counter, out, stored(g), sizes)):
        np.testing.assert_allclose(dense(found), theirs.grad, atol=1e-12)


def test_maxpool_keeps_nan():
    x = sparse.coo([[0] * 3, [0] * 3, [0, 1, 2]], [[1.0], [np.nan], [2.0]], [1, 1, 3, 1])
    assert np.isnan(dense(ops.sparse_maxpool(x, [1, 3], [0, 0], [1, 1], [1, 1]))).all()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_narrow_floats(dtype):
    def run(dtype):
        x = stored(cloud((1, 4, 5, 2), 0.6).round(), dtype)
        w = opwright.tensor(cloud((2, 2, 2, 3), 1.0).round(), dtype, requires_grad=True)
        convolved = ops.sparse_conv3d(x, w, [1, 1], [1, 1], [1, 1], 1, False)
        out = ops.sparse_maxpool(convolved, [2, 2], [0, 0], [1, 1], [2, 2])
        results = [out, *opwright.grad([out.values().sum()], [x, w])]
        assert all(each.dtype == dtype for each in results)
        return [dense(each) for each in results]

    for ours, exact in zip(run(dtype), run("float64"), strict=True):
        np.testing.assert_array_equal(ours, exact)


def test_a_vast_grid_costs_only_its_sites():
    size = 2**18
    indices = [[0, 0], [size - 1] * 2, [9, 9], [4, 5]]
    x = sparse.coo(indices, [[1.0], [2.0]], [1, size, size, size, 1])
    w = opwright.tensor([[[[[1.0]], [[10.0]], [[100.0]]]]])
    out = ops.sparse_conv3d(x, w, [0] * 3, [1] * 3, [1] * 3, 1, False)
    assert out.values().numpy().ravel().tolist() == [100, 210, 21, 2]
    pooled = ops.sparse_maxpool(out, [2] * 3, [0] * 3, [1] * 3, [2] * 3)
    assert pooled.values().numpy().ravel().tolist() == [210, 21]


@pytest.mark.parametrize("is_test", [False, True])
@pytest.mark.parametrize("state_dtype", ["float32", "float64"])
def test_batch_norm_is_the_dense_one_on_the_values(is_test, state_dtype):
    x, g = stored(cloud((2, 3, 4, 5, 3))), opwright.tensor(cloud((2, 3, 4, 5, 3), 1.0, seed=1))
    scale, bias = (opwright.tensor(cloud((3,), 1.0, seed), requires_grad=True) for seed in (0, 1))

    def run(normalise):
        state = [opwright.tensor([0.5, 1.0, 2.0], state_dtype) for _ in range(2)]
        # The second call finds the state that the first has left.
        for _ in range(2):
            out = normalise(*state, scale, bias, is_test, 0.9, 1e-5, "NHWC", False, False)
        assert not any(each.requires_grad for each in state)
        return [out, *state, *opwright.grad([out.to_dense()], [x, scale, bias], [g])]

    ours = run(lambda *rest: ops.sparse_batch_norm_(x, *rest)[0])
    expected = run(lambda *rest: ops.sparse_with_values(x, ops.batch_norm(x.values(), *rest)[0]))
    assert (ours[1].numpy().tolist() == [0.5, 1, 2]) == is_test
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(dense(found), dense(wanted), atol=1e-12)


def convolution():
    x, kernel = stored(cloud((1, 4, 4, 2), 0.5)), opwright.tensor(np.ones((2, 2, 2, 4)))
    window = {"paddings": [0, 0], "dilations": [1, 1], "strides": [1, 1]}
    return {"x": x, "kernel": kernel, **window, "groups": 1, "subm": False}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"x": stored(np.ones((4, 4, 2)))}, "x must have a batch"),
        (lambda: {"x": ops.sparse_to_sparse_coo(ops.full([1, 4, 4, 2], 1.0), 4)}, "dense channels"),
        (lambda: {"kernel": opwright.tensor(np.ones((2, 2, 3, 4)))}, "kernel must"),
        (lambda: {"kernel": opwright.tensor(np.ones((0, 2, 2, 4)))}, "kernel's window"),
        (lambda: {"paddings": [0, -1]}, "paddings"),
        (lambda: {"paddings": [2**31 - 1] * 2}, "too (large|many)|overflow"),
        (lambda: {"dilations": [1]}, "dilations"),
        (lambda: {"dilations": [1, 4]}, "the window spans 5"),
        (lambda: {"strides": [1, 0]}, "strides"),
        (lambda: {"groups": 0}, "groups"),
        (lambda: {"groups": 2}, "groups"),
    ],
)
def test_conv3d_names_a_bad_argument(change, message):
    with pytest.raises(ValueError, match=message):
        ops.sparse_conv3d(**convolution() | change())


@pytest.mark.parametrize("pools", [False, True])
@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda rules, counts: (rules + np.c_[[0, 100, 0]], counts), IndexError),
        (lambda rules, counts: (rules - np.c_[[0, 0, 100]], counts), IndexError),
        (lambda rules, counts: (rules + np.c_[[1, 0, 0]], counts), ValueError),
        (lambda rules, counts: (rules[:2], counts), ValueError),
        (lambda rules, counts: (rules[:, 1:], counts), ValueError),
        (lambda rules, counts: (rules, counts + np.r_[2**62, 0, 0, -(2**62)]), ValueError),
        (lambda rules, counts: (rules, counts[1:]), ValueError),
        (lambda rules, counts: (rules * 1.0, counts), TypeError),
    ],
)
def test_gradients_check_their_rules(pools, spoil, error):
    args = convolution()
    if pools:
        out, *rules = ops.sparse_maxpool_intermediate(args["x"], [2, 2], [0, 0], [1, 1], [1, 1])
        gradient, args = ops.sparse_maxpool_grad, {"x": args["x"], "kernel_sizes": [2, 2]}
    else:
        out, *rules = ops.sparse_conv3d_intermediate(**args)
        gradient = ops.sparse_conv3d_grad
    rulebook, counter = map(opwright.tensor, spoil(*(each.numpy() for each in rules)))
    with pytest.raises(error, match=r"rulebook|counter"):
        gradient(out=out, rulebook=rulebook, counter=counter, out_grad=out, **args)


def test_the_gradient_of_a_sparse_filter():
    x = ops.sparse_to_sparse_coo(ops.full([1, 1500, 1500, 1], 1), 3)
    kernel = tensor(np.ones((1, 1, 1, 1), "float32"), requires_grad=True)
    out = ops.sparse_conv3d(x, kernel, [0, 0], [1, 1], [1, 1], 1, True)
    (found,) = opwright.grad(out, kernel, ops.sparse_full_like(out, TENTH))
    assert_tenths(found.item(), 1500 * 1500)


def test_sparse_batch_norm_of_a_large_mean():
    x = sparse.coo([[0] * 3, [0] * 3, [0, 1, 2]], [[1e7], [1e7 + 1], [1e7 + 1]])
    state = tensor([0.0]), tensor([1.0]), tensor([1.0]), tensor([0.0])
    out = ops.sparse_batch_norm_(x, *state, False, 0.9, 0, "NHWC", False, False)[0]
    assert_allclose(out.values().numpy()[:, 0], np.array([-2, 1, 1]) / math.sqrt(2), rtol=1e-6)

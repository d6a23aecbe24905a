"""Sums, matrix products, views and the loss, beyond what their samples cover."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops, tensor
from samples import spread


def leaf(values, dtype="float64"):
    return tensor(values, dtype, requires_grad=True)


@pytest.mark.parametrize("shape", [(3, 37, 5, 2), (2, 70_001), (1031, 1, 515)])
def test_sum_and_mean_over_every_set_of_axes(shape):
    array = spread(*shape)
    for count in range(1, len(shape) + 1):
        for axes in itertools.combinations(range(len(shape)), count):
            assert_allclose(ops.sum(tensor(array), axes), array.sum(axes), atol=1e-9)
            strided = opwright.from_dlpack(array.T)
            assert_allclose(
                strided.mean(axes, keepdims=True), array.T.mean(axes, keepdims=True), atol=1e-12
            )


def test_sums_accumulate_in_a_wider_type():
    assert ops.mean(ops.full([70_000], 1, "float16")).item() == 1
    assert ops.sum(ops.full([1000], 1, "bfloat16")).item() == 1000
    assert ops.sum(ops.full([300], 200, "uint8")).item() == 60_000
    for shape in ([3_000_000, 1], [1_000_000, 3]):
        assert_allclose(ops.mean(ops.full(shape, 0.1), 0), np.float32(0.1), rtol=1e-6)
    bias = leaf([0.0], "float16")
    (ops.full([5000], 1, "float16") * bias + bias).sum().backward()
    assert bias.grad.item() == 10_000


def test_reduce_all_overrides_axis():
    x, g = tensor(np.ones((2, 3))), tensor(6.0, "float64")
    for mode in (opwright.no_grad, opwright.composite_gradients):
        with mode():
            assert (ops.sum_grad(x, g, [0], reduce_all=True).numpy() == 6).all()
            assert (ops.mean_grad(x, g, [0], reduce_all=True).numpy() == 1).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_matmul_takes_any_strides(dtype):
    a, b = spread(3, 70, 66).astype(dtype), spread(66, 140).astype(dtype)
    lefts = [
        a,
        a[1, ::2],
        a[:, ::-1],
        np.asfortranarray(a),
        a[0, :1],
        np.broadcast_to(a[0, 0], (5, 66)),
    ]
    for left, right in itertools.product(
        lefts, [b, b[:, ::2], np.asfortranarray(b), b[:, 3], b[:, :1]]
    ):
        found = opwright.from_dlpack(left) @ opwright.from_dlpack(right)
        assert_allclose(found, left @ right, atol=1e-4 if dtype == "float32" else 1e-12)


def test_empty_operands_give_zero_gradients():
    a, b, y = leaf([[1.0, 2.0, 3.0]]), leaf(np.ones((0, 3))), leaf(np.ones((3, 2)))
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.shape) == ([[0, 0, 0]], (0, 3))
    (b.detach() @ y).sum().backward()
    assert_array_equal(y.grad, np.zeros((3, 2)))


def test_reshape_is_a_view_exactly_where_numpy_makes_one():
    base = np.arange(96.0).reshape(4, 6, 4)
    for array in (base, base[::2], base[:, ::2], base[..., ::2], base.T, base[::-1, ::-1]):
        for shape in ([-1], [2, -1], [-1, 2], [2, 1, -1, 2], [array.shape[0], -1]):
            found = ops.reshape(opwright.from_dlpack(array), shape).numpy()
            assert_array_equal(found, array.reshape(shape))
            assert np.shares_memory(found, base) == np.shares_memory(array.reshape(shape), base)


def test_transposed_copies():
    array = spread(3, 131, 67)
    for perm in itertools.permutations(range(3)):
        assert_array_equal(tensor(array).transpose(perm).contiguous(), array.transpose(perm))


def test_argmax_takes_the_first_of_ties_and_nan():
    array = np.array([[1, 3, 3], [np.nan, 9, np.nan], [0, np.nan, 5]])
    for axis in (0, 1):
        assert_array_equal(ops.argmax(tensor(array), axis, dtype="int32"), array.argmax(axis))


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
    ("add", (M, V), ValueError, r"y has shape \[2\].*\[2, 3\]"),
    ("add", (M, 1.0), TypeError, "y must be an opwright.Tensor, but is float"),
    ("add", (None, M), TypeError, "x must be a tensor, but is None"),
    ("add", (M, ops.full([], 1, place="meta")), ValueError, "x is on cpu, but y is on meta"),
    ("add_grad", (M, M, V), ValueError, r"out_grad must have shape \[2, 3\], but has \[2\]"),
    ("add_grad", (M, M, M, 0), NotImplementedError, "axis"),
    ("tanh", (WHOLE,), NotImplementedError, "no kernel for int64.*float32"),
    ("tanh_grad", (M, tensor(np.ones(3))), ValueError, "out_grad must have shape"),
    ("tanh_grad", (WHOLE * 1.0, WHOLE), TypeError, "out_grad must have a floating dtype"),
    ("tanh_grad", (WHOLE, WHOLE * 1.0), TypeError, "only floating results"),
    ("tanh_double_grad", (M, M, tensor(np.ones(3))), ValueError, "grad_x_grad must have shape"),
    ("multiply_double_grad", (M, M, M, V, None), ValueError, "grad_x_grad must have shape"),
    ("matmul", (M, M), ValueError, "3 columns.*2 rows"),
    ("matmul", (WHOLE, M.T), TypeError, "x must have a floating dtype"),
    ("matmul", (M, M, "no"), TypeError, "transpose_x must be a bool, but is str"),
    ("matmul_grad", (M, M.T, M), ValueError, r"out_grad must have shape \[2, 2\]"),
    ("sum", (M, [2]), IndexError, r"axis must be in \[-2, 1\].* is 2"),
    ("sum", (M, [0, -2]), ValueError, "twice"),
    ("sum", (M, [0.5]), TypeError, "axis must be an int"),
    ("sum", (M, [], "float128"), TypeError, "dtype must be one of"),
    ("sum_grad", (M, V, [0]), ValueError, r"out_grad must have shape \[3\]"),
    ("mean_grad", (M, V, [1], False, True), ValueError, r"out_grad must have shape \[\]"),
    ("reshape", (M, [4, -1]), ValueError, "cannot be reshaped"),
    ("reshape_grad", (M, V), ValueError, "as many elements"),
    ("transpose", (M, [0, 0]), ValueError, "twice"),
    ("transpose_grad", (M, [0]), ValueError, "each of 2 axes"),
    ("cast_grad", (M, V), ValueError, "out_grad must have shape"),
    ("softmax", (M, 2**40), ValueError, "32 bits"),
    ("softmax_grad", (M, M, 5), IndexError, "axis"),
    ("argmax", (tensor(np.ones((2, 0))), 1), ValueError, "nothing to choose"),
    ("full", ([2], 1, "float32", "gpu"), ValueError, "'cpu', 'meta'"),
    ("where", (M, M, M), TypeError, "condition must be bool"),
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


def test_a_wrong_argument_count_shows_the_signature():
    for args in [(M,), (M, M, False, False, False)]:
        with pytest.raises(TypeError, match=r"matmul\(x: Tensor, y: Tensor, transpose_x"):
            ops.matmul(*args)

"""The checks of the Paddle bridge. test_paddle.py runs them in a process of their own."""

import gc

import numpy as np
import paddle
import pytest

import opwright
from frameworks.bridged import KINDS, compare_with_ours, dropout_args, repeatable_dense_samples
from opwright import ops
from samples import spread

wrap = opwright.paddle.wrap


def leaf(array, requires_grad=True):
    return paddle.to_tensor(array, stop_gradient=not requires_grad)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize(("name", "args"), KINDS.values(), ids=KINDS)
def test_each_kind_of_signature(name, args, order):
    compare_with_ours(wrap, leaf, paddle.grad, name, args, order)


def test_every_standard_op_has_our_gradients():
    names = set()
    for sample in repeatable_dense_samples():
        names.add(sample.name)
        for order in (1, 2):
            compare_with_ours(wrap, leaf, paddle.grad, sample.name, sample.args, order)
    assert len(names) > 50


def test_among_paddles_own_ops():
    gradients = []
    for matmul in (paddle.matmul, wrap(ops.matmul)):
        x, w = leaf(spread(3, 2)), leaf(spread(4, 3), False)
        paddle.sin(matmul(x.T * 2, y=w, transpose_y=True)).sum().backward()
        assert w.grad is None
        gradients.append(x.grad.numpy())
    np.testing.assert_allclose(*gradients)


def test_one_output_of_several():
    x = leaf(spread(3))
    wrap(ops.split)(x, [1, 2], 0)[1].sum().backward()
    assert x.grad.tolist() == [0, 1, 1]


def test_strides_and_dtypes():
    x = leaf(spread(4, 6))
    out = wrap(ops.cast)(x.T[::-2, 1:], paddle.float32)
    assert out.dtype == paddle.float32
    np.testing.assert_allclose(out.numpy(), spread(4, 6).T[::-2, 1:], rtol=1e-6)
    out.sum().backward()
    assert (x.grad.dtype, x.grad.sum().item()) == (paddle.float64, 9)
    half = paddle.ones([2]).astype("bfloat16")
    assert wrap(ops.add)(half, half).astype("float32").tolist() == [2, 2]


def test_random_ops_follow_paddles_seed():
    outs = []
    for _ in range(2):
        paddle.seed(1)
        x = leaf(np.ones(200))
        out = wrap(ops.dropout)(*dropout_args(x))
        out.sum().backward()
        assert x.grad.tolist() == out.tolist()
        outs.append(out.tolist())
    assert outs[0] == outs[1]
    assert wrap(ops.dropout)(*dropout_args(x)).tolist() != outs[0]


def test_results_never_alias():
    x = leaf(spread(2, 3), False)
    wrap(ops.reshape)(x, [6]).zero_()
    np.testing.assert_array_equal(x.numpy(), spread(2, 3))


def test_a_changed_tensor_raises():
    for changed in (0, 1):
        x = leaf(spread(3)) * 1
        out = wrap(ops.tanh if changed else ops.sin)(x)
        (x, out)[changed].scale_(2.0)
        with pytest.raises((RuntimeError, OSError), match="changed in place"):
            out.sum().backward()


def test_a_graph_is_freed():
    def count():
        gc.collect()
        return sum(isinstance(each, opwright.paddle._State) for each in gc.get_objects())

    before = count()
    for _ in range(3):
        wrap(ops.tanh)(leaf(spread(3))).sum().backward()
    assert count() == before


def test_bad_arguments():
    tanh, x = wrap(ops.tanh), paddle.ones([2])
    for given, error, message in [
        (np.ones(2), TypeError, r"tanh: x must be a paddle\.Tensor"),
        (x.astype("complex64"), TypeError, "cast it first"),
        (x.to_sparse_coo(1), ValueError, "to_dense"),
    ]:
        with pytest.raises(error, match=message):
            tanh(given)
    with pytest.raises(ValueError, match="add_ writes to x"):
        wrap(ops.add_)
    paddle.enable_static()
    try:
        with pytest.raises(NotImplementedError, match="static graphs"):
            tanh(x)
    finally:
        paddle.disable_static()

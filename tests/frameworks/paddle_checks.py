"""The checks of the Paddle bridge. test_paddle.py runs them in a process of their own."""

import copy
import functools
import gc
import inspect
import pickle

import numpy as np
import paddle
import pytest

import opwright
from calls.bridged import check_lenient_calls
from frameworks import kinds
from frameworks.bridged import (
    KINDS,
    compare_with_ours,
    derivatives,
    dropout_args,
    repeatable_dense_samples,
    unaligned,
)
from frameworks.plain import assert_all_close, native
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


@pytest.mark.parametrize("name", kinds.KINDS)
def test_where_there_is_no_kernel(name, monkeypatch):
    library, args = kinds.load(), kinds.KINDS[name].sample(4)
    monkeypatch.setattr("opwright.paddle._calls._other_place", lambda _: paddle.CPUPlace())
    run = functools.partial(derivatives, getattr(library.paddle, name), args, 2, leaf, paddle.grad)
    if name not in kinds.FORMULAS:
        with pytest.raises(ValueError, match=f"{name}: its inputs must be on the CPU"):
            run()
        return
    with opwright.profile() as profile:
        found = run()
    assert not [event for event in profile.events if event.place == "cpu"]
    assert_all_close(found, native(getattr(library, name), args, 2), 1e-9, name)


def test_functions_are_ordinary_python():
    function = ops.paddle.leaky_relu
    assert wrap(ops.leaky_relu) is function is pickle.loads(pickle.dumps(function))
    assert copy.deepcopy(function) is function
    assert [*inspect.signature(function).parameters] == ["x", "negative_slope"]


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


def count_states():
    gc.collect()
    return sum(isinstance(each, opwright.paddle._calls._State) for each in gc.get_objects())


def test_a_graph_is_freed():
    before = count_states()
    for _ in range(3):
        wrap(ops.tanh)(leaf(spread(3))).sum().backward()
    assert count_states() == before


@pytest.mark.parametrize("name", ["tanh", "sin"])
def test_a_graph_is_freed_without_backward(name):
    x, function = leaf(spread(3)), wrap(getattr(ops, name))
    before = count_states()
    function(x)
    paddle.grad(function(x), x, create_graph=True)
    assert count_states() == before


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_gradient_of_only_some_inputs(create_graph):
    x, w = leaf([2.0]), leaf([3.0])
    for asked, other in [(x, w), (w, x)]:
        for first, options in [(x * 1, {}), (x, {}), (x, {"no_grad_vars": [other]})]:
            out = wrap(ops.multiply)(first, w)
            (gradient,) = paddle.grad(out, [asked], create_graph=create_graph, **options)
            assert gradient.tolist() == other.tolist()
    assert x.grad is None
    assert w.grad is None


def test_a_gradient_penalty_trains_the_weights():
    gradients = []
    for matmul, tanh in [(paddle.matmul, paddle.tanh), (wrap(ops.matmul), wrap(ops.tanh))]:
        x, w = leaf(spread(2, 3)), leaf(spread(3, 2))
        out = tanh(matmul(x, w))
        (slope,) = paddle.grad(out, [x], create_graph=True)
        (out.sum() + slope.square().sum()).backward()
        gradients.append(w.grad.numpy())
    np.testing.assert_allclose(*gradients)


@pytest.mark.parametrize("retain_graph", [False, True])
def test_a_second_backward_raises(retain_graph):
    x = leaf(spread(3))
    first, out = wrap(ops.split)(x, [1, 2], 0)
    for _ in range(2):
        assert paddle.grad(out, x, retain_graph=True)[0].tolist() == [0, 1, 1]
    paddle.grad(first * 2, first, retain_graph=True)
    out.backward(retain_graph=retain_graph)
    with pytest.raises(OSError, match=r"split: .* only once"):
        out.backward()
    assert x.grad.tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["sin", "tanh"])
@pytest.mark.parametrize("stop_gradient", [False, True])
def test_hooks_that_lose_history_refuse_a_second_order(name, stop_gradient):
    x = leaf(spread(3))
    unpack = functools.partial(paddle.to_tensor, stop_gradient=stop_gradient)
    with paddle.autograd.saved_tensors_hooks(lambda t: t.numpy(), unpack):
        out = wrap(getattr(ops, name))(x)
    with pytest.raises(OSError, match=f"{name}: saved_tensors_hooks"):
        paddle.grad(out, x, create_graph=True)
    out.backward()
    np.testing.assert_allclose(x.grad, paddle.grad(getattr(paddle, name)(x), x)[0])
    with pytest.raises(OSError, match="only once"):
        out.backward()


def test_hooks_that_keep_history_give_a_second_order():
    x = leaf(spread(3))
    with paddle.autograd.saved_tensors_hooks(lambda t: t, lambda t: t):
        out = wrap(ops.exp)(x)
    (first,) = paddle.grad(out, x, create_graph=True)
    np.testing.assert_allclose(paddle.grad(first, x)[0], np.exp(spread(3)))


def test_to_static_runs_each_op_between_its_graphs():
    class Activation(paddle.nn.Layer):
        def __init__(self, op):
            super().__init__()
            self.function = wrap(op)

        def forward(self, x):
            return self.function(x=x * 2) + 1

    for name in ("tanh", "sin", "tanh"):
        theirs, x = getattr(paddle, name), leaf(spread(3))
        out = paddle.jit.to_static(Activation(getattr(ops, name)))(x)
        out.sum().backward()
        np.testing.assert_allclose(out, theirs(x * 2) + 1)
        np.testing.assert_allclose(x.grad, paddle.grad(theirs(x * 2), x)[0])
        np.testing.assert_allclose(paddle.jit.to_static(wrap(getattr(ops, name)))(x), theirs(x))


def test_to_static_with_lists_and_defaults():
    split, total = wrap(ops.split), wrap(ops.sum)
    function = paddle.jit.to_static(lambda x, n: total(split(x + 1, [n, 4 - n], 0)[1]) * 2)
    assert [function(paddle.ones([4]), n).item() for n in (1, 2, 3, 1)] == [12, 8, 4, 12]
    assert paddle.jit.to_static(total)(paddle.ones([4])).item() == 4


def test_a_whole_static_graph_is_refused():
    tanh = wrap(ops.tanh)

    def function(x):
        return tanh(x)

    with pytest.raises(NotImplementedError, match="tanh: static graphs"):
        paddle.jit.to_static(function, full_graph=True)(paddle.ones([2]))


def test_unaligned_memory():
    x, seed = (paddle.from_dlpack(unaligned(each)) for each in (spread(2, 3), spread(3, 2)))
    assert x.data_ptr() % 8
    x.stop_gradient = False
    out = wrap(ops.sin)(x.T)
    np.testing.assert_allclose(out, np.sin(spread(2, 3).T))
    np.testing.assert_allclose(wrap(ops.sin)(x[::-1, ::-2]), np.sin(spread(2, 3)[::-1, ::-2]))
    out.backward(seed)
    np.testing.assert_allclose(x.grad, np.cos(spread(2, 3)) * spread(3, 2).T)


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


@pytest.mark.parametrize(
    ("first", "second"), [("int8", "uint8"), ("int8", "int8"), ("int16", "int8")]
)
def test_narrow_integers(first, second):
    x, y = np.array([-128, 127], first), np.array([127, 3], second)
    found = wrap(ops.multiply)(paddle.to_tensor(x), paddle.to_tensor(y))
    np.testing.assert_array_equal(found.numpy(), x * y, strict=True)


def test_tensors_as_attributes_and_numbers_as_tensors():
    bridged = opwright.ops.paddle
    check_lenient_calls(bridged, paddle.to_tensor)
    x = leaf(np.array([-1.0, 2.0]))
    found = bridged.maximum(x, 0.1)
    assert (found.tolist(), paddle.grad(found.sum(), x)[0].tolist()) == ([0.1, 2], [0, 1])
    assert bridged.where(x > 0, 2**62 + 1, 0).tolist() == [0, 2**62 + 1]
    with pytest.raises(TypeError, match="must not require a gradient"):
        bridged.scale(x, x[0])

    @paddle.jit.to_static(full_graph=False)
    def static(x, factor):
        return bridged.sum(bridged.scale(bridged.maximum(x + 1, 0), factor), None, keepdims=True)

    assert [static(x, paddle.to_tensor(each)).tolist() for each in (2.0, 3.0)] == [[6], [9]]

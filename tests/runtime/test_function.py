"""opwright.Function."""

import gc
import math
import weakref

import numpy as np
import pytest

import opwright
from opwright import ops


def leaf(values=(1.0, 2.0)):
    return opwright.tensor(list(values), dtype="float64", requires_grad=True)


def function(forward, backward=None):
    members = {"forward": forward, "backward": backward}
    members = {name: staticmethod(member) for name, member in members.items() if member}
    return type("Mine", (opwright.Function,), members).apply


def saving(compute, what):
    """A forward that saves what(x, result)."""

    def forward(ctx, x):
        result = compute(x)
        ctx.save_for_backward(what(x, result))
        return result

    return forward


def derivative(apply, x, order):
    y = apply(x)
    for _ in range(order):
        (y,) = opwright.grad(y.sum(), [x], create_graph=True)
    return y.tolist()


cube = function(
    saving(lambda x: x * x * x, lambda x, y: x), lambda ctx, g: 3 * g * ctx.saved_tensors[0] ** 2
)
exp = function(saving(ops.exp, lambda x, y: y), lambda ctx, g: g * ctx.saved_tensors[0])
tanh = function(
    saving(ops.tanh, lambda x, y: y), lambda ctx, g: ops.tanh_grad(ctx.saved_tensors[0], g)
)


@pytest.mark.parametrize("order", [0, 1, 2, 3])
@pytest.mark.parametrize(
    ("mine", "standard"), [(cube, lambda x: x**3), (exp, ops.exp), (tanh, ops.tanh)]
)
def test_every_order_matches_the_standard_op(mine, standard, order):
    assert derivative(mine, leaf(), order) == pytest.approx(derivative(standard, leaf(), order))


def in_attribute(ctx, x):
    ctx.slope = ops.cos(x)
    return ops.sin(x)


@pytest.mark.parametrize(
    ("forward", "backward", "message"),
    [
        (
            saving(ops.sin, lambda x, y: ops.cos(x)),
            lambda ctx, g: g * ctx.saved_tensors[0],
            "neither an input nor an output",
        ),
        (in_attribute, lambda ctx, g: g * ctx.slope, "attribute of ctx"),
        (
            saving(ops.sin, lambda x, y: x),
            lambda ctx, g: opwright.tensor(g.numpy() * np.cos(ctx.saved_tensors[0].numpy())),
            "outside opwright's ops",
        ),
    ],
)
def test_an_unrecorded_backward_is_right_once_and_then_raises(forward, backward, message):
    sin = function(forward, backward)
    assert derivative(sin, leaf(), 1) == pytest.approx([math.cos(1), math.cos(2)])
    with pytest.raises(RuntimeError, match=f"Mine: backward cannot be differentiated.*{message}"):
        derivative(lambda x: sin(x) + x * x, leaf(), 2)


def test_a_linear_function_has_a_zero_second_derivative():
    double = function(lambda ctx, x: x * 2, lambda ctx, g: g * 2)
    assert derivative(lambda x: double(x) + x * x, leaf(), 2) == [2, 2]


@pytest.mark.parametrize("padding", [(), (None,), (None, None)])
def test_other_arguments(padding):
    def forward(ctx, x, constant, factor, shift=0):
        assert ctx.needs_input_grad == (True, False, False)
        assert not (x * 2).requires_grad
        ctx.factor = factor
        return x * factor + constant + shift

    x = leaf()
    apply = function(forward, lambda ctx, g: (g * ctx.factor, None, *padding))
    y = apply(x, x.detach(), 3, shift=1)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([5, 9], [3, 3])


def test_several_outputs():
    def forward(ctx, x):
        constant = x * 4
        ctx.mark_non_differentiable(constant)
        return x * 2, x * 3, x.argmax(), "text", constant

    def backward(ctx, a, b, index, text, constant):
        assert (a.tolist(), index.item(), text, constant.tolist()) == ([0, 0], 0, None, [0, 0])
        return a * 2 + b * 3

    x = leaf()
    a, b, index, text, constant = function(forward, backward)(x)
    assert [t.requires_grad for t in (a, b, index, constant)] == [True, True, False, False]
    b.sum().backward()
    assert (text, x.grad.tolist()) == ("text", [3, 3])


def test_returning_an_input_leaves_it_alone():
    reverse = function(lambda ctx, x: x, lambda ctx, g: -g)
    x = leaf()
    y = reverse(x)
    y.sum().backward()
    assert (x.is_leaf, y.is_leaf, x.grad.tolist()) == (True, False, [-1, -1])
    with pytest.raises(RuntimeError, match="is a view"):
        y *= 2
    with opwright.no_grad():
        assert not reverse(x).requires_grad


def test_a_fresh_output_may_be_written_and_none_is_zero():
    x, unused = leaf(), leaf()
    y = function(lambda ctx, a, b: a * 2, lambda ctx, g: (g * 2, None))(x, unused)
    y *= 3
    y.sum().backward()
    assert (x.grad.tolist(), unused.grad.tolist()) == ([6, 6], [0, 0])


def test_writes_are_caught():
    with pytest.raises(RuntimeError, match=r"Mine\.forward changed argument 0 in place"):
        function(lambda ctx, x: x.__imul__(2))(leaf() * 1)
    x = leaf() * 1
    y = cube(x)
    x *= 2
    with pytest.raises(RuntimeError, match=r"saved_tensors\[0\] .* modified in place"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("backward", "kind", "message"),
    [
        (None, NotImplementedError, "Mine defines no backward"),
        (lambda ctx, g: (g, g), ValueError, "must return 1 gradient, .* returned 2"),
        (lambda ctx, g: (), ValueError, "returned 0"),
        (lambda ctx, g: g.sum(), ValueError, r"argument 0 has shape \(\), but must have \(2,\)"),
        (lambda ctx, g: g.astype("int32"), TypeError, "must be floating, but is int32"),
        (lambda ctx, g: 1.0, TypeError, "Tensor or None, but is float"),
        (lambda ctx, g: g.__imul__(2), RuntimeError, "changed the gradient of output 0 in place"),
        (lambda ctx, g: ctx.save_for_backward(g), RuntimeError, "only be called in forward"),
        (lambda ctx, g: {}["key"], KeyError, "key"),
    ],
)
def test_a_failing_backward_changes_nothing(backward, kind, message):
    x = leaf()
    y = function(lambda ctx, x: x * 2, backward)(x)
    with pytest.raises(kind, match=message):
        ((y + x) * leaf()).sum().backward()
    assert x.grad is None
    cube(x).sum().backward()
    assert x.grad.tolist() == [3, 12]


@pytest.mark.parametrize(
    ("forward", "kind", "message"),
    [
        (None, NotImplementedError, "Mine defines no forward"),
        (lambda ctx, x: None, TypeError, "returned NoneType"),
        (lambda ctx, x: x.numpy(), TypeError, "returned ndarray"),
        (lambda ctx, x: (x, [x]), TypeError, "returned nested tuple"),
        (lambda ctx, x: ctx.save_for_backward(3), TypeError, "takes tensors, but got int"),
        (lambda ctx, x: ctx.saved_tensors, RuntimeError, "only be read in backward"),
        (lambda ctx, x: {}["key"], KeyError, "key"),
    ],
)
def test_a_failing_forward_leaves_recording_on(forward, kind, message):
    with pytest.raises(kind, match=message):
        function(forward)(leaf())
    assert (leaf() * 2).requires_grad


def test_tensors_that_would_get_no_gradient_are_refused():
    with pytest.raises(TypeError, match="argument 0 holds a tensor"):
        cube([leaf()])
    with pytest.raises(TypeError, match="argument 'x' holds a tensor"):
        cube(x=leaf())


@pytest.mark.parametrize("run_backward", [True, False])
def test_the_ctx_is_freed_without_the_collector(run_backward):
    contexts = []

    def forward(ctx, x):
        contexts.append(weakref.ref(ctx))
        ctx.result = x * 2
        ctx.save_for_backward(ctx.result)
        return ctx.result

    gc.disable()
    try:
        y = function(forward, lambda ctx, g: g * 2)(leaf()).sum()
        y.backward(retain_graph=True)
        assert contexts[0]() is not None
        if run_backward:
            y.backward()
            with pytest.raises(RuntimeError, match="retain_graph=True"):
                y.backward()
        else:
            del y
        assert contexts[0]() is None
    finally:
        gc.enable()


def test_a_deep_chain_is_freed_without_recursion():
    def forward(ctx, x):
        ctx.x = x
        return x + 1

    step = function(forward, lambda ctx, g: g)
    y = x = leaf()
    for _ in range(30_000):
        y = step(y)
    y.sum().backward(retain_graph=True)
    del y
    assert x.grad.tolist() == [1, 1]


def test_backward_can_run_forward_again_under_enable_grad():
    class Checkpointed(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return ops.sin(x * x)

        @staticmethod
        def backward(ctx, incoming):
            x = ctx.saved_tensors[0].detach()
            x.requires_grad = True
            with opwright.enable_grad():
                out = ops.sin(x * x)
            return opwright.grad(out, x, incoming)[0]

    x = opwright.tensor(2.0, "float64", requires_grad=True)
    Checkpointed.apply(x).backward()
    assert x.grad.item() == pytest.approx(4 * np.cos(4))

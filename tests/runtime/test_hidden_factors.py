"""A factor of a gradient that has lost its history is never taken for a constant."""

import functools
import weakref

import numpy as np
import pytest

import opwright
from opwright import ir, ops


def function(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (opwright.Function,), members).apply


def slope_of(f):
    """Of f(x) + x * x, at 2."""
    x = opwright.tensor(2.0, requires_grad=True)
    return opwright.grad(f(x) + x * x, x, create_graph=True)[0], x


def assert_only_first_order(f, expected=16):
    slope, x = slope_of(f)
    assert slope.item() == pytest.approx(expected)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        opwright.grad(slope, x)


def curvature_of(f):
    return opwright.grad(*slope_of(f))[0].item()


square = function(lambda ctx, x: x * x, lambda ctx, g: None)


@pytest.mark.parametrize(
    "factor",
    [
        lambda x: 3 * x * x,
        lambda x: 3 * x.detach() ** 2,
        lambda x: opwright.tensor(3 * x.numpy() ** 2),
        lambda x: 3 * square(x),
        lambda x: ops.add_(opwright.tensor(0.0), 3 * x * x),
    ],
)
def test_a_tensor_that_forward_stores_outside_ctx(factor):
    store = {}

    def forward(ctx, x):
        store["factor"] = factor(x)
        return x * x * x

    assert_only_first_order(function(forward, lambda ctx, g: g * store["factor"]))


def test_an_output_that_forward_stores_outside_ctx():
    store = []

    def forward(ctx, x):
        store.append(ops.exp(x))
        return store[0]

    assert_only_first_order(function(forward, lambda ctx, g: g * store[0]), np.exp(2) + 4)


@pytest.mark.parametrize(
    "pullback",
    [
        lambda x: functools.partial(ops.multiply, 3 * x * x),
        lambda x: functools.partial(lambda d, g: g * opwright.tensor(d), 3 * x.numpy()[None] ** 2),
        lambda x: lambda g, d=3 * x * x: g * d,
        lambda x: (lambda d: lambda g: g * d)(3 * x.item() ** 2),
        lambda x: (lambda d: lambda g: g * opwright.tensor(d))(3 * x.numpy()[None] ** 2),
    ],
)
def test_a_function_in_ctx_that_holds_the_factor(pullback):
    def forward(ctx, x):
        ctx.pullback = pullback(x)
        return x * x * x

    assert_only_first_order(function(forward, lambda ctx, g: ctx.pullback(g).sum()))


@pytest.mark.parametrize(
    "constant", [lambda x: (x > 0).astype("float32"), lambda x: ops.full([], 1, "float32")]
)
def test_stored_constants_and_logs_are_no_factors(constant):
    store = {}

    def forward(ctx, x):
        store.update(mask=constant(x), log=x * x)
        return x * store["mask"]

    assert curvature_of(function(forward, lambda ctx, g: g * store["mask"])) == 2


def test_the_node_keeps_no_result_alive():
    arrays = []

    def forward(ctx, x):
        array = np.ones((), np.float32)
        arrays.append(weakref.ref(array))
        return ops.multiply_(opwright.from_dlpack(array), x)

    x = opwright.tensor(2.0, requires_grad=True)
    later = function(forward, lambda ctx, g: g)(x) + 1
    assert later.requires_grad and arrays[0]() is None


def test_an_array_in_a_closure_in_ctx_must_not_change():
    factor = np.full(2, 2, np.float32)

    def forward(ctx, x, get):
        ctx.get = get
        return x * opwright.tensor(get())

    scaled = function(forward, lambda ctx, g: g * opwright.tensor(ctx.get()))
    y = scaled(opwright.tensor([1.0, 1.0], requires_grad=True), lambda: factor)
    factor += 5
    with pytest.raises(RuntimeError, match="modified in place"):
        y.sum().backward()


def test_a_program_that_detaches_in_backward():
    detach = ir.trace(lambda x: x.detach(), opwright.tensor(0.0))

    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    assert_only_first_order(
        function(forward, lambda ctx, g: 3 * g * detach(ctx.saved_tensors[0]) ** 2)
    )


def cube_with(hook):
    def cube(x):
        y = x * 1
        y.register_hook(functools.partial(hook, x))
        return y * y * y

    return cube


def scale_in_place(x, g):
    g *= x.item() / 2


@pytest.mark.parametrize(
    "hook",
    [
        lambda x, g: opwright.tensor(g.numpy()),
        lambda x, g: g * (12 / g.item()),
        lambda x, g: g * opwright.tensor(x.detach().numpy() / np.float32(2)),
        scale_in_place,
    ],
)
def test_a_hook_that_takes_a_factor_through_python(hook):
    assert_only_first_order(cube_with(hook))


@pytest.mark.parametrize(
    "hook",
    [
        lambda x, g: [].append(g.item()),
        lambda x, g: g if g.item() else None,
        lambda x, g: g * (x.detach() / 2),
    ],
)
def test_a_hook_may_look_and_may_declare_a_constant(hook):
    assert curvature_of(cube_with(hook)) == 14

"""Composite ops under modes, in graphs, and through the bridges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from opwright import ir

pytestmark = pytest.mark.builds


def loss_of(library):
    def loss(x, w):
        out, mean = library.grouped_norm(library.gram(x, w), None, 2)
        return (library.moved(out, 0, 1) ** 3).sum() + (mean * library.straight_round(mean)).sum()

    return loss


@pytest.fixture
def point(leaf):
    return leaf(3, 2), leaf(6, 2)


def two_orders(loss, x, w):
    (first,) = opwright.grad(loss(x, w), w, create_graph=True)
    return first.numpy(), opwright.grad((first * first).sum(), w)[0].numpy()


@pytest.mark.parametrize("prepare", [lambda program: program, ir.Program.decompose])
def test_graphs(myops, point, prepare):
    first, second = two_orders(loss_of(myops), *point)
    x, w = (each.detach() for each in point)
    gradient = prepare(ir.grad(prepare(ir.trace(loss_of(myops), x, w)), [1]))
    assert_allclose(gradient(x, w)[0].numpy(), first)
    curvature = ir.grad(ir.trace(lambda x, w: (gradient(x, w)[0] ** 2).sum(), x, w), [1])
    assert_allclose(curvature(x, w)[0].numpy(), second)


def test_decompose_leaves_the_steps(myops, point):
    program = ir.trace(lambda x, w: myops.straight_round(myops.gram(x, w)), *point)
    assert program.non_primitives() == ["steps.gram", "steps.straight_round"]
    assert program.decompose().non_primitives() == ["steps.straight_round"]


@pytest.mark.parametrize("prepare", [lambda program: program, ir.Program.decompose])
def test_a_traced_gradient_function_can_be_differentiated(myops, point, leaf, prepare):
    def loss(x, w, seed):
        return (myops.gram_grad(x, w, seed)[1] ** 2).sum()

    inputs = (*point, leaf(3, 6))
    plain = [each.detach() for each in inputs]
    found = ir.grad(prepare(ir.trace(loss, *plain)))(*plain)
    for ours, expected in zip(found, opwright.grad(loss(*inputs), inputs), strict=True):
        assert_allclose(ours.numpy(), expected.numpy())


def test_autocast_follows_the_op_and_not_its_steps(myops, leaf):
    x, w = leaf(3, 2, dtype="float32"), leaf(4, 2, dtype="float32")
    exact = myops.reduced(x, None).item()
    with opwright.autocast("bfloat16"):
        out = myops.gram(x, w)
        direct = myops.gram_grad(x, w, out.detach())
        assert myops.reduced(x, None).item() == exact
    assert out.dtype == opwright.bfloat16
    for ours, expected in zip(direct, opwright.grad(out, (x, w), out.detach()), strict=True):
        assert ours.dtype == opwright.float32
        assert_allclose(ours.numpy(), expected.numpy())


def test_deferred_and_checkpointed(myops, point):
    x, w = point
    finish = opwright.checkpoint(loss_of(myops), x, w).backward(defer=w)
    assert w.grad is None
    finish()
    assert_allclose(w.grad.numpy(), two_orders(loss_of(myops), x, w)[0])


def test_torch(myops, point):
    torch = pytest.importorskip("torch")
    first, second = two_orders(loss_of(myops), *point)
    x, w = (torch.tensor(each.numpy(), requires_grad=True) for each in point)
    loss = loss_of(myops.torch)
    (found,) = torch.autograd.grad(loss(x, w), w, create_graph=True)
    assert_allclose(found.detach(), first)
    assert_allclose(torch.autograd.grad((found * found).sum(), w)[0], second)
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    assert_allclose(torch.autograd.grad(compiled(x, w), w)[0], first)
    assert_allclose(torch.func.jacfwd(loss, 1)(x.detach(), w.detach()), first)


def test_lists_under_torch(myops):
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 2], requires_grad=True)
    for others in (None, [], [torch.tensor([1, 2])]):
        out = myops.torch.squares(x, others)[0]
        assert torch.autograd.grad(out.sum(), x)[0].tolist() == [2, 4]


def test_jax(myops, point):
    jax = pytest.importorskip("jax")
    first, second = two_orders(loss_of(myops), *point)
    x, w = (np.array(each.numpy()) for each in point)
    with jax.enable_x64(True):
        gradient = jax.grad(loss_of(myops.jax), 1)
        assert_allclose(jax.jit(gradient)(x, w), first)
        assert_allclose(jax.grad(lambda w: (gradient(x, w) ** 2).sum())(w), second)

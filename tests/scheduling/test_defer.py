"""backward(defer=weights), against an undivided pass."""

import gc
import threading
import weakref

import numpy as np
import pytest

import opwright
from opwright import ir, ops
from scheduling.models import (
    MODELS,
    Scaled,
    allocated,
    arrays,
    assert_all_close,
    grads,
    held_bytes,
    mlp,
)


@pytest.fixture
def tensors(leaf):
    return [leaf(7, 40), leaf(40, 40), leaf(40, 40), leaf(40)]


def loss_of(model, tensors):
    opwright.seed(0)
    return ops.sin(model(*tensors)).sum()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("deferred", [(1, 2, 3), (1,), (3,), (0, 1, 2, 3), ()], ids=str)
@pytest.mark.parametrize("rows", [7, 2000])
def test_the_weights_wait_and_all_gradients_are_the_same(model, deferred, rows, tensors, leaf):
    tensors[0] = leaf(rows, 40)
    expected = arrays(opwright.grad(loss_of(model, tensors), tensors, allow_unused=True))
    for count in (1, 2):
        before = grads(tensors)
        after = [None if each is None else count * each for each in expected]
        finish = loss_of(model, tensors).backward(defer=(tensors[i] for i in deferred))
        assert_all_close(grads(tensors), [(after, before)[i in deferred][i] for i in range(4)])
        assert finish() is None
        assert_all_close(grads(tensors), after)


def products(work):
    with opwright.profile() as profile:
        result = work()
    events = [each for each in profile.events if each.name == "matmul_grad"]
    return result, [name for each in events for name, form in each.outputs.items() if form]


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
@pytest.mark.parametrize("input_learns", [True, False])
def test_each_product_is_made_once_and_the_weights_later(leaf, dtype, input_learns):
    x = leaf(7, 40, dtype="float32", requires_grad=input_learns)
    w, v, b = (leaf(*shape, dtype="float32") for shape in [(40, 40), (40, 40), (40,)])
    with opwright.autocast(dtype):
        loss = mlp(x, w, v.T, b).sum()
    finish, first = products(lambda: loss.backward(defer=[w, v, b]))
    assert first == ["x_grad"] * (1 + input_learns)
    assert products(finish)[1] == ["y_grad"] * 2


def test_a_function_runs_once(leaf):
    x, w, Scaled.calls = leaf(3, 4), leaf(4), 0
    Scaled.apply(x, w).sum().backward(defer=w)()
    assert Scaled.calls == 1
    assert_all_close(grads([w]), arrays([x.sum(0)]))


def test_only_what_the_weights_need_is_kept_and_dropping_frees_it(leaf):
    x, w, scale = leaf(1000, 100, requires_grad=False), leaf(100, 100), leaf(100)
    size, before = 8 * x.size, held_bytes()
    loss = ops.exp(ops.sin(ops.layer_norm(ops.tanh(x @ w), scale, None))).sum()
    assert held_bytes() - before > 3 * size
    finish = loss.backward(defer=[w, scale])
    assert size <= held_bytes() - before < 1.1 * size
    del finish
    assert held_bytes() - before < 0.1 * size
    assert (w.grad, scale.grad) == (None, None)


def test_finish_adds_with_no_temporary(leaf):
    x, w = leaf(4, 300), leaf(300, 300)
    w.grad = ops.full_like(w.detach(), 1)
    ids = opwright.tensor([1, 2, 1, 0])
    finish = ((x + ops.embedding(ids, w)) @ w).sum().backward(defer=[w])
    assert allocated(finish) < 8 * w.size / 10


def test_passes_finish_in_any_order_and_outlive_their_graphs(tensors):
    loss = loss_of(mlp, tensors)
    expected = arrays(opwright.grad(loss, tensors, retain_graph=True))
    first = loss.backward(retain_graph=True, defer=tensors[1:])
    second = loss.backward(retain_graph=True, defer=tensors[1:])
    loss.backward()
    del loss
    second()
    first()
    assert_all_close(grads(tensors), [3 * each for each in expected])


def test_the_graph_is_freed_as_by_any_pass(tensors):
    loss = loss_of(mlp, tensors)
    finish = loss.backward(defer=tensors[1:])
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward(defer=tensors[1:])
    finish()
    with pytest.raises(RuntimeError, match="only once"):
        finish()


@pytest.mark.parametrize("changed", [0, 1, 2])
def test_a_changed_tensor_raises_before_any_weight_changes(tensors, changed):
    finish = loss_of(mlp, tensors).backward(defer=tensors[1:])
    with opwright.no_grad():
        tensors[changed] *= 2
    with pytest.raises(RuntimeError, match="modified in place"):
        finish()
    assert grads(tensors[1:]) == [None] * 3


def test_the_buffer_of_the_outputs_gradient_may_be_used_again(leaf):
    x, w, seed = leaf(3, 4), leaf(4, 4), leaf(3, 4, requires_grad=False)
    expected = arrays([x.T @ seed])
    finish = (x @ w).backward(seed, defer=[w])
    seed *= 0
    finish()
    assert_all_close(grads([w]), expected)


def test_a_weights_hook_sees_its_whole_gradient_in_finish(leaf):
    x, w, seen = leaf(3, 40), leaf(40, 40), []
    w.grad = ops.full_like(w.detach(), 1)
    hidden = x @ w
    hidden.retain_grad()
    loss = (hidden @ w).sum()
    (expected,) = arrays(opwright.grad(loss, w, retain_graph=True))
    w.register_hook(lambda g: seen.append(np.array(g)) or g * 2)
    finish = loss.backward(defer=[w])
    assert not seen and hidden.grad is not None
    finish()
    assert_all_close([*seen, *grads([w])], [expected, 1 + 2 * expected])


def test_a_failed_first_part_changes_nothing(tensors):
    tensors[0].register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        loss_of(mlp, tensors).backward(defer=tensors[1:2])
    assert grads(tensors) == [None] * 4


def test_many_uses_of_a_16_bit_weight_add_up_in_float32():
    w = opwright.tensor(np.ones(2000), "bfloat16", requires_grad=True)
    x = opwright.tensor(np.ones(2000), "bfloat16", requires_grad=True)
    ops.add_n([x * w for _ in range(1024)]).sum().backward(defer=[w])()
    assert set(w.grad.tolist()) == {1024}


@pytest.mark.parametrize("uses", [1, 2, 3])
def test_a_16_bit_grad_is_rounded_as_by_an_undivided_pass(uses):
    x, w = ops.full([1, 400], 1, "bfloat16"), ops.full([400, 400], 1, "bfloat16")
    w.requires_grad, w.grad = True, ops.full_like(w, 256)
    ops.add_n([x @ w for _ in range(uses)]).sum().backward(defer=w)()
    assert set(w.grad.numpy().flat) == {opwright.tensor(256.0 + uses, "bfloat16").item()}


def test_forward_may_have_read_a_grad(leaf):
    x, w = leaf(3), leaf(3)
    w.grad = ops.full_like(w.detach(), 2)
    ((x * w.grad).sum() + (w * 5).sum()).backward(defer=[x, w])()
    assert (x.grad.tolist(), w.grad.tolist()) == ([2] * 3, [7] * 3)


def test_threads_finish_into_one_grad(leaf):
    x, w = opwright.tensor(np.ones((300, 300))), leaf(300, 300)

    def work():
        for _ in range(10):
            (x @ w).sum().backward(defer=[w])()

    threads = [threading.Thread(target=work) for _ in range(4)]
    [each.start() for each in threads]
    [each.join() for each in threads]
    assert set(w.grad.numpy().flat) == {40 * 300}


def test_a_cycle_through_a_hook_is_collected(leaf):
    class Stage:
        def hook(self, gradient): ...

    stage = Stage()
    stage.w = leaf(3, 3)
    stage.w.register_hook(stage.hook)
    stage.finish = (leaf(2, 3) @ stage.w).sum().backward(defer=[stage.w])
    alive = weakref.ref(stage)
    del stage
    gc.collect()
    assert alive() is None


def test_frozen_and_unused_weights_are_ignored(leaf):
    x, frozen, unused = leaf(3), leaf(3, requires_grad=False), leaf(3)
    (x * frozen).sum().backward(defer=[frozen, unused])()
    assert_all_close(grads([x, frozen, unused]), [*arrays([frozen]), None, None])


def test_mistakes(tensors):
    loss = loss_of(mlp, tensors)
    with pytest.raises(ValueError, match=r"defer\[1\] is not a leaf"):
        loss.backward(defer=[tensors[1], tensors[2].T])
    for wrong in (3, {"w": tensors[1]}, [None]):
        with pytest.raises(TypeError, match="defer"):
            loss.backward(defer=wrong)
    finish = loss.backward(defer=tensors[1:])
    with pytest.raises(NotImplementedError, match="program"):
        ir.trace(lambda x: (finish(), x)[1], tensors[0])
    finish()
    assert tensors[1].grad is not None

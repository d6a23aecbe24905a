"""A replicated weight's gradients are added up first, and then summed over the ranks once."""

import contextlib

import pytest

import opwright
from dist.on_ranks.common import LINE, MESHES, along, assert_same, collectives, leaf, place
from opwright import dist, ops
from opwright.dist import Partial, Replicate, Shard

either = pytest.mark.parametrize("whole", [[Replicate()], None], ids=["replicated", "plain"])


def batch(seed, sharded=True, mesh=LINE):
    return place(leaf(5, 3, seed=seed).detach(), mesh, along(mesh, Shard(0)) if sharded else None)


def tied(x, w):
    hidden = ops.tanh(ops.tanh(x @ w) @ (w.T * 0.5)) @ w.reshape(-1).reshape(3, 3)
    return ops.tanh(hidden).sum() + (w * w).sum()


def backward(w, seed, sharded=True):
    tied(batch(seed, sharded), w).backward()


@either
def test_a_weight_that_is_used_several_times_takes_one_all_reduce(whole):
    w, expected = place(leaf(3, 3), LINE, whole), leaf(3, 3)
    loss = tied(batch(0), w)
    with collectives("all_reduce"):
        loss.backward()
    backward(expected, 0, False)
    assert w.grad.placements == whole
    assert_same(w.grad, expected.grad)


@either
def test_hooks_and_functions_get_the_sum(whole):
    seen = []

    class Watch(opwright.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, gradient: seen.append(gradient.tolist()) or gradient)

    def run(w, x):
        inner = w * 2
        inner.register_hook(lambda gradient: seen.append(ops.scale_(gradient, 3.0).tolist()))
        inner.retain_grad()
        (ops.sin(x @ inner) + x @ Watch.apply(w)).sum().backward()
        return w.grad, inner.grad, *map(opwright.tensor, (seen.pop(), seen.pop()))

    found = run(place(leaf(3, 3), LINE, whole), batch(0))
    for a, b in zip(found, run(leaf(3, 3), batch(0, False)), strict=True):
        assert_same(a, b)


def test_plain_work_before_a_sharded_op_stays_plain():
    def run(x, y):
        table, values = leaf(4, 3), leaf(2)
        rows = ops.embedding(opwright.tensor([3, 0, 3]), table, -1, True)
        dense = ops.sparse_sparse_coo_tensor(values, opwright.tensor([[0, 2]]), [3]).to_dense()
        rows = opwright.ir.trace(lambda t: ops.tanh(t.T * 2), rows)(ops.flip(rows, [0]))
        ops.sin(x @ rows * dense).sum().backward()
        w = leaf(3, 3)
        (tied(x, w).full() + tied(y, w).full()).backward()
        assert (table.grad.layout, values.grad.mesh) == ("selected_rows", None)
        return table.grad.to_dense(), values.grad, w.grad

    other = dist.Mesh(LINE.ranks[::-1])
    found = run(batch(0), batch(1, mesh=other))
    for a, b in zip(found, run(batch(0, False), batch(1, False)), strict=True):
        assert_same(a, b)


@pytest.mark.parametrize("mesh", MESHES, ids=str)
@pytest.mark.parametrize("is_plain", [False, True])
def test_micro_batches_take_one_all_reduce_for_each_weight(mesh, is_plain):
    def run(weights, sharded):
        w, bias, positions = weights
        for seed in range(3):
            x = batch(seed, sharded, mesh).reshape(5, 1, 3) + positions[:1]
            x = x + ops.embedding(opwright.tensor([2]), positions)
            hidden = ops.fused_gemm_epilogue(x, w, bias, False, False, "gelu")[0]
            ops.sin(hidden @ w.T).sum().backward()

    expected = [leaf(3, 3), leaf(3), leaf(4, 3)]
    whole = None if is_plain and mesh.size == LINE.size else along(mesh, Replicate())
    weights = [place(each, mesh, whole) for each in expected]
    with dist.count_collectives() as log, dist.sum_gradients_once(iter(weights * 2)):
        run(weights, True)
        assert not log
        assert all(each.grad.placements == along(mesh, Partial()) for each in weights)
    assert len(log) == 3 * mesh.ndim * (mesh.size > 1)
    run(expected, False)
    for a, b in zip(weights, expected, strict=True):
        assert a.grad.placements == whole
        assert_same(a.grad, b.grad)


def read(w, sharded):
    return w.grad.full() * 1


def clip(w, sharded):
    w.grad *= 1 / ops.sqrt((w.grad * w.grad).sum())
    ops.relu_(w.grad[0])


def update(w, sharded):
    with opwright.no_grad():
        ops.sgd_(w, opwright.tensor([0.1], "float64"), w.grad)
        w -= 0.1 * w.grad


def clear(w, sharded):
    w.grad = None


def assign(w, sharded):
    w.grad = leaf(3, 3).detach()


def ask(w, sharded):
    return opwright.grad(tied(batch(5, sharded), w), [w])[0]


def nest(w, sharded):
    with dist.sum_gradients_once([w]):
        backward(w, 6, sharded)


def fail(w, sharded):
    raise KeyError


@either
@pytest.mark.skipif(LINE.size == 4, reason="four ranks are slow")
@pytest.mark.parametrize("action", [read, clip, update, clear, assign, ask, nest, fail])
def test_anything_may_happen_in_the_block(whole, action):
    def run(w, sharded):
        seen = []
        # The second time, there is a gradient already.
        for _ in range(2):
            block = dist.sum_gradients_once([w] * sharded)
            with contextlib.suppress(KeyError), block:
                backward(w, 0, sharded)
                seen.append(action(w, sharded))
                backward(w, 1, sharded)
            assert w.grad.placements == w.placements
        return w, w.grad, *(each for each in seen if each is not None)

    found = run(place(leaf(3, 3), LINE, whole), True)
    for a, b in zip(found, run(leaf(3, 3), False), strict=True):
        assert_same(a, b)


def test_a_bucket_gets_the_total_and_cannot_be_used_before():
    bucket = place(ops.full((2, 3, 3), 1, "float64"), LINE, [Replicate()])
    weights, expected = [place(leaf(3, 3), LINE, [Replicate()]) for _ in "ab"], leaf(3, 3)
    for each, view in zip(weights, bucket, strict=True):
        each.grad = view
    with collectives("all_reduce", "all_reduce"), dist.sum_gradients_once(weights):
        for each in weights * 2:
            ops.sin(batch(0) @ each).sum().backward()
        with pytest.raises(RuntimeError, match="out of date until"):
            ops.scale_(bucket, 0.0)
    ops.sin(batch(0, False) @ expected).sum().backward()
    assert_same(bucket, ops.stack([1 + 2 * expected.grad] * 2))
    ops.scale_(bucket, 0.0)
    assert weights[1].grad.tolist() == [[0] * 3] * 3


def test_other_weights_are_summed_as_ever():
    held, other = (place(leaf(3, 3), LINE, [Replicate()]) for _ in "ab")
    with dist.sum_gradients_once([held, leaf(2).detach()]):
        (batch(0) @ (held + other)).sum().backward()
        assert (held.grad.placements, other.grad.placements) == ([Partial()], [Replicate()])
        other.grad = held.grad
        assert other.grad.placements == [Replicate()]


@pytest.mark.parametrize(
    ("kind", "message", "weights"),
    [
        (TypeError, "list of tensors", leaf(2)),
        (TypeError, r"weights\[1\] must be", [leaf(2), None]),
        (ValueError, "not a leaf", [leaf(2) * 2]),
    ],
)
def test_mistakes(kind, message, weights):
    with pytest.raises(kind, match=message), dist.sum_gradients_once(weights):
        pass


def by_hand(run, weights):
    for seed in range(2):
        x = batch(seed, run is not None)
        loss = opwright.checkpoint(dropped, x, *weights) if run else dropped(x, *weights)
        run(loss) if run else loss.backward()


def dropped(x, w, v):
    opwright.seed(0)
    hidden = ops.dropout(ops.tanh(x @ v), None, 0.3, False, "upscale_in_train", 0, False)
    return tied(hidden, w)


@either
@pytest.mark.parametrize("sums_once", [False, True])
def test_deferred_gradients_through_a_checkpoint(whole, sums_once):
    def deferred(loss):
        finish = loss.backward(defer=weights)
        with collectives(*["all_reduce"] * (0 if sums_once else 2)):
            finish()

    weights = [place(leaf(3, 3, seed=seed), LINE, whole) for seed in range(2)]
    expected = [leaf(3, 3, seed=seed) for seed in range(2)]
    with dist.sum_gradients_once(weights) if sums_once else contextlib.nullcontext():
        by_hand(deferred, weights)
    by_hand(None, expected)
    for found, each in zip(weights, expected, strict=True):
        assert_same(found.grad, each.grad)


@pytest.mark.parametrize("placement", [Replicate(), Shard(1)])
def test_a_bucket_is_filled_by_backward_and_by_into(placement):
    w, expected = place(leaf(3, 3), LINE, [placement]), leaf(3, 3)
    w.grad = bucket = ops.full_like(w.detach(), 0)
    for each, sharded in ((w, True), (expected, False)):
        backward(each, 0, sharded)
        x, dy = batch(1, sharded), batch(2, sharded)
        shape = opwright.tensor(leaf(3, 3)).to("meta")
        ops.matmul_grad(x, shape, dy, needs=(False, True), into=(None, each.grad))
    assert_same(bucket, expected.grad)


def test_a_plain_bucket_is_filled_for_a_replicated_weight():
    w, expected = place(leaf(3, 3), LINE, [Replicate()]), leaf(3, 3)
    bucket = ops.full([12], 0, "float64")
    w.grad = bucket[3:].reshape(3, 3)
    for seed in range(2):
        backward(w, seed)
        backward(expected, seed, False)
    assert_same(bucket[3:].reshape(3, 3), expected.grad)


@pytest.mark.parametrize("axis", [0, 1])
def test_each_rank_fills_its_part_of_a_plain_bucket(axis):
    w, expected = place(leaf(3, 3), LINE, [Shard(axis)]), leaf(3, 3)
    bucket = ops.full([12], 0, "float64")
    w.grad = bucket[3:].reshape(3, 3)
    for seed in range(2):
        backward(w, seed)
        backward(expected, seed, False)
    assert_same(w.grad, expected.grad)
    assert_same(dist.from_local(bucket[3:].reshape(3, 3), LINE, [Partial()]), expected.grad)


def test_a_plain_seed_does_not_become_a_sharded_grad():
    w, seed = place(leaf(3, 3), LINE, [Shard(1)]), ops.full([3, 3], 1, "float64")
    for _ in range(3):
        w.backward(seed)
    assert seed.tolist() == [[1] * 3] * 3
    assert_same(w.grad, 3 * seed)

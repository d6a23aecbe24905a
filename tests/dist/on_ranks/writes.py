"""In-place ops, views and optimiser steps leave what they would in one process."""

import pytest

import opwright
from dist.on_ranks.common import (
    LINE,
    all_placements,
    along,
    assert_same,
    collectives,
    leaf,
    on_each_mesh,
    place,
)
from opwright import dist, ops
from opwright.dist import Partial, Replicate, Shard


def operators(x, y):
    ops.exp(x)
    x += y
    before = ops.exp(x)
    x *= y
    x -= 1
    return before, ops.exp(ops.relu_(x))


def sum_of_two(x, y):
    ops.exp(y)
    ops.add_(x, x)
    return ops.exp(x), ops.exp(ops.add_(y, x))


def item_assignment(x, y):
    x[1] = 7
    x[2:, 1] = y[:3, 0]
    x[0] += y[1]
    return ()


def through_views(x, y):
    x[1:4][0][1:] = 5
    ops.relu_(x.T)
    ops.scale_(x.reshape(-1), 2.0)
    ops.add_(ops.unsqueeze(x, [0])[0, ::2], y[::2])
    ops.scale_(x.detach(), 3.0)
    return ()


def under_views(x, y):
    views = x[1], x.T, x.reshape(-1)[2:9], ops.expand(x, [2, 5, 3]), *ops.split(x, [1, 4], 0)
    x += y
    first = [each * 1 for each in views]
    ops.scale_(views[0], 2.0)
    return *first, *views


def shape_changes(x, y):
    alias = x.detach()
    ops.reshape_(x, [15])
    ops.relu_(x)
    return alias, ops.transpose_(y, [1, 0])


def dtype_changes(x, y):
    return ops.less_than_(x, y), ops.cast_(y, "float32")


def sgd(x, y):
    ops.exp(x)
    ops.sgd_(x, opwright.tensor([0.5], "float64"), y)
    return (ops.exp(x),)


def running_statistics(x, y):
    mean, variance = y[0] * 1, ops.exp(y[1])
    if x.mesh:
        mean, variance = (dist.reshard(t, along(x.mesh, Shard(0))) for t in (mean, variance))
    arguments = None, None, False, 0.9, 1e-5, "NCHW", False, False
    return ops.batch_norm(x, mean, variance, *arguments)[0], mean, variance


@on_each_mesh
@pytest.mark.parametrize(
    "program",
    [
        operators,
        sum_of_two,
        item_assignment,
        through_views,
        under_views,
        shape_changes,
        dtype_changes,
        sgd,
        running_statistics,
    ],
)
def test_programs_that_write(mesh, program):
    x, y = leaf(5, 3).detach(), leaf(5, 3, seed=1).detach()
    copies = place(x, mesh, None), place(y, mesh, None)
    expected = *program(*copies), *copies
    options = all_placements(x, mesh)
    for index, first in enumerate(options):
        for second in options if mesh.ndim == 1 else [options[index * 7 % len(options)]]:
            placed = place(x, mesh, first), place(y, mesh, second)
            for a, b in zip((*program(*placed), *placed), expected, strict=True):
                assert_same(a, b, (first, second))
            if program not in (shape_changes, dtype_changes):
                assert [each.placements for each in placed] == [first, second]


def test_a_plain_tensor_can_be_written_with_a_sharded_one():
    x = leaf(5, 3).detach()
    for placements in all_placements(x, LINE):
        plain, sharded = x * 2, place(x, LINE, placements)
        plain += sharded
        plain[0] = sharded[0] * 3
        assert plain.placements is None
        assert_same(plain, x * 3)


@on_each_mesh
def test_gradients_pass_through_writes(mesh):
    def gradient(x):
        y = x * 2
        y += ops.sin(x)
        y[1] = x[0] * x[2]
        ops.tanh_(y).sum().backward()
        return x.grad

    expected = gradient(leaf(5, 3))
    for placements in all_placements(expected, mesh):
        assert_same(gradient(place(leaf(5, 3), mesh, placements)), expected, placements)


@on_each_mesh
@pytest.mark.parametrize(
    "target", [lambda t: t, lambda t: t[0], lambda t: t.T, lambda t: t.detach()]
)
def test_every_rank_notices_a_write_to_a_saved_tensor(mesh, target):
    for placements in all_placements(leaf(1, 3), mesh):
        x = place(leaf(1, 3), mesh, placements)
        loss = ops.sin(x).sum()
        with opwright.no_grad():
            ops.scale_(target(x), 2.0)
        with pytest.raises(RuntimeError, match=r"in.place"):
            loss.backward()


@on_each_mesh
def test_a_leaf_and_its_views_refuse_recorded_writes(mesh):
    x = place(leaf(1, 3), mesh, along(mesh, Shard(0)))
    for target in (x, x[0], x.T):
        with pytest.raises(RuntimeError):
            ops.relu_(target)
    assert_same(x, leaf(1, 3))


@on_each_mesh
def test_views_never_give_a_wrong_gradient(mesh):
    for placements in all_placements(leaf(1, 3), mesh):
        y = place(leaf(1, 3), mesh, placements) * 2
        view = y[0]
        with pytest.raises(RuntimeError, match="is a view"):
            ops.relu_(view)
        ops.relu_(y)
        with pytest.raises(RuntimeError, match="base was changed"):
            view.sum()


@on_each_mesh
def test_steps_with_accumulated_gradients(mesh):
    def train(w):
        for _ in range(2):
            for seed in range(2):
                ops.tanh(leaf(4, 5, seed=seed).detach() @ w).mean().backward()
            assert w.grad.placements == w.placements
            with opwright.no_grad():
                w -= 0.5 * w.grad
            w.grad = None
        return w

    expected = train(leaf(5, 3))
    for placements in all_placements(expected, mesh):
        assert_same(train(place(leaf(5, 3), mesh, placements)), expected, placements)


def test_a_write_on_one_rank_cannot_outdate_a_kept_sum():
    piece = opwright.tensor([1.0])
    total = dist.from_local(piece, LINE, [Partial()])
    assert total.full().item() == LINE.size
    if dist.rank() == 0:
        ops.scale_(piece, 5.0)
        ops.scale_(total.local(), 5.0)
    assert total.full().item() == LINE.size
    assert total.local().item() == 1


def test_local_shares_the_memory_of_a_shard():
    x = dist.shard_tensor(ops.full((5,), 1, "float32"), LINE, [Shard(0)])
    ops.scale_(x.local(), 2.0)
    assert x.full().tolist() == [2] * 5


def test_reading_an_outdated_view_never_communicates():
    x = dist.shard_tensor(ops.full((5, 2), 1, "float32"), LINE, [Shard(0)])
    gathered, in_place = x[0], x.T
    x += 1
    with collectives():
        assert (in_place.local().numpy() == 2).all()
        for read in (gathered.local, gathered.numpy) * (LINE.size > 1):
            with pytest.raises(RuntimeError, match="take the view again"):
                read()
    assert gathered.placements == [Replicate()]
    assert gathered.full().tolist() == [2, 2]


@pytest.mark.parametrize("placement", [Shard(0), Replicate()], ids=str)
@pytest.mark.parametrize("take", [lambda x: x[1], lambda x: x.T, lambda x: x.detach()])
@pytest.mark.parametrize("move", [lambda x: ops.equal_(x, x), lambda x: ops.cast_(x, "float64")])
def test_a_view_raises_once_its_base_has_new_memory(placement, take, move):
    x = dist.shard_tensor(ops.full((5, 2), 3, "float32"), LINE, [placement])
    w = dist.shard_tensor(opwright.tensor([1.0], requires_grad=True), LINE, [Replicate()])
    view, loss = take(x), (x * w).sum()
    move(x)
    for read in (view.full, view.local, view.numpy, lambda: view + 1):
        with pytest.raises(RuntimeError, match="take the view again"):
            read()
    assert take(x).full().tolist() == take(x.full()).tolist()
    loss.backward()
    assert w.grad.item() == 30


def test_scaling_a_partial_float16_does_not_overflow_in_an_addend():
    addend = [6e4, -6e4, 0, 0][dist.rank()] if LINE.size > 1 else 0
    total = dist.from_local(opwright.tensor([addend], "float16"), LINE, [Partial()])
    assert (total * 2).full().item() == 0

"""Sharded tensors with the rest of opwright."""

import copy
import pickle

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import (
    LINE,
    MESHES,
    all_placements,
    along,
    assert_alike_on_all_ranks,
    assert_same,
    collectives,
    leaf,
    on_each_mesh,
    place,
)
from opwright import dist, ops
from opwright.dist import Partial, Replicate, Shard


def test_random_ops_draw_alike_whatever_each_rank_was_seeded_with():
    opwright.seed(dist.rank())
    x = dist.shard_tensor(opwright.tensor(np.ones(200), requires_grad=True), LINE, [Shard(0)])
    first, second = (ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False) for _ in "12")
    first.sum().backward()
    values = first.full().tolist()
    assert_alike_on_all_ranks(values)
    assert values == x.grad.full().tolist() != second.full().tolist()
    assert set(values) == {0, 2}


@on_each_mesh
def test_hooks_see_and_replace_gradients(mesh):
    seen = []
    x, w = place(leaf(5, 3), mesh, along(mesh, Shard(0))), leaf(3, 2)
    y = x @ w
    y.register_hook(lambda gradient: seen.append(gradient))
    x.register_hook(lambda gradient: dist.reshard(gradient * 2, along(mesh, Shard(1))))
    y.retain_grad()
    ops.square(y).sum().backward()
    expected = 2 * (leaf(5, 3) @ w)
    assert_same(seen[0], expected)
    assert_same(y.grad, expected)
    assert y.grad.placements == y.placements
    assert x.grad.placements == x.placements
    assert_same(x.grad, 2 * expected @ w.T)
    assert_same(w.grad, leaf(5, 3).T @ expected)


@on_each_mesh
def test_a_function_written_in_python(mesh):
    class Cube(opwright.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x * x

        @staticmethod
        def backward(ctx, gradient):
            return 3 * ctx.saved_tensors[0] ** 2 * gradient

    for placements in all_placements(leaf(5), mesh):
        x = place(leaf(5), mesh, placements)
        Cube.apply(x).sum().backward()
        assert x.grad.placements == placements
        assert_same(x.grad, 3 * leaf(5) ** 2)


@on_each_mesh
def test_seeds_may_be_placed_anyhow(mesh):
    seed = leaf(5, 3, seed=1).detach()
    for placements in [None, *all_placements(seed, mesh)]:
        x = place(leaf(5, 3), mesh, along(mesh, Shard(0)))
        (x * 2).backward(place(seed, mesh, placements))
        assert x.grad.placements == x.placements
        assert_same(x.grad, seed * 2)


def test_a_plain_tensor_may_come_from_a_sparse_one():
    values = leaf(2)
    dense = ops.sparse_sparse_coo_tensor(values, opwright.tensor([[0, 3]]), [5]).to_dense()
    (dense * place(leaf(5), LINE, [Shard(0)])).sum().backward()
    assert_same(values.grad, leaf(5)[::3])


@on_each_mesh
@pytest.mark.parametrize(
    "mode", [lambda: opwright.autocast("bfloat16"), opwright.composite_gradients]
)
def test_modes(mesh, mode):
    def step(x, w):
        with mode():
            y = x @ w
            ops.softmax(y, 1)[:, 0].sum().backward()
        return y, w.grad.to(y.dtype)

    x, w = (opwright.tensor(leaf(*s), "float32", requires_grad=True) for s in [(5, 3), (3, 2)])
    found = step(place(x, mesh, along(mesh, Shard(1))), place(w, mesh, along(mesh, Shard(0))))
    for a, b in zip(found, step(x, w), strict=True):
        assert_same(a, b)


def test_a_profile_holds_the_local_ops_and_no_packing():
    x = place(leaf(5, 7), LINE, [Shard(1)])
    with opwright.profile() as profile:
        ops.softmax(x, 1)
    assert "softmax" in profile.table()
    assert "set_value" not in profile.table()


def test_check_nan_inf():
    x = place(leaf(50, 70), LINE, [Shard(1)])
    for _ in range(3):
        # Leaves NaNs in the memory that a gather will be given.
        [ops.full((50, 70), float("nan"), "float64") for _ in range(4)]
        with opwright.check_nan_inf():
            ops.softmax(x, 1).sum().backward()
    with opwright.check_nan_inf(), pytest.raises(opwright.NonFiniteError, match="log"):
        ops.log(x * 0)


@on_each_mesh
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies(mesh, duplicate):
    for placements in all_placements(leaf(5), mesh):
        x = place(leaf(5), mesh, placements)
        ops.square(x).sum().backward()
        twin = duplicate(x)
        with opwright.no_grad():
            x += 1
        assert twin.requires_grad
        assert twin.placements == twin.grad.placements == placements
        assert_same(twin, leaf(5))
        assert_same(twin.grad, 2 * leaf(5))


def test_tensor_copies_a_sharded_tensor():
    x = place(leaf(5), LINE, [Shard(0)])
    with collectives():
        twin = opwright.tensor(x, "float32")
    assert (twin.placements, twin.requires_grad) == ([Shard(0)], False)
    assert_same(twin, leaf(5).to("float32"))


@pytest.mark.skipif(LINE.size == 1, reason="one rank holds everything")
@pytest.mark.parametrize("placement", [Shard(0), Partial()])
@pytest.mark.parametrize("read", [pickle.dumps, np.asarray, np.from_dlpack, float, bool])
def test_reading_asks_for_full_and_never_communicates(placement, read):
    x = place(leaf(1), LINE, [placement])
    with collectives(), pytest.raises((RuntimeError, BufferError), match=r"\.full\(\)"):
        read(x)


def test_a_replicated_tensor_can_be_read():
    x = place(leaf(1), LINE, [Replicate()])
    assert [float(x)] == x.tolist() == pickle.loads(pickle.dumps(x)).tolist() == leaf(1).tolist()


@on_each_mesh
def test_repr_never_communicates(mesh):
    x = place(leaf(5, 3), mesh, along(mesh, Shard(-1)))
    with collectives():
        assert repr(x) == (
            f"tensor(shape=(5, 3), mesh={mesh}, placements={along(mesh, Shard(1))}, "
            "dtype=float64, requires_grad=True)"
        )
    assert pickle.loads(pickle.dumps((mesh, x.placements))) == (mesh, x.placements)


def test_all_ranks_agree_on_placements_even_outside_the_mesh():
    mesh = MESHES[-1]
    x = place(leaf(5), mesh, along(mesh, Partial()))
    found = [(x + x).placements, x.full().shape, (x + x).placements]
    assert_alike_on_all_ranks(found)
    if mesh.coordinate is None:
        assert (x.local().size, x.full().place) == (0, "meta")
        with pytest.raises(RuntimeError, match="outside"):
            ops.exp(x).numpy()


@on_each_mesh
@pytest.mark.parametrize("weight", [None, Replicate(), Shard(1), Partial()], ids=str)
def test_a_recorded_gradient_call_places_its_results_like_its_inputs(mesh, weight):
    def differentiate(x, w):
        dx, dw = ops.matmul_grad(x, w, ops.tanh(x @ w))
        return dx, dw, *opwright.grad(ops.square(dx).sum() + ops.square(dw).sum(), [x])

    x = place(leaf(5, 3), mesh, along(mesh, Shard(0)))
    w = place(leaf(3, 4), mesh, weight and along(mesh, weight))
    found = differentiate(x, w)
    assert found[0].placements == x.placements
    if weight or mesh.coordinate is not None:
        assert found[1].placements == w.placements
    for each, expected in zip(found, differentiate(leaf(5, 3), leaf(3, 4)), strict=True):
        assert_same(each, expected)


def test_a_recorded_gradient_that_is_a_view_is_placed_like_its_input():
    x, seed = place(leaf(4, 4), LINE, [Shard(1)]), place(leaf(4, 4), LINE, [Shard(0)])
    gradient = ops.reshape_grad(x, seed)
    assert gradient.placements == [Shard(1)]
    assert_same(gradient, leaf(4, 4))


def test_a_nan_in_backward_names_the_rank_and_the_forward_line():
    x = place(opwright.tensor(np.zeros(8), requires_grad=True), LINE, [Shard(0)])
    message = rf"(?s)in the piece on rank {dist.rank()}\nin the backward of sqrt.*roots = ops"
    with opwright.check_nan_inf():
        roots = ops.sqrt(x)
        with pytest.raises(opwright.NonFiniteError, match=message):
            roots.sum().backward()


def test_moving_infinities_is_not_a_fault():
    masked = opwright.tensor([[0.0, -np.inf] * 4] * 4)
    with opwright.check_nan_inf():
        x = dist.reshard(dist.shard_tensor(masked, LINE, [Shard(0)]), [Shard(1)])
        assert x.full().tolist() == dist.reshard(x, [Partial()]).full().tolist() == masked.tolist()
        assert ops.softmax(x, 1).full().tolist() == [[0.25, 0] * 4] * 4


def test_a_sparse_result_is_refused_rather_than_made_dense():
    with pytest.raises(NotImplementedError, match="only dense tensors"):
        ops.sparse_to_sparse_coo(place(leaf(4, 2), LINE, [Shard(0)]), 2)


def test_reshard_takes_keywords():
    x = dist.reshard(leaf(4, 2), mesh=LINE, placements=[Shard(0)])
    assert dist.reshard(x, placements=[Shard(1)]).placements == [Shard(1)]


def test_pictures_name_the_calls_that_move_data():
    x = dist.reshard(leaf(4, 2), LINE, [Shard(0)])
    picture = opwright.to_dot(dist.from_local(x.local(), LINE, [Shard(0)]).full())
    assert all(f'label="{name}' in picture for name in ("reshard", "local", "from_local", "full"))


def test_local_cannot_be_traced():
    with pytest.raises(NotImplementedError, match=r"cannot hold local\(\)"):
        opwright.ir.trace(lambda x: x.local().sum(), place(leaf(4), LINE, [Shard(0)]))


@on_each_mesh
@pytest.mark.parametrize("given", [None, Replicate(), Shard(1), Partial()], ids=str)
def test_an_assigned_grad_is_placed_like_its_tensor(mesh, given):
    x = place(leaf(5, 3), mesh, along(mesh, Shard(0)))
    x.grad = place(leaf(5, 3, seed=1), mesh, given and along(mesh, given))
    assert (x.grad.placements, x.grad.requires_grad) == (x.placements, False)
    x.sum().backward()
    assert x.grad.placements == x.placements
    assert_same(x.grad, leaf(5, 3, seed=1) + 1)


def test_a_plain_tensor_keeps_a_plain_grad():
    x = leaf(5, 3)
    x.grad = place(leaf(5, 3, seed=1), LINE, [Shard(0)])
    assert x.grad.tolist() == leaf(5, 3, seed=1).tolist()


def test_a_repeated_call_follows_what_has_changed():
    for _ in range(2):
        x = place(leaf(5, 3), LINE, [Partial()]).detach()
        fresh = x + x
        with collectives("all_reduce"):
            ops.exp(x)
            summed = x + x
        assert (fresh.placements, summed.placements) == ([Partial()], [Replicate()])
        assert_same(fresh, 2 * leaf(5, 3))
        assert_same(summed, 2 * leaf(5, 3))
    for dtype in ("float64", "float32"):
        for axis in (0, 1):
            rows = place(leaf(5, 3).detach().to(dtype), LINE, [Shard(0)])
            assert_same(ops.softmax(rows, axis), ops.softmax(leaf(5, 3).to(dtype), axis))


def test_placements_are_values():
    originals = [Replicate(), Partial(), Shard(0), Shard(1)]
    assert len(set(originals)) == 4
    assert originals == [Replicate(), Partial(), Shard(axis=0), Shard(np.int64(1))]
    assert originals == copy.deepcopy(originals) == pickle.loads(pickle.dumps(originals))
    with pytest.raises(AttributeError):
        Shard(0).axis = 1


def test_numbers_for_tensors_and_tensors_for_attributes():
    plain, factor = leaf(4, 3), opwright.tensor([2.0])
    x = place(plain, LINE, [Shard(0)])
    with collectives():
        found = ops.scale(ops.where(x > 0, x, 0.1), place(factor, LINE, [Replicate()]))
    assert found.placements == [Shard(0)]
    assert_same(found, ops.where(plain > 0, plain, 0.1) * 2)
    if LINE.size > 1:
        with pytest.raises(
            RuntimeError, match="scale: scale is an attribute, whose value is needed"
        ):
            ops.scale(x, place(factor, LINE, [Partial()]))

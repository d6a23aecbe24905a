"""shard_tensor, reshard, from_local, local and full, and their gradients."""

import itertools

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import (
    LINE,
    MESHES,
    all_placements,
    along,
    assert_same,
    leaf,
    on_each_mesh,
    place,
)
from opwright import dist, ops
from opwright._dtypes import BY_NAME
from opwright.dist import Mesh, Partial, Replicate, Shard

DTYPES = list(BY_NAME)


def numbered(shape, dtype="float64"):
    return ops.cast(
        opwright.tensor(np.arange(np.prod(shape, dtype=int)).reshape(shape) % 37), dtype
    )


def expected_piece(array, mesh, placements):
    for placement, parts, index in zip(placements, mesh.shape, mesh.coordinate, strict=True):
        if isinstance(placement, Shard):
            array = np.array_split(array, parts, placement.axis)[index]
    return array


def check_every_pair(whole, mesh):
    for source, target in itertools.product(all_placements(whole, mesh), repeat=2):
        moved = dist.reshard(place(whole, mesh, source), target)
        assert moved.placements == target
        if mesh.coordinate is None:
            assert moved.local().size == 0
        elif Partial() not in target:
            expected = expected_piece(whole.numpy(), mesh, target)
            np.testing.assert_array_equal(moved.local().numpy(), expected, strict=True)
        assert_same(moved, whole, (source, target))


@on_each_mesh
@pytest.mark.parametrize("shape", [(), (1,), (5, 7), (2, 1), (0, 3)], ids=str)
def test_every_pair_of_placements(mesh, shape):
    check_every_pair(numbered(shape), mesh)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    check_every_pair(numbered((3, 5), dtype), LINE)


def test_a_mesh_of_three_dimensions():
    grid = np.arange(LINE.size).reshape((2, 1, 2) if LINE.size == 4 else (1, -1, 1))
    check_every_pair(numbered((5,)), Mesh(grid))


@on_each_mesh
def test_gradients_of_reshard_and_full(mesh):
    x, weight = leaf(5, 2), leaf(5, 2, seed=1).detach()
    for source, target in itertools.product(all_placements(x, mesh), repeat=2):
        sharded = place(x, mesh, source)
        whole = dist.reshard(sharded, target).full()
        (whole * weight.to(whole.place)).sum().backward()
        assert sharded.grad.placements == source
        assert_same(sharded.grad, weight, (source, target))


@on_each_mesh
def test_sharding_a_computed_tensor_keeps_its_history(mesh):
    x = leaf(5, 2)
    ops.square(dist.shard_tensor(x * 3, mesh, along(mesh, Shard(0)))).sum().backward()
    assert x.grad.placements is None
    assert_same(x.grad, x * 18)


@on_each_mesh
def test_local_has_gradients_of_two_orders(mesh):
    x = leaf(5, 2)
    sharded = place(x, mesh, along(mesh, Shard(0)))
    (first,) = opwright.grad((sharded.local() ** 3).sum(), [sharded], create_graph=True)
    (second,) = opwright.grad(first.sum(), [sharded])
    assert first.placements == second.placements == sharded.placements
    assert_same(first, 3 * x * x)
    assert_same(second, 6 * x)


@on_each_mesh
@pytest.mark.parametrize("lengths", [(2, 2, 2, 2), (0, 5, 0, 1), (1, 0, 4, 3), (0, 0, 0, 0)])
@pytest.mark.parametrize("axis", [0, 1])
def test_from_local_takes_any_pieces(mesh, lengths, axis):
    ends = np.cumsum([0, *lengths[: mesh.size]])
    whole = np.moveaxis(numbered((ends[-1], 3)).numpy(), 0, axis)
    own, piece = None, None
    if mesh.coordinate is not None:
        index = np.ravel_multi_index(mesh.coordinate, mesh.shape)
        own = whole.take(range(ends[index], ends[index + 1]), axis)
        piece = opwright.tensor(own, requires_grad=True)
    joined = dist.from_local(piece, mesh, along(mesh, Shard(axis)))
    assert joined.is_leaf and joined.requires_grad
    assert_same(joined, opwright.tensor(whole))

    joined = dist.from_local(None if piece is None else piece * 1, mesh, along(mesh, Shard(axis)))
    ops.square(joined).sum().backward()
    if piece is not None:
        np.testing.assert_array_equal(piece.grad.numpy(), 2 * own)


def test_uneven_addends_on_a_grid():
    mesh = Mesh(np.arange(LINE.size).reshape(2 - LINE.size % 2, -1))
    copy, part = mesh.coordinate
    piece = ops.full((2 * part + 1,), (copy + 1) * part, "float64")
    joined = dist.from_local(piece, mesh, [Partial(), Shard(0)])
    parts = np.arange(mesh.shape[1])
    expected = np.repeat(parts, 2 * parts + 1) * sum(range(mesh.shape[0] + 1))
    assert joined.full().tolist() == expected.tolist()


def test_each_addend_gets_the_whole_gradient():
    piece = opwright.tensor([dist.rank() + 1.0], requires_grad=True)
    ops.square(dist.from_local(piece * 1, LINE, [Partial()])).sum().backward()
    assert piece.grad.item() == LINE.size * (LINE.size + 1)


def test_a_gathered_tensor_can_be_used_on_another_mesh():
    x, other = leaf(5, 2), Mesh([LINE.ranks[::-1]])
    one = dist.shard_tensor(ops.full((5, 2), 1, "float64"), other, [Shard(1), Shard(0)])
    for use in (lambda t: dist.reshard(t, other, [Replicate(), Shard(1)]), lambda t: t * one):
        sharded = place(x, LINE, [Shard(0)])
        ops.square(use(sharded.full())).sum().backward()
        assert_same(sharded.grad, 2 * x)


def test_a_gathered_tensor_can_be_used_again_on_every_rank():
    mesh, x = MESHES[-1], leaf(5, 2)
    sharded = place(x, mesh, along(mesh, Shard(0)))
    again = dist.shard_tensor(sharded.full(), mesh, along(mesh, Shard(1)))
    (sharded * sharded.full() + again).sum().backward()
    assert_same(sharded.grad, 2 * x + 1)

"""Meshes for a job of this size, and comparisons with one process."""

import contextlib
import itertools

import numpy as np
import pytest

import opwright
from opwright import dist
from opwright.dist import Mesh, Partial, Replicate, Shard
from opwright.dist._collectives import from_every_rank
from samples import spread

LINE = Mesh(range(dist.world_size()))
# With two or three ranks, one is outside the second mesh. With four, it is a grid.
_OTHER = {2: [1], 3: [2, 0], 4: [[3, 1], [0, 2]]}.get(LINE.size)
MESHES = [LINE, Mesh(_OTHER)] if _OTHER else [LINE]
on_each_mesh = pytest.mark.parametrize("mesh", MESHES, ids=str)


def leaf(*shape, seed=0):
    return opwright.tensor(spread(*shape, seed=seed), requires_grad=True)


def along(mesh, placement):
    return [placement] * mesh.ndim


def all_placements(tensor, mesh):
    each = [Replicate(), *map(Shard, range(tensor.ndim))]
    each += [Partial()] * (tensor.dtype is not opwright.bool)
    return [list(combination) for combination in itertools.product(each, repeat=mesh.ndim)]


def place(tensor, mesh, placements):
    """A leaf like `tensor`, or a plain copy for None. No rank's addend is zero or the whole."""
    if placements is None:
        return opwright.tensor(tensor, requires_grad=tensor.requires_grad)
    sharded = dist.shard_tensor(tensor, mesh, placements)
    if Partial() not in placements or tensor.dtype.name not in ("float64", "int64"):
        return sharded
    piece = sharded.detach().local()
    for placement, parts, index in zip(placements, mesh.shape, mesh.coordinate or (), strict=False):
        if placement == Partial():
            piece = piece + (1 if index else 1 - parts)
    piece.requires_grad = tensor.requires_grad
    return dist.from_local(piece, mesh, placements)


def assert_same(found, expected, context=""):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), context
    whole = found.detach().full()
    if whole.place == "meta":
        assert found.mesh is None or found.mesh.coordinate is None, context
        return
    tolerance = {"float64": 1e-8, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
    limit = tolerance.get(expected.dtype.name, 0)
    a, b = (each.detach().to_dense().numpy().astype("float64") for each in (whole, expected))
    np.testing.assert_allclose(a, b, rtol=limit, atol=limit, err_msg=str(context))


def assert_alike_on_all_ranks(value):
    # Unlike MPI's own allgather, this does not wait for a rank that has failed and left.
    assert from_every_rank("a check", value) == [value] * LINE.size


@contextlib.contextmanager
def collectives(*names):
    """Along a line of several ranks, exactly these must happen."""
    with dist.count_collectives() as seen:
        yield seen
    assert [each.name for each in seen] == list(names) * (LINE.size > 1)

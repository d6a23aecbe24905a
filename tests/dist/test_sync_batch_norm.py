"""Sharded sync_batch_norm_ against batch_norm on whole tensors. Each rank runs this file."""

import itertools

import numpy as np
import pytest

import opwright
from dist.launcher import launch
from opwright import ops
from samples import spread

TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2}


def step(op, arrays, makers, data_format="NCHW", frozen=False, dtype="float64", order=1):
    """The output, the running statistics, and the gradients."""
    x, mean, variance, scale, bias, seed = (
        None if array is None else make(opwright.tensor(array, dtype))
        for array, make in zip(arrays, makers, strict=True)
    )
    leaves = [each for each in (x, scale, bias) if each is not None]
    for leaf in leaves:
        leaf.requires_grad = True
    results = op(x, mean, variance, scale, bias, frozen, 0.75, 1e-3, data_format, False, False)
    assert op is ops.batch_norm or (results[1] is mean and results[2] is variance)
    gradients = opwright.grad(results[0], leaves, seed, create_graph=order == 2)
    assert [each.placements for each in gradients] == [each.placements for each in leaves]
    if order == 2:
        gradients = opwright.grad(sum((each**3).sum() for each in gradients), leaves[:2])
    return [results[0], mean, variance, *gradients]


def plain(tensor):
    return tensor


def arrays_for(shape, channels, offset=0):
    vectors = [spread(channels, low=0.5, seed=seed) for seed in range(4)]
    return [spread(*shape) + offset, *vectors, spread(*shape, seed=1)]


def compare(arrays, makers, **options):
    expected = step(ops.batch_norm, arrays, [plain] * 6, **options)
    found = step(ops.sync_batch_norm_, arrays, makers, **options)
    tolerance = TOLERANCES[options.get("dtype", "float64")]
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        whole = ours.full()
        if whole.place == "cpu":
            np.testing.assert_allclose(whole.numpy(), theirs.numpy(), tolerance, tolerance)


def on_every_rank():
    from opwright import dist
    from opwright.dist import Partial, Replicate, Shard

    ranks = list(range(dist.world_size()))
    line = dist.Mesh(ranks)

    def on(*placements, mesh=line):
        return lambda tensor: dist.shard_tensor(tensor, mesh, placements)

    rows = on(Shard(0))
    by_rows = [rows, *[plain] * 4, rows]
    # Three samples and two channels give uneven shards, and empty ones.
    arrays = arrays_for((3, 2, 5), 2)
    of_x = [plain, on(Replicate()), on(Partial()), *(on(Shard(axis)) for axis in range(3))]
    of_vectors = [plain, on(Replicate()), on(Partial()), rows]
    for x, vector, frozen in itertools.product(of_x, of_vectors, (False, True)):
        compare(arrays, [x, *[vector] * 4, plain if x is vector else rows], frozen=frozen)
    for frozen in (False, True):
        compare(arrays, by_rows, frozen=frozen, order=2)
    compare([*arrays[:3], None, None, arrays[5]], by_rows)
    compare(arrays_for((3, 5, 2), 2), by_rows, data_format="NLC")
    compare(arrays_for((1, 2, 1), 2), by_rows)
    compare(arrays_for((0, 2, 3), 2), by_rows)
    for dtype in ("float32", "float16"):
        compare(arrays, by_rows, dtype=dtype)
    if len(ranks) == 4:
        grid = dist.Mesh([[0, 1], [2, 3]])
        for pair in itertools.product([Shard(0), Shard(1), Shard(2), Partial()], repeat=2):
            x, vector = on(*pair, mesh=grid), on(Replicate(), Shard(0), mesh=grid)
            compare(arrays, [x, *[vector] * 4, x])
    last = dist.Mesh(ranks[-2:])
    compare(arrays, [on(Shard(0), mesh=last)] * 6)

    # In float32, a mean of squares would lose all of this variance.
    far = [each.astype("float32") for each in arrays_for((7, 2, 9), 2, offset=1e4)]
    variance = step(ops.sync_batch_norm_, far, by_rows, dtype="float32")[2]
    exact = 0.75 * far[2] + 0.25 * far[0].astype("float64").var((0, 2))
    np.testing.assert_allclose(variance.numpy(), exact, 1e-5)

    for offset, unit in ((1e7, 1), (0, 1e20)):
        extreme = [arrays[0] * unit + offset, *arrays[1:]]
        compare(extreme, by_rows, dtype="float32")

    for frozen, count in ((False, 4), (True, 2)):
        with dist.count_collectives() as log:
            step(ops.sync_batch_norm_, arrays, by_rows, frozen=frozen)
        assert log == [("all_reduce", 2 * 8)] * count * (len(ranks) > 1)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_it_matches_batch_norm_on_one_process(ranks):
    launch(ranks, __file__)


if __name__ == "__main__":
    on_every_rank()

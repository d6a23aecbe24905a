"""Optimizers and loss scaling give what one process does, and move only what they must."""

import random

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import (
    LINE,
    all_placements,
    along,
    assert_same,
    collectives,
    on_each_mesh,
    place,
)
from ops.optimizers.steps import ADAM, EACH, NUMBERS, arguments, as_lists, as_tensors
from opwright import Tensor, ops, tensor
from opwright.dist import Partial, Replicate, Shard
from samples import spread

every_op = pytest.mark.parametrize(("name", "attributes"), EACH)


def placed(args, mesh, choose):
    return {k: place(v, mesh, choose(k, v)) if type(v) is Tensor else v for k, v in args.items()}


def sharded(mesh, placement):
    return lambda key, each: None if key in NUMBERS else along(mesh, placement)


def assert_all_same(found, expected):
    for key, each in expected.items():
        if isinstance(each, Tensor):
            assert_same(found[key], each, key)


@on_each_mesh
@every_op
def test_any_placement(mesh, name, attributes):
    draws = random.Random(0)
    # With one row, some rank has nothing.
    for shape in [(5, 3), (5, 3), (1, 4), (1, 4)]:
        args = as_tensors(arguments(name, attributes, shape))
        # Ranks outside the mesh cannot write to a plain tensor.
        own = placed(args, mesh, lambda _, each: draws.choice(all_placements(each, mesh)))
        for each in (args, own) * 2:
            getattr(ops, name)(**each)
        assert_all_same(own, args)


@every_op
@pytest.mark.parametrize("state_dtype", ["float32", "bfloat16"])
def test_a_step_on_shards_moves_only_lambs_norms(name, attributes, state_dtype):
    master = {"multi_precision": state_dtype == "float32"}
    args = as_tensors(arguments(name, attributes | master, (1, 7)), "bfloat16", state_dtype)
    for axis in (0, 1):
        own = placed(args, LINE, sharded(LINE, Shard(axis)))
        own["param"].requires_grad = True
        getattr(ops, name)(**args)
        with collectives(*["all_reduce"] * (name == "lamb_")), opwright.no_grad():
            getattr(ops, name)(**own)
        assert_all_same(own, args)


def test_sharded_state_scatters_the_gradient_and_gathers_the_weights():
    args = as_tensors(arguments("adam_", ADAM, (7,)))
    given = {"param": [Replicate()], "grad": [Partial()], "moment1": [Shard(0)]}
    own = placed(args, LINE, lambda key, _: given.get(key.replace("moment2", "moment1")))
    ops.adam_(**args)
    with collectives("reduce_scatter", "all_gather"):
        ops.adam_(**own)
    assert_all_same(own, args)


@pytest.mark.parametrize(("name", "attributes"), EACH[-3:])
def test_skip_update(name, attributes):
    args = as_tensors(arguments(name, attributes, (5,)) | {"grad": np.full(5, np.nan)})
    own = placed(args, LINE, sharded(LINE, Shard(0)))
    getattr(ops, name)(**own | {"skip_update": place(tensor([True]), LINE, [Replicate()])})
    assert_all_same(own, args)


def test_each_member_of_merged_adam_is_split_in_its_own_way():
    attributes = ADAM | {"use_global_beta_pow": True}
    members = [as_tensors(arguments("adam_", attributes, (3, 5))) for _ in range(3)]
    ways = Shard(0), Shard(1), Replicate()
    own = [placed(each, LINE, sharded(LINE, way)) for each, way in zip(members, ways, strict=True)]
    own = [each | {key: own[0][key] for key in NUMBERS} for each in own]
    ops.merged_adam_(**as_lists(members))
    with collectives():
        ops.merged_adam_(**as_lists(own))
    for found, expected in zip(own, members, strict=True):
        assert_all_same(found, expected)


def test_shared_state_raises_on_every_rank():
    args = placed(as_tensors(arguments("adam_", ADAM, (1, 2))), LINE, sharded(LINE, Shard(0)))
    with pytest.raises(ValueError, match="moment1 and moment2 are both written"):
        ops.adam_(**args | {"moment2": args["moment1"]})


@on_each_mesh
@pytest.mark.parametrize("last", [1.0, np.inf])
def test_a_fault_on_one_rank_is_found_by_all(mesh, last):
    def step(x, *state):
        _, found = ops.check_finite_and_unscale_(x, state[0])
        ops.update_loss_scaling_(x, found, *state, 1, 1, 2.0, 0.5)
        return *x, found, *state

    x = [tensor([1.0, 2.0, 3.0, last]), tensor(spread(2, 3)), tensor(spread(3))]
    state = [tensor([4.0]), tensor([0], "int32"), tensor([0], "int32")]
    ways = Shard(0), Shard(1), Partial(), *[Replicate()] * 3
    own = [place(t, mesh, along(mesh, way)) for t, way in zip(x + state, ways, strict=True)]
    for found, expected in zip(step(own[:3], *own[3:]), step(x, *state), strict=True):
        assert_same(found, expected)


def test_one_all_reduce_serves_all_norms_and_another_all_checks():
    whole = [tensor(spread(5, 3)), tensor(spread(4))]
    x = [place(each, LINE, [Shard(0)]) for each in whole]
    with collectives("all_reduce"):
        norm = ops.sqrt(ops.add_n([ops.squared_l2_norm(each) for each in x]))
    assert_same(norm, ops.sqrt(ops.add_n([ops.squared_l2_norm(each) for each in whole])))
    with collectives("all_reduce"):
        ops.check_finite_and_unscale_(x, tensor(2.0))

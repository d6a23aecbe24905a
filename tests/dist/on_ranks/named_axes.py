"""The sharding rule that a formula's axes give, for every way of placing its inputs."""

import itertools

import pytest

import opwright
from dist.on_ranks.common import LINE, all_placements, assert_same, collectives, place
from formulas.with_features import CALLS, leaves, load, scalar
from opwright.dist import Partial, Replicate, Shard

library = load()


def placed(name, *placements):
    return [place(t, LINE, [p]) for t, p in zip(leaves(CALLS[name][0]), placements, strict=True)]


def with_gradients(name, tensors, create_graph):
    value = scalar(getattr(library, name)(*tensors, *CALLS[name][1]))
    trained = [each for each in tensors if each.requires_grad]
    return [value, *opwright.grad(value, trained, create_graph=create_graph)]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("create_graph", [False, True])
def test_every_placement_gives_what_one_process_does(name, create_graph):
    tensors = leaves(CALLS[name][0])
    expected = with_gradients(name, tensors, False)
    for each in itertools.product(*(all_placements(t, LINE) for t in tensors)):
        found = with_gradients(name, placed(name, *(p for (p,) in each)), create_graph)
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, each)


@pytest.mark.parametrize(
    ("name", "inputs", "output"),
    [
        ("norm", [Shard(1), Replicate()], Shard(1)),
        ("loss", [Shard(0), Shard(0)], Shard(0)),
        ("pairs", [Shard(0), Replicate()], Shard(0)),
        ("pairs", [Replicate(), Shard(0)], Partial()),
        ("turn", [Shard(0)], Shard(0)),
        ("weighted", [Shard(1), Replicate()], Partial()),
    ],
)
def test_an_independent_axis_needs_no_exchange(name, inputs, output):
    tensors = placed(name, *inputs)
    with collectives():
        assert getattr(library, name)(*tensors, *CALLS[name][1]).placements == [output]


def test_only_a_weights_gradient_is_exchanged():
    x, weight = (each.detach() for each in placed("norm", Shard(0), Replicate()))
    with collectives("all_reduce"):
        found = library.norm_grad(x, weight, x)
    assert [each.placements for each in found] == [[Shard(0)], [Replicate()]]

"""Formulas over lists, whose members are each placed in their own way."""

import itertools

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
from formulas.with_lists import load
from opwright.dist import Replicate, Shard

library = load()


def with_gradients(a, b, y, w, create_graph=False):
    out = library.blend([a, b], [y, b], w, None)
    value = sum((each * each).sum() for each in out)
    return [*out, *opwright.grad(value, [a, b, y, w], create_graph=create_graph)]


@pytest.mark.parametrize("shared", [(), (4,)])
@pytest.mark.parametrize("create_graph", [False, True])
def test_any_placement_gives_what_one_process_does(shared, create_graph):
    tensors = [leaf(4), leaf(2, 4, seed=1), leaf(5, 1, seed=2), leaf(*shared, seed=3)]
    expected = with_gradients(*tensors)
    choices = list(itertools.product(*(all_placements(each, LINE) for each in tensors)))
    for choice in choices[:: 17 if create_graph else 5]:
        placed = (place(t, LINE, p) for t, p in zip(tensors, choice, strict=True))
        for a, b in zip(with_gradients(*placed, create_graph), expected, strict=True):
            assert_same(a, b, choice)


@on_each_mesh
def test_an_update_needs_no_exchange(mesh):
    shapes, placements = [(5,), (2, 7), (3,)], [Shard(0), Shard(1), Replicate()]
    whole = [[abs(leaf(*shape, seed=seed).detach()) for shape in shapes] for seed in range(4)]
    placed = [
        [place(t, mesh, along(mesh, p)) for t, p in zip(each, placements, strict=True)]
        for each in whole
    ]
    library.adamw_step_(*whole, 2)
    with collectives():
        library.adamw_step_(*placed, 2)
    for a, b in zip(itertools.chain(*placed), itertools.chain(*whole), strict=True):
        assert_same(a, b)


def test_an_update_of_members_that_must_move():
    whole = [leaf(4, 3, seed=seed).detach() for seed in range(2)]
    rate = opwright.tensor(0.5)
    expected, _ = library.decay(whole, None, rate)
    for choice in itertools.product(all_placements(whole[0], LINE), repeat=2):
        x = [place(t, LINE, p) for t, p in zip(whole, choice, strict=True)]
        crossed = library.blend(whole, whole[::-1], rate, None)
        for a, b in zip(library.blend_(x, x[::-1], rate, None), crossed, strict=True):
            assert_same(a, b, choice)
        x = [place(t, LINE, p) for t, p in zip(whole, choice, strict=True)]
        library.decay_(x, None, rate)
        for a, b in zip(x, expected, strict=True):
            assert_same(a, b, choice)


def test_a_tensor_that_is_written_twice_is_refused_on_every_rank():
    plain = leaf(2).detach()
    sharded = place(plain, LINE, [Shard(0)])
    for x in ([sharded, sharded], [plain, plain[:]]):
        with pytest.raises(ValueError, match=r"x\[0\] and x\[1\] are both written in place"):
            library.blend_(x, [sharded, sharded], opwright.tensor(0.5), None)


def test_empty_lists():
    w = place(leaf(3), LINE, [Shard(0)]).detach()
    assert library.by_hand([], w) == []
    assert library.by_hand_grad([], w, [])[1].full().tolist() == [0, 0, 0]

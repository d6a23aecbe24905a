"""A user's formulas, kernels and rules."""

import itertools

import pytest

import opwright
from dist.on_ranks.common import (
    LINE,
    all_placements,
    assert_alike_on_all_ranks,
    assert_same,
    collectives,
    leaf,
    place,
)
from dist.own_library import load
from opwright import dist, ops
from opwright.dist import Mesh, Partial, Plan, Replicate, Shard

own = load()
X = leaf(5, 2).detach()
ROWS = place(X, LINE, [Shard(0)])


def test_a_formula_needs_no_rule():
    x, y = leaf(5, 2), leaf(2)
    expected = opwright.grad(own.blend(x, y).sum(), [x, y])
    for pair in itertools.product(all_placements(x, LINE), all_placements(y, LINE)):
        placed = [place(t, LINE, p) for t, p in zip((x, y), pair, strict=True)]
        found = opwright.grad(own.blend(*placed).sum(), placed)
        for a, b in zip(found, expected, strict=True):
            assert_same(a, b, pair)
    with collectives():
        assert own.blend(ROWS, ROWS).placements == [Shard(0)]


def test_a_formula_may_name_a_rule():
    assert opwright.schema(own.triple).spmd_rule == "TripleRule"
    dist.register_rule("TripleRule")(lambda call: Plan({"x": "ij", "out": "ij"}, linear=[["x"]]))
    addends = place(leaf(5, 2), LINE, [Partial()])
    with collectives():
        found = own.triple(addends)
    assert found.placements == [Partial()]
    assert_same(found, 3 * X)
    found.sum().backward()
    assert_same(addends.grad, X * 0 + 3)


def test_an_op_runs_replicated_until_its_rule_is_registered():
    with pytest.warns(UserWarning, match="no rule CubeRule"):
        assert own.cube(ROWS).placements == [Replicate()]


@pytest.mark.parametrize(
    ("answer", "placement"),
    [
        (Plan({"x": "ij", "out": "ij"}), Shard(0)),
        (Plan({"x": ".j", "out": ".j"}), Replicate()),
        (Plan({"x": "ij", "out": "ij"}, compute=lambda local: local.inputs["x"] ** 3), Shard(0)),
        (lambda x: x * x * x, Shard(0)),
        (None, Replicate()),
    ],
)
def test_each_kind_of_answer(answer, placement):
    dist.register_rule("CubeRule")(lambda call: answer)
    assert own.cube(ROWS).placements == [placement]
    assert_same(own.cube(ROWS), X**3)


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (3, TypeError, "must return a Plan"),
        (Plan({"x": "ii"}), ValueError, "one label"),
        (lambda x: (x, x), RuntimeError, "has 1 outputs"),
        (Plan({"x": "ij"}), RuntimeError, "came out as"),
        (lambda x: x[0], RuntimeError, "must be float64"),
    ],
)
def test_a_wrong_rule_is_reported(answer, kind, message):
    dist.register_rule("CubeRule")(lambda call: answer)
    with pytest.raises(kind, match=message):
        own.cube(ROWS)


@pytest.mark.parametrize("compute", [None, lambda local: local.run()])
@pytest.mark.parametrize("mesh", [LINE, Mesh([LINE.ranks])], ids=str)
def test_replicas_draw_alike_and_shards_do_not(mesh, compute):
    dist.register_rule("NoisyRule")(lambda call: Plan({"x": "i", "out": "i"}, compute=compute))
    x, ahead = leaf(2 * LINE.size).detach(), [Shard(0)] * (mesh.ndim - 1)
    opwright.seed(dist.rank())
    assert_alike_on_all_ranks(own.noisy(place(x, mesh, [*ahead, Replicate()])).local().tolist())
    opwright.seed(0)
    with collectives():
        drawn = own.noisy(place(x, mesh, [*ahead, Shard(0)]))
    assert len(set(drawn.full().tolist())) == x.size


@pytest.mark.parametrize("placements", [None, *all_placements(X, LINE)], ids=str)
def test_writes_pass_both_ways_through_a_view_with_several_inputs(placements):
    def program(like, x):
        view = own.first_rows(like, x)
        ops.scale_(view, 2.0)
        scaled = x * 1
        x += 1
        return scaled, view, x

    expected = program(X[:2], X * 1)
    found = program(place(X[:2], LINE, [Shard(0)]), place(X, LINE, placements))
    for a, b in zip(found, expected, strict=True):
        assert_same(a, b)


def test_a_kernel_that_reads_its_own_state_cannot_leave_unequal_replicas():
    with pytest.raises(ValueError, match=r"process_id: out, .* differs between ranks 0 and 1"):
        own.process_id(ROWS)
    assert_same(ROWS, X)


def test_a_composite_op_is_split_as_its_steps_are():
    x, w, seed = leaf(5, 2), leaf(2, 4), leaf(5, 4).detach()
    out = own.layer(x, w)
    expected = opwright.grad(out, [x, w], seed)
    for pair in itertools.product(all_placements(x, LINE), all_placements(w, LINE)):
        placed = [place(t, LINE, p) for t, p in zip((x, w), pair, strict=True)]
        found = own.layer(*placed)
        assert_same(found, out)
        routes = [opwright.grad(found, placed, seed), own.layer_grad(*placed, seed)]
        with opwright.no_grad():
            routes.append(own.layer_grad(*placed, seed))
        for gradients in routes:
            for a, b in zip(gradients, expected, strict=True):
                assert_same(a, b, pair)
    with collectives():
        assert own.layer(ROWS, w).placements == [Shard(0)]

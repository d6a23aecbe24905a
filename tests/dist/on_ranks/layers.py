"""Slicing, joining and the layers of a network split their work, and match one process."""

import os
import warnings

import numpy as np
import pytest

import opwright
from dist.on_ranks.cases import Case, combinations
from dist.on_ranks.common import (
    LINE,
    MESHES,
    along,
    assert_alike_on_all_ranks,
    assert_same,
    collectives,
    leaf,
    on_each_mesh,
    place,
)
from opwright import dist, ops
from opwright.dist import Partial, Replicate, Shard, _gather_warning
from samples import spread

# How many random placements of each call's inputs are tried, on each mesh.
TRIES = int(os.environ.get("OPWRIGHT_TEST_PLACEMENTS", 1))
WIDEST = max(MESHES, key=lambda each: each.ndim)
A, B = spread(5, 3, 4), spread(5, 3, 4, seed=1)
IMAGES = spread(3, 4, 3, 3)
Q, K, ONE_HEAD = spread(3, 3, 8, 2), spread(3, 3, 4, 2, seed=1), spread(3, 3, 1, 2, seed=2)
LENGTHS, TABLE = np.array([0, 2, 5, 6]), spread(3, 4, 1, 2)
PICKS = np.arange(40).reshape(5, 2, 4) % 3
UP = "upscale_in_train"
ATTEND, TURN = "fused_dot_product_attention", "fused_rotary_position_embedding"
POOL = [2, 2], [1, 1], [0, 0], False, True

# The axis that is sharded in each tensor, and a call that must then gather nothing.
CALLS = [
    ("0", "slice", A, [0, 1], [0, 1], [5, 2], [], [1]),
    ("2", "slice", A, [-1, 0], [-9, -4], [99, -1], [], []),
    ("1", "strided_slice", A, [0, 1, 2], [4, 0, 0], [0, 3, 4], [-2, 1, 2]),
    ("01", "set_value_with_tensor", A, spread(1, 5, 1, 1), [1], [2], [1], [1], [1], [-2]),
    ("0-", "set_value_with_tensor", A, spread(4), [0, 1], [5, 3], [1, 1], [0, 1], [], []),
    ("0", "pad", A, [0, 0, 1, 0, 0, 2], 1.5),
    ("0-0", "concat", [A, B[:, :1], B], -2),
    ("22", "stack", [A, B], 1),
    ("0", "split", A, [1, -1], 2),
    ("1", "split_with_num", A, 2, -1),
    ("2", "unstack", A, 1),
    ("0", "tile", A, [2, 1, 2, 1]),
    ("0", "expand", spread(5, 1), [2, -1, 3]),
    ("0", "flip", A, [1]),
    ("2", "roll", A, [1], [0]),
    ("0", "cumsum", A, 1),
    ("0", "topk", A, 2),
    ("1", "tril", A, 1),
    ("2", "triu", A, -1),
    ("0", "one_hot", PICKS, 3),
    ("0-", "gather", A, np.array([2, 0, 2]), 1),
    ("-0", "gather", A, np.array([[2], [0], [2]]), 1),
    ("22", "take_along_axis", A, PICKS, 1),
    ("00-", "put_along_axis", A, PICKS, spread(4), 1, "add"),
    ("2", "dropout", A, None, 0.3, False, UP, 0, False),
    ("1-", "dropout", A, np.array([7]), 0.3, False, UP, 0, False),
    ("11", "fused_dropout_add", A, B, None, 0.3, False, UP),
    ("00---", "fused_bias_dropout_residual_layer_norm", A[:4], B[:4], *spread(3, 4), 0.3),
    ("00", "fused_bias_dropout_residual_layer_norm", A[:, 0], B[:, 0], None, None, None),
    ("222", ATTEND, Q, K, K / 2, None, None, None, 0.5, 0.3, True, "causal"),
    ("2--", ATTEND, Q, ONE_HEAD, ONE_HEAD / 2, None, None, None, 0.5, 0.3, True),
    ("1---", ATTEND, K, K, K, spread(3), None, None, 0.5, 0.3, True, "none", "pre_scale_bias"),
    ("000--", ATTEND, Q, K, K, None, LENGTHS, LENGTHS, 0.5, 0.3, True, "padding"),
    ("22-", TURN, Q[:, :, :3], Q, ONE_HEAD, None, None, None),
    ("11", TURN, Q, K, None, None, None, None),
    ("0--", TURN, Q, None, None, TABLE, TABLE / 2, None, False, True),
    ("000-", TURN, Q, None, None, TABLE, TABLE / 2, np.arange(9).reshape(3, 3) % 4),
    ("22", "swiglu", A, B),
    ("0", "swiglu", A, None),
    ("-10", "addmm", spread(2), spread(5, 3), spread(3, 2), 0.5, 2.0),
    ("1-1", "addmm", spread(1, 2), spread(5, 3), spread(3, 2)),
    ("11--", "fused_linear_param_grad_add", A, B, spread(4, 4), spread(4)),
    ("2-0-", "fused_linear_param_grad_add", A, B, spread(4, 4), spread(4)),
    ("00", "fused_linear_param_grad_add", A[:4], spread(12, 2), None, None),
    ("0-", "conv2d", IMAGES, spread(3, 4, 2, 2)),
    ("11", "conv2d", IMAGES, spread(3, 4, 2, 2)),
    ("-0", "conv2d", IMAGES, spread(3, 4, 2, 2)),
    ("10", "conv2d", IMAGES, spread(8, 1, 2, 2), [1, 1], [1, 1], "EXPLICIT", [1, 1], 4),
    ("30", "conv2d", IMAGES, spread(3, 1, 2, 2), [1, 1], [0, 0], "SAME", [1, 1], 3, "NHWC"),
    ("1", "pool2d", IMAGES, *POOL, "NCHW", "max", False, False, "EXPLICIT"),
    ("3", "pool2d", IMAGES, *POOL, "NHWC", "avg", False, False, "EXPLICIT"),
    ("0", "max_pool2d_with_index", IMAGES, [2, 2]),
]
FIRST_ORDER_ONLY = {ATTEND, "fused_linear_param_grad_add"}


@pytest.fixture(autouse=True)
def no_op_has_warned(monkeypatch):
    monkeypatch.setattr(_gather_warning, "_warned", set())


def case_of(call):
    case = Case(call[1], call[2:])
    for each in case.tensors:
        each.requires_grad &= call[1] != "fused_linear_param_grad_add"
    return case


@pytest.mark.skipif(LINE.size == 4 and TRIES == 1, reason="four ranks are slow")
@pytest.mark.filterwarnings("error::opwright.dist.GatherWarning")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[1])
def test_nothing_is_gathered(call):
    case = case_of(call)
    placements = [[Replicate() if each == "-" else Shard(int(each))] for each in call[0]]
    with collectives():
        case([place(t, LINE, p) for t, p in zip(case.tensors, placements, strict=True)])
    case.check(LINE, [placements], order=1)


@pytest.mark.filterwarnings("ignore::opwright.dist.GatherWarning")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[1])
def test_any_placements(call):
    case = case_of(call)
    for mesh in MESHES if TRIES > 1 else [WIDEST]:
        order = 1 if call[1] in FIRST_ORDER_ONLY or (mesh.ndim > TRIES) else 2
        case.check(mesh, combinations(case.tensors, mesh, TRIES), order)


def test_indexing_leaves_other_axes_sharded():
    x, expected = place(leaf(5, 3, 4), LINE, [Shard(0)]).detach(), leaf(5, 3, 4).detach()
    with collectives():
        for each in (x, expected):
            each[:, 1, None, ::2] = each[..., None, 0, 1::2] * 2
            each[:, ::2][..., 3] = 7
    assert_same(x, expected)


def test_a_weights_gradient_is_added_up_before_it_is_summed():
    x, dout = (place(leaf(5, n), LINE, [Shard(0)]).detach() for n in (3, 2))
    totals = None, None
    with collectives():
        for _ in range(3):
            totals = ops.fused_linear_param_grad_add(x, dout, *totals)
    assert_same(totals[0], 3 * leaf(5, 3).T @ leaf(5, 2))
    assert_same(totals[1], 3 * leaf(5, 2).sum(0))


SCORES = spread(4, 7) * 3
MASKED = np.where(np.arange(7) < 4, -np.inf, SCORES)
CLASSES = np.array([6, -100, 4, 5])
WEIGHTS = np.where(np.arange(7) < 4, 0, np.exp(spread(4, 7, seed=1)))
BROKEN = MASKED.copy()
BROKEN[0, 0], BROKEN[1], BROKEN[2], BROKEN[3, 1] = np.nan, np.nan, -np.inf, np.inf
LOSSES = {
    "hard": (SCORES, CLASSES),
    "soft": (SCORES, WEIGHTS, True),
    "masked": (MASKED, CLASSES[:, None].astype("int32")),
    "masked soft": (MASKED, WEIGHTS, True),
    "ignored class, first axis": (SCORES.T, CLASSES % 7, False, True, True, 4, 0),
    "few classes": (SCORES[:, :1], CLASSES * 0),
    "one sample": (SCORES[0], np.array(-100)),
    "ties": (SCORES * 0, CLASSES),
    "no samples": (SCORES[:0], CLASSES[:0]),
    "probabilities": (np.exp(SCORES[:, :3]), CLASSES % 3, False, False),
    "soft probabilities": (np.exp(MASKED), WEIGHTS, True, False),
    "not finite": (BROKEN, CLASSES),
    "not finite soft": (BROKEN, WEIGHTS * (CLASSES > 0)[:, None], True),
}


@pytest.mark.filterwarnings("error::opwright.dist.GatherWarning")
@pytest.mark.parametrize("name", LOSSES)
def test_cross_entropy_over_sharded_classes(name):
    case = Case("cross_entropy_with_softmax", LOSSES[name])
    classes = Shard(0 if "first" in name or "one" in name else 1)
    for mesh in MESHES if TRIES > 1 or LINE.size < 4 else [WIDEST]:
        scores = [Shard(classes.axis - 1), classes][-mesh.ndim :]
        placements = [[scores, along(mesh, Replicate())]]
        with dist.count_collectives() as log:
            case.results(
                [place(t, mesh, p) for t, p in zip(case.tensors, *placements, strict=True)], 1
            )
        moved = [each for each in log if each.bytes]
        assert all(each.name == "all_reduce" and each.bytes <= 5 * 4 * 8 for each in moved)
        case.check(mesh, placements, order=2 if name in ("hard", "soft", "masked") else 1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_confident_sample_keeps_its_small_loss_and_gradient(dtype):
    def run(placements):
        scores = opwright.tensor([[1000.0, 980.0, 992.0, 984.0, 976.0]], dtype, requires_grad=True)
        scores = place(scores, LINE, placements)
        loss = ops.cross_entropy_with_softmax(scores, opwright.tensor([0]))[1]
        loss.sum().backward()
        return [each.detach().full().to("float64").numpy() for each in (loss, scores.grad)]

    for found, expected in zip(run([Shard(1)]), run(None), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5 if dtype == "float32" else 1e-2)


def test_impossible_classes_are_no_fault():
    labels = opwright.tensor(CLASSES)
    masked, broken = (place(opwright.tensor(x), LINE, [Shard(1)]) for x in (MASKED, BROKEN))
    with opwright.check_nan_inf():
        ops.cross_entropy_with_softmax(masked, labels)
        with pytest.raises(opwright.NonFiniteError, match="cross_entropy"):
            ops.cross_entropy_with_softmax(broken, labels)


@pytest.mark.parametrize("bad", [7, -1])
def test_a_bad_label_raises_on_every_rank(bad):
    scores = place(leaf(4, 7), WIDEST, [Shard(0), Shard(1)][-WIDEST.ndim :])
    with pytest.raises(IndexError, match=rf"in \[0, 7\).* but holds {bad}") as caught:
        ops.cross_entropy_with_softmax(scores, opwright.tensor([0, 1, 2, bad]))
    assert_alike_on_all_ranks(str(caught.value))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: ops.argsort(x, 1)[0], "argsort has no sharding rule for axis 1 of x"),
        (lambda x: x[:, 1:], "slice has no sharding rule for axis 1 of input"),
        (lambda x: x.reshape(2, 3, 3), "reshape has no sharding rule for axis 1 of x"),
        (lambda x: ops.gather_nd(x, opwright.tensor([[0]])), "gather_nd has no .* axis 1 of x"),
        (lambda x: ops.layer_norm(x, None, None), "layer_norm has no .* axis 1 of x"),
    ],
)
def test_an_op_that_has_to_gather_warns_once(action, message):
    with pytest.warns(dist.GatherWarning, match=message) as caught:
        for dtype in ("float32", "float64"):
            action(place(leaf(2, 9), LINE, [Shard(1)]).to(dtype)).sum().backward()
    assert [each.filename for each in caught] == [__file__]


@on_each_mesh
def test_what_is_asked_for_does_not_warn(mesh):
    x = place(leaf(5, 3), mesh, along(mesh, Shard(0)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        (dist.reshard(x, along(mesh, Replicate())).sum() + x.full().sum()).backward()
        ops.gather_nd(dist.reshard(x, along(mesh, Partial())), opwright.tensor([[0]]))
        for _ in range(2 * (mesh.size > 1)):
            with pytest.raises(dist.GatherWarning):
                ops.softmax(x, 0)

"""Values and gradients equal those of one process, however the inputs are placed."""

import itertools
import random

import numpy as np
import pytest

import opwright
import samples
from dist.on_ranks.cases import Case, combinations
from dist.on_ranks.common import LINE, all_placements, assert_same, on_each_mesh, place
from frameworks.bridged import flat, repeatable_dense_samples
from opwright import dist, ops
from opwright.dist import Partial, Replicate, Shard
from samples import spread

A, B = spread(5, 3), spread(5, 3, seed=1)
INTS = np.arange(15).reshape(5, 3) % 7
IDS, CLASSES = np.array([[4, 0, 2], [2, 1, 4]]), np.array([[2], [0], [1], [-100], [2]])
SOFT = np.exp(B) / np.exp(B).sum(1, keepdims=True)

# At least one call for each rule, and for each branch in one.
CALLS = [
    ("tanh", A),
    ("multiply", A, B),
    ("multiply", spread(5, 1), spread(3)),
    ("where", A > 0, A, spread(3)),
    ("less_than", A, B),
    ("add", A, spread(3)),
    ("subtract", A, B),
    ("add", INTS, INTS),
    ("add_n", [A, B]),
    ("scale", A, 2.0, 1.0),
    ("scale", spread(), 2.0),
    ("scale", spread(), 2.0, 1.0),
    ("cast", A, "int64"),
    ("cast", A, "float32"),
    ("full_like", A, 2),
    ("matmul", A, spread(3, 2)),
    ("matmul", A, spread(2, 5), True, True),
    ("matmul", spread(2, 1, 3), spread(3, 2)),
    ("matmul", spread(3), spread(2, 3, 2)),
    ("matmul", A, spread(3)),
    ("fused_gemm_epilogue", A, spread(3, 2), spread(2), False, False, "none"),
    ("fused_gemm_epilogue", A, spread(2, 5), spread(2), True, True, "gelu"),
    ("sum", A, [0]),
    ("sum", A, [], None, True),
    ("sum", A, [0], "int64"),
    ("sum", A > 0, [0]),
    ("mean", A, [0]),
    ("mean", spread(2, 3, 2), [0, 1], True),
    ("max", A, [0]),
    ("min", A, [1], True),
    ("prod", A, [1], False, False),
    ("logsumexp", A, [0]),
    ("argmax", A, 1),
    ("all", A > -1, [0]),
    ("any", A > 1, [1]),
    ("transpose", spread(2, 3, 5), [2, 0, 1]),
    ("reshape", spread(12, 2), [24]),
    ("reshape", spread(5, 12), [5, 4, 3]),
    ("reshape", A, [3, 5]),
    ("unsqueeze", A, [1]),
    ("softmax", A, 1),
    ("log_softmax", A, 0),
    ("layer_norm", A, spread(3), spread(3, seed=1)),
    ("cross_entropy_with_softmax", A, CLASSES),
    ("cross_entropy_with_softmax", A, SOFT, True),
    ("embedding", IDS, A),
    ("embedding", IDS, A, 2),
    ("embedding", IDS, A, -1, True),
]
SAMPLES = list(repeatable_dense_samples())


@on_each_mesh
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_each_rule_with_every_pair_of_placements(mesh, call):
    case = Case(call[0], call[1:])
    case.check(mesh, combinations(case.tensors, mesh, 125 if mesh is LINE else 16), order=1)


@on_each_mesh
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_second_order(mesh, call):
    case = Case(call[0], call[1:])
    try:
        case.results([place(each, mesh, None) for each in case.tensors], 2)
    except RuntimeError:
        pytest.skip("one process has no second order either")
    case.check(mesh, combinations(case.tensors, mesh, 5), order=2)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda each: each.id)
def test_every_op(sample):
    case = Case(sample.name, sample.args)
    chooser = random.Random(sample.id + str(LINE))
    if case.tensors:
        case.check(LINE, [[chooser.choice(all_placements(t, LINE)) for t in case.tensors]], order=1)


DIRECT = [
    ("tanh_grad", A / 3, B),
    ("multiply_grad", A, spread(3), B),
    ("matmul_grad", A, spread(3, 2), spread(5, 2)),
    ("sum_grad", A, spread(3), [0], False),
    ("mean_grad", A, spread(3), [0], False),
    ("reshape_grad", A, spread(15)),
    ("transpose_grad", A, [1, 0]),
    ("softmax_grad", SOFT, B, 1),
    ("add_n_grad", [A, B], B),
    ("embedding_grad", IDS, A, spread(2, 3, 3), -1, False),
    ("cross_entropy_with_softmax_grad", CLASSES, SOFT, spread(5, 1)),
    ("fused_gemm_epilogue_grad", A, spread(3, 2), None, spread(5, 2), False, False, "none"),
]


@on_each_mesh
@pytest.mark.parametrize("call", DIRECT, ids=lambda call: call[0])
def test_direct_gradient_calls(mesh, call):
    op, args = getattr(ops, call[0]), call[1:]
    described = opwright.schema(op)
    tensors = [each for each in flat(samples.convert(args)) if isinstance(each, opwright.Tensor)]
    count = len(described.outputs)
    masks = itertools.cycle([None, *(tuple(i == j for i in range(count)) for j in range(count))])
    for combination, needs in zip(combinations(tensors, mesh, 20), masks, strict=False):
        placed = (place(t, mesh, p) for t, p in zip(tensors, combination, strict=True))
        given = samples.convert(args, lambda _, placed=placed: next(placed))
        found, expected = op(*given, needs=needs), op(*samples.convert(args), needs=needs)
        for a, b in zip(flat(found), flat(expected), strict=True):
            assert_same(a, b, combination)
        by_name = dict(zip((each.name for each in described.arguments), given, strict=False))
        for output, slot in zip(described.outputs, found if count > 1 else [found], strict=True):
            sources = flat(by_name.get(output.name.removesuffix("_grad")))
            for source, gradient in zip(sources, flat(slot), strict=False):
                assert gradient.placements == source.placements, combination


@on_each_mesh
def test_an_op_with_no_rule_runs_replicated(mesh):
    sample = next(each for each in SAMPLES if each.name == "cudnn_lstm")
    case = Case(sample.name, sample.args)
    with opwright.profile() as profile:
        case.check(mesh, combinations(case.tensors, mesh, 3), order=1)
    assert "cudnn_lstm_grad" in profile.table() or mesh.coordinate is None


@pytest.mark.parametrize(
    "function",
    [
        ops.relu,
        lambda x: x * x,
        lambda x: x + 1,
        lambda x: x.max(),
        lambda x: ops.cast(x, "float16"),
        lambda x: ops.cast(x, "int32"),
        lambda x: ops.scale(x, float("inf")),
        lambda x: ops.scale(x, 2.0, 1.0),
        lambda x: x.sum(dtype="int64"),
    ],
)
def test_partial_is_summed_before_a_nonlinear_op(function):
    # Addends that overflow 16 bits, have fractions and differ in sign.
    addend = 1e6 + 0.75 if dist.rank() else 2.5 - (1e6 + 0.75) * (LINE.size - 1)
    found = function(dist.from_local(opwright.tensor([addend], "float64"), LINE, [Partial()]))
    assert found.placements == [Replicate()]
    assert_same(found, function(opwright.tensor([2.5], "float64")))


@pytest.mark.parametrize("function", [ops.sum, ops.mean, lambda x: ops.matmul(x, x, True, False)])
@pytest.mark.parametrize("axis", [0, 1])
def test_no_elements(function, axis):
    x = ops.full((0, 3), 0, "float64")
    assert_same(function(dist.shard_tensor(x, LINE, [Shard(axis)])), function(x))

"""How often ranks communicate."""

import pytest

import opwright
from dist.on_ranks.common import LINE, MESHES, assert_same, collectives, leaf, place
from opwright import dist, ops
from opwright.dist import Partial, Replicate, Shard

LABELS = opwright.tensor([[0], [2], [1], [1], [0], [2], [2], [0]])


def parameters(placements=(None,) * 5, mesh=LINE):
    """The input, and two layers' weights and biases."""
    shapes = (8, 5), (5, 7), (7,), (7, 3), (3,)
    return [place(leaf(*s), mesh, p) for s, p in zip(shapes, placements, strict=True)]


def bias_in_place(x, w1, b1, w2, b2):
    y = ops.relu(x @ w1 + b1) @ w2
    y += b2
    return y


def fused(x, w1, b1, w2, b2):
    hidden, _ = ops.fused_gemm_epilogue(x, w1, b1, False, False, "relu")
    return ops.fused_gemm_epilogue(hidden, w2, b2, False, False, "none")[0]


MODELS = {
    "no biases": lambda x, w1, b1, w2, b2: ops.gelu(x @ w1) @ w2,
    "biases": lambda x, w1, b1, w2, b2: ops.relu(x @ w1 + b1) @ w2 + b2,
    "bias in place": bias_in_place,
    "transposed": lambda x, w1, b1, w2, b2: (w2.T @ ops.tanh(w1.T @ x.T)).T,
    "residual": lambda x, w1, b1, w2, b2: x[:, :3] + ops.relu(x @ w1) @ w2,
    "fused": fused,
}


def cross_entropy(y):
    return ops.cross_entropy_with_softmax(y, LABELS)[1].mean()


LOSSES = {
    "sum": lambda y: y.sum(),
    "square": lambda y: (y * y).mean(),
    "twice": lambda y: y.sum() + (y * y).sum(),
    "scaled": lambda y: (0.5 * y * ops.tanh(y)).sum(),
    "views": lambda y: (y.T @ y).sum() + y.reshape(-1).max(),
    "centred": lambda y: ((y - y.mean(1, keepdims=True)) * y).sum(),
    "cross entropy": cross_entropy,
    "full": lambda y: ops.square(y.full()).sum(),
    "reshard": lambda y: ops.square(dist.reshard(y, [Replicate()]) if y.mesh else y).sum(),
}


def check_gradients(found, model, loss):
    expected = parameters()
    loss(model(*expected)).backward()
    for a, b in zip(found, expected, strict=True):
        if a.requires_grad and b.grad is not None:
            assert a.grad.placements == a.placements
            assert_same(a.grad, b.grad)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
@pytest.mark.parametrize("whole", [[Replicate()], None], ids=["replicated", "plain"])
def test_column_then_row_needs_one_all_reduce_each_way(model, loss, whole):
    tensors = parameters([whole, [Shard(1)], [Shard(0)], [Shard(0)], whole])
    with collectives("all_reduce"):
        value = loss(model(*tensors))
        value.full()
    with collectives("all_reduce"):
        value.backward()
    check_gradients(tensors, model, loss)


@pytest.mark.parametrize("name", ["biases", "bias in place", "fused"])
@pytest.mark.parametrize("whole", [[Replicate()], None], ids=["replicated", "plain"])
def test_data_parallel_needs_one_all_reduce_for_each_weight(name, whole):
    tensors = parameters([[Shard(0)], *[whole] * 4])
    with collectives(*["all_reduce"] * 4) as seen:
        (cross_entropy(MODELS[name](*tensors)) * 1.0).backward()
    if seen:
        assert sorted(each.bytes for each in seen) == sorted(8 * each.size for each in tensors[1:])
    check_gradients(tensors, MODELS[name], cross_entropy)
    with collectives(), opwright.no_grad():
        for each in tensors[1:]:
            ops.sgd_(each, opwright.tensor([0.1], "float64"), each.grad)


@pytest.mark.skipif(LINE.size != 4, reason="needs a grid")
def test_both_on_a_grid_gather_nothing():
    r = Replicate()
    placements = [[Shard(0), r], [r, Shard(1)], [r, Shard(0)], [r, Shard(0)], [r, r]]
    tensors = parameters(placements, MESHES[-1])
    with collectives("all_reduce"):
        value = cross_entropy(MODELS["biases"](*tensors))
    with collectives(*["all_reduce"] * 5):
        value.backward()
    check_gradients(tensors, MODELS["biases"], cross_entropy)


@pytest.mark.parametrize("rows", [5, 50])
@pytest.mark.parametrize("sparse", [False, True])
def test_an_embedding_by_rows_gathers_no_table(rows, sparse):
    table = place(leaf(rows, 2), LINE, [Shard(0)])
    with collectives("all_reduce") as seen:
        ops.square(ops.embedding(LABELS, table, -1, sparse)).sum().backward()
    assert all(each.bytes == LABELS.size * 2 * 8 for each in seen)


def test_a_kept_sum_outlasts_writes_to_other_tensors():
    total, other = (place(leaf(3), LINE, [each]).detach() for each in (Partial(), Shard(0)))
    with collectives("all_reduce"):
        ops.exp(total)
        other += 1
        ops.exp(total)


def test_partial_tensors_are_added_before_they_are_summed():
    a, b = (place(leaf(3, seed=seed), LINE, [Partial()]) for seed in range(2))
    with collectives("all_reduce"):
        ops.exp(ops.add_n([a + b, a - b]))


@pytest.mark.parametrize(
    ("source", "target", "names"),
    [
        (Replicate(), Shard(0), []),
        (Replicate(), Partial(), []),
        (Shard(0), Partial(), []),
        (Shard(0), Replicate(), ["all_gather"]),
        (Shard(0), Shard(1), ["all_to_all"]),
        (Partial(), Replicate(), ["all_reduce"]),
        (Partial(), Shard(1), ["reduce_scatter"]),
    ],
)
def test_each_reshard_needs_at_most_one(source, target, names):
    x = place(leaf(5, 3), LINE, [source])
    with collectives(*names) as seen:
        dist.reshard(x, [target])
    assert all(each.bytes == 8 * x.local().size for each in seen)

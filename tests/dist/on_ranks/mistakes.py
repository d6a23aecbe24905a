"""Bad input raises the same error on every rank, after which the job can go on."""

import pytest

import opwright
from dist.on_ranks.common import LINE, assert_alike_on_all_ranks, assert_same, leaf
from opwright import dist, ops
from opwright.dist import Mesh, Partial, Replicate, Shard

X = leaf(2, 3)
ROWS = dist.shard_tensor(X, LINE, [Shard(0)])
ELSEWHERE = dist.shard_tensor(X, Mesh([[0]]), [Shard(0), Replicate()])
LAST = dist.rank() == LINE.size - 1


def raises_alike(kind, message, action):
    with pytest.raises(kind, match=message) as caught:
        action()
    assert_alike_on_all_ranks(str(caught.value))
    assert_same(ROWS, X)


@pytest.mark.parametrize(
    ("kind", "message", "action"),
    [
        (ValueError, "there is no rank", lambda: Mesh([0, LINE.size])),
        (ValueError, "there is no rank -1", lambda: Mesh([-1])),
        (ValueError, "repeated", lambda: Mesh([0, 0])),
        (ValueError, "at least one", lambda: Mesh([])),
        (ValueError, "rectangular", lambda: Mesh([[0], []])),
        (TypeError, "ints", lambda: Mesh([0.0])),
        (TypeError, "axis must be an int", lambda: Shard(0.5)),
        (IndexError, "names no axis", lambda: dist.shard_tensor(X, LINE, [Shard(2)])),
        (IndexError, "names no axis", lambda: dist.reshard(ROWS, [Shard(-3)])),
        (IndexError, "names no axis", lambda: dist.from_local(X, LINE, [Shard(2)])),
        (ValueError, "one placement for each", lambda: dist.reshard(ROWS, [Shard(0)] * 2)),
        (TypeError, "must be a list", lambda: dist.reshard(ROWS, Shard(0))),
        (TypeError, "must be a list", lambda: dist.reshard(ROWS, [Replicate])),
        (TypeError, "must be a Mesh", lambda: dist.shard_tensor(X, [0], [Shard(0)])),
        (TypeError, "opwright.Tensor", lambda: dist.shard_tensor([1], LINE, [Shard(0)])),
        (TypeError, "bool", lambda: dist.shard_tensor(X > 0, LINE, [Partial()])),
        (TypeError, "not sharded", lambda: dist.reshard(X, [Shard(0)])),
        (ValueError, "on the CPU", lambda: dist.shard_tensor(X.to("meta"), LINE, [Shard(0)])),
        (ValueError, "on both", lambda: ROWS + ELSEWHERE),
        (ValueError, "on both", lambda: ops.concat([ELSEWHERE, ROWS], 0)),
        (ValueError, "cannot move", lambda: dist.reshard(ELSEWHERE, LINE, [Shard(0)])),
        (ValueError, "Mesh", lambda: opwright.grad(ROWS + 1, [ROWS], [ELSEWHERE])),
        (ValueError, "matmul", lambda: ROWS @ ROWS),
        (ValueError, "matmul", lambda: ELSEWHERE @ ELSEWHERE),
        (IndexError, "axis", lambda: ROWS.sum(2)),
        (NotImplementedError, "gelu.*bool on cpu", lambda: ops.gelu(ELSEWHERE > 0)),
        (NotImplementedError, "softmax", lambda: ops.softmax(ROWS > 0, 1)),
        (IndexError, "embedding", lambda: ops.embedding(opwright.tensor([2]), ROWS)),
        (TypeError, "is None", lambda: dist.from_local(None if LAST else X, LINE, [Shard(0)])),
        (TypeError, "sharded", lambda: dist.from_local(ROWS, LINE, [Shard(0)])),
        (TypeError, "takes the names", lambda: dist.register_rule(print)),
    ],
)
def test_mistakes(kind, message, action):
    raises_alike(kind, message, action)


@pytest.mark.skipif(LINE.size == 1, reason="needs two pieces")
@pytest.mark.parametrize(
    ("odd", "message"),
    [(leaf(2, 4), "do not fit"), (leaf(2), "must agree"), (X.detach(), "must agree")],
)
def test_one_piece_does_not_fit(odd, message):
    raises_alike(ValueError, message, lambda: dist.from_local(odd if LAST else X, LINE, [Shard(0)]))

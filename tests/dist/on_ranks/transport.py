"""Messages, and collectives on an MPI library with saturating sums and 32-bit counts."""

import itertools
import time

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import LINE, all_placements, assert_same, collectives, leaf, place
from opwright import dist, ir, ops
from opwright._dtypes import BY_NAME, INTEGERS
from opwright.dist import Partial, Replicate, Shard, _mesh
from opwright.dist._job import MPI

# Stands for 2 ** 31.
LIMIT = 64


def saturate(addend, total, kind):
    dtype = f"uint{8 * kind.size}"
    sums = np.frombuffer(total, dtype)
    sums[:] = np.minimum(sums.astype(int) + np.frombuffer(addend, dtype), np.iinfo(dtype).max)


def saturating(name, before_op):
    def reduce(self, *arguments):
        sent, (op, *rest) = arguments[0], arguments[before_op:] or [MPI.SUM]
        if op == MPI.SUM and sent[1] in (MPI.UINT8_T, MPI.UINT16_T):
            op = MPI.Op.Create(saturate, commute=True)
        return getattr(MPI.Intracomm, name)(self, *arguments[:before_op], op, *rest)

    return reduce


def limited(name):
    def send(self, *arguments):
        assert all(len(each[0]) <= LIMIT for each in arguments[:2] if type(each) is list), name
        return getattr(MPI.Intracomm, name)(self, *arguments)

    return send


@pytest.mark.parametrize("imitated", [False, True])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_sums_wrap(dtype, imitated, monkeypatch):
    for name, before_op in [("Allreduce", 2), ("Reduce_scatter", 3)] * imitated:
        monkeypatch.setattr(_mesh._Communicator, name, saturating(name, before_op))
    large = np.iinfo(dtype).max - 55
    addend = opwright.tensor(np.resize(np.array([large, -3]).astype(dtype), 1001))
    expected = ops.add_n([addend] * LINE.size).tolist()
    for placement in (Replicate(), Shard(0)):
        total = dist.reshard(dist.from_local(addend, LINE, [Partial()]), [placement])
        assert total.full().tolist() == expected


@pytest.mark.parametrize("shape", [(5, 7), (1, 31), (11, 2)], ids=str)
def test_what_is_too_large_for_one_call_travels_in_parts(shape, monkeypatch):
    names = "Allreduce", "Reduce", "Reduce_scatter", "Allgatherv", "Alltoallv", "Isend", "Irecv"
    for name in names:
        monkeypatch.setattr(_mesh._Communicator, name, limited(name))
    monkeypatch.setattr(dist._transport, "_MOST_BYTES", LIMIT)
    whole = leaf(*shape).detach()
    for source, target in itertools.product(all_placements(whole, LINE), repeat=2):
        assert_same(dist.reshard(place(whole, LINE, source), target), whole, (source, target))
    uneven = dist.from_local(whole if dist.rank() == 0 else whole[:0], LINE, [Shard(0)])
    assert_same(uneven, whole)


RANK = dist.rank()
AFTER, BEFORE = (RANK + 1) % LINE.size, (RANK - 1) % LINE.size


def messages(rank):
    whole = leaf(3, 4, seed=rank) * 5
    yield from (ops.abs(whole).to(dtype) for dtype in BY_NAME)
    yield from (whole.T, whole[::-1, 1::2], whole[1, 2], whole[:0], ops.expand(whole, [2, 3, 4]))
    yield ops.full((1 << 20,), rank, "float32")
    yield opwright.tensor([np.nan, -np.inf])


def test_all_send_before_any_receives():
    with collectives(), opwright.autocast("bfloat16"):
        for each in list(messages(RANK)):
            with opwright.check_nan_inf():
                dist.send(each, AFTER)
        for expected in messages(BEFORE):
            found = dist.recv(BEFORE)
            assert (found.is_leaf, found.requires_grad, found.is_contiguous()) == (
                True,
                False,
                True,
            )
            assert_same(found, expected)


def test_a_later_write_changes_no_message(monkeypatch):
    monkeypatch.setattr(dist._transport, "_MOST_BYTES", 100_000)
    values = np.arange(1 << 18)
    tensor = opwright.tensor(values)
    dist.send(tensor, AFTER)
    tensor[...] = 0
    # A collective may come between a send and its recv.
    assert_same(place(leaf(5), LINE, [Shard(0)]), leaf(5))
    np.testing.assert_array_equal(dist.recv(BEFORE).numpy(), values)


def test_a_slow_sender_is_waited_for():
    if RANK == 0:
        time.sleep(0.25)
    passed = dist.recv(BEFORE) + 1 if RANK else opwright.tensor(0)
    dist.send(passed, AFTER)
    assert RANK or dist.recv(BEFORE).item() == LINE.size - 1


def test_ranks_that_all_receive_all_raise():
    with pytest.raises(RuntimeError, match=f"go on: rank {RANK} waits in recv for rank {BEFORE}"):
        dist.recv(BEFORE)
    dist.send(opwright.tensor(RANK), AFTER)
    assert dist.recv(BEFORE).item() == BEFORE


@pytest.mark.parametrize("name", ["full", "from_local"])
def test_recv_from_a_rank_that_waits_in_a_collective(name):
    x = place(leaf(5), LINE, [Shard(0)])
    if RANK == 0:
        with pytest.raises(RuntimeError, match=f"rank {BEFORE} waits in {name}"):
            dist.recv(BEFORE)
    assert_same(x if name == "full" else dist.from_local(x.local(), LINE, [Shard(0)]), leaf(5))


@pytest.mark.parametrize(
    ("kind", "message", "action"),
    [
        (ValueError, "no rank", lambda x: dist.send(x, LINE.size)),
        (ValueError, "no rank -1", lambda x: dist.recv(-1)),
        (ValueError, "another rank", lambda x: dist.send(x, RANK)),
        (ValueError, "another rank", lambda x: dist.recv(RANK)),
        (TypeError, "must be an int", lambda x: dist.recv(True)),
        (TypeError, "must be an int", lambda x: dist.send(x, 1.0)),
        (TypeError, "opwright.Tensor", lambda x: dist.send([1], AFTER)),
        (TypeError, "sharded", lambda x: dist.send(place(x, LINE, [Shard(0)]), AFTER)),
        (ValueError, "dense", lambda x: dist.send(ops.sparse_to_sparse_coo(x, 1), AFTER)),
        (ValueError, "on meta", lambda x: dist.send(x.to("meta"), AFTER)),
        (NotImplementedError, "hold send", lambda x: ir.trace(lambda t: dist.send(t, AFTER), x)),
        (NotImplementedError, "hold recv", lambda x: ir.trace(lambda t: dist.recv(BEFORE), x)),
    ],
)
def test_mistakes_in_messages(kind, message, action):
    with pytest.raises(kind, match=message):
        action(leaf(3))

"""Collectives on an MPI library whose narrow sums saturate, and whose counts are 32-bit."""

import itertools

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import LINE, all_placements, assert_same, leaf, place
from opwright import dist, ops
from opwright._dtypes import INTEGERS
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

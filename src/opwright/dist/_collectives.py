"""MPI's collectives on tensors. All that sharded tensors move goes through here."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from opwright import _core, _dtypes, ops
from opwright._core import Tensor
from opwright.dist import _transport
from opwright.dist._job import MPI, WORLD, compare, meet, partners_among
from opwright.dist._placements import Box, overlap, sizes, within


class Collective(NamedTuple):
    """One entry of the list that `count_collectives` gives."""

    name: str
    """"all_reduce", "reduce_scatter", "all_gather", "all_to_all" or "broadcast"."""
    bytes: int
    """What this rank put in."""


_logs: dict[object, list[Collective]] = {}


@contextmanager
def count_collectives() -> Iterator[list[Collective]]:
    """Gives a list that gains the `name` and `bytes` of each collective that this rank joins."""
    key = object()
    _logs[key] = []
    try:
        yield _logs[key]
    finally:
        del _logs[key]


def _begin(communicator: Any, name: str, sent: Tensor, layout: object) -> None:
    """`layout` is what all members must agree on, besides the dtype."""
    meet(communicator.members, name, (sent.dtype.name, layout))
    for log in _logs.values():
        log.append(Collective(name, sent.size * sent.dtype.itemsize))


def memory_of(tensor: Tensor) -> Any:
    """Of a contiguous tensor, which the caller keeps alive."""
    return MPI.buffer.fromaddress(_core.data_address(tensor), tensor.size * tensor.dtype.itemsize)


def _summable(tensor: Tensor) -> Tensor:
    is_native = tensor.dtype.name in _transport.SUMMED_AS
    return tensor.contiguous() if is_native else ops.cast(tensor, "float32")


def _packed(piece: Tensor, box: Box, parts: Sequence[Box]) -> Tensor:
    """Those parts of a piece, one after the other."""
    views = [piece[within(part, box)] for part in parts if all(part)]
    flat = [ops.reshape(view, [view.size]) for view in views]
    return ops.concat(flat, 0) if flat else _core.empty((0,), piece.dtype)


def _unpacked(flat: Tensor, box: Box, parts: Sequence[Box]) -> Tensor:
    piece, done = _core.empty(sizes(box), flat.dtype), 0
    for part in filter(all, parts):
        count = math.prod(sizes(part))
        piece[within(part, box)] = ops.reshape(flat[done : done + count], sizes(part))
        done += count
    return piece


def _bytes_of(parts: Sequence[Box], tensor: Tensor) -> list[int]:
    return [math.prod(sizes(part)) * tensor.dtype.itemsize for part in parts]


def all_reduce(communicator: Any, piece: Tensor, largest: bool = False) -> Tensor:
    addend = _summable(piece)
    total = _core.empty(addend.shape, addend.dtype)
    _begin(communicator, "all_reduce", addend, addend.shape)
    _transport.all_reduce(
        communicator, memory_of(addend), memory_of(total), addend.dtype.name, largest
    )
    return total.to(piece.dtype)


def reduce_scatter(communicator: Any, piece: Tensor, box: Box, wants: Sequence[Box]) -> Tensor:
    addend = _summable(_packed(piece, box, wants))
    total = _core.empty(sizes(wants[communicator.rank]), addend.dtype)
    counts, dtype = _bytes_of(wants, addend), addend.dtype.name
    _begin(communicator, "reduce_scatter", addend, wants)
    _transport.reduce_scatter(communicator, memory_of(addend), memory_of(total), counts, dtype)
    return total.to(piece.dtype)


def all_gather(communicator: Any, piece: Tensor, haves: Sequence[Box], box: Box) -> Tensor:
    sent, whole = piece.contiguous(), _core.empty(sizes(box), piece.dtype)
    _begin(communicator, "all_gather", sent, haves)
    _transport.all_gather(communicator, memory_of(sent), memory_of(whole), _bytes_of(haves, whole))
    if all(each[1:] == box[1:] for each in haves):
        return whole
    return _unpacked(ops.reshape(whole, [whole.size]), box, haves)


def all_to_all(
    communicator: Any,
    piece: Tensor,
    haves: Sequence[Box],
    wants: Sequence[Box],
    same_boxes: bool = True,
) -> Tensor:
    """Without `same_boxes`, each rank has left out those of the ranks it does not trade with."""
    have, want = haves[communicator.rank], wants[communicator.rank]
    outgoing = [overlap(have, each) for each in wants]
    incoming = [overlap(want, each) for each in haves]
    sent = _packed(piece, have, outgoing)
    received = _core.empty((math.prod(sizes(want)),), piece.dtype)
    _begin(communicator, "all_to_all", sent, (haves, wants) if same_boxes else None)
    sending, receiving = _bytes_of(outgoing, sent), _bytes_of(incoming, sent)
    _transport.all_to_all(communicator, memory_of(sent), sending, memory_of(received), receiving)
    return _unpacked(received, want, incoming)


def first_ranks_number(communicator: Any, number: int) -> int:
    """A handshake is enough to see that all have the same, as they do if they were seeded alike."""
    if not compare(partners_among(communicator.members), "a random op", number, False)[0]:
        return number
    _begin(communicator, "broadcast", _core.empty((), _dtypes.int64), None)
    return int(communicator.bcast(number))


def from_every_rank(name: str, description: object, communicator: Any = None) -> list[Any]:
    """Small Python values, by default from the whole job. They are not counted as collectives."""
    if communicator is None:
        meet(range(WORLD.size), name, everyone=True)
        return list(WORLD.allgather(description))
    meet(communicator.members, name, everyone=True)
    return list(communicator.allgather(description))

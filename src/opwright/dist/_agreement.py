"""Makes sure that what is meant to be the same on all ranks is, before a call relies on it.

Each call sends a digest in a handshake. More is sent only if the digests differ, or if a rank has
written to its piece behind the others' backs.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from opwright import _core
from opwright._core import Tensor
from opwright.dist import _collectives
from opwright.dist._job import compare
from opwright.dist._mesh import Mesh
from opwright.dist._pieces import Piece
from opwright.dist._placements import REPLICATE, Placements, has_replicas


class Terms:
    """All of a call but its tensors' elements, by name. `read` names the inputs that it reads."""

    __slots__ = ("digest", "name", "parts", "read")

    def __init__(self, name: str, parts: Mapping[str, object], read: Sequence[str | None]) -> None:
        self.name, self.read = name, read
        self.parts = {key: repr(each) for key, each in parts.items()}
        hashed = hashlib.blake2b(repr((name, self.parts)).encode(), digest_size=8)
        self.digest = int.from_bytes(hashed.digest(), "little")


def described(piece: Piece) -> str:
    return f"{piece.type} " + ("plain" if piece.is_plain else f"as {list(piece.placements)}")


def agree(terms: Terms, mesh: Mesh, pieces: Sequence[Piece | None]) -> None:
    """Raises ValueError on all ranks of the mesh, unless they make the same call."""
    if mesh.coordinate is None:
        return
    digest, is_written = terms.digest, False
    for name, piece in zip(terms.read, pieces, strict=True):
        if piece is None or name is None:
            continue
        if piece.is_plain:
            digest = 31 * digest + _fingerprint(piece, mesh)
        elif piece.was_written_locally():
            is_written = True
    differs, is_written = compare(mesh._partners, terms.name, digest, is_written)
    if differs or is_written:
        read = [(n, each) for n, each in zip(terms.read, pieces, strict=True) if n and each]
        if differs:
            raise _disagreement(terms, mesh, read)
        _take_in_writes(terms.name, mesh, read)


def expect_equal_replicas(subject: str, mesh: Mesh, placements: Placements, local: Tensor) -> None:
    """Raises ValueError on all ranks of the mesh. `subject` begins the message."""
    if mesh.coordinate is None or not has_replicas(placements, mesh):
        return
    apart = zip(mesh.coordinate, placements, strict=True)
    part = tuple(index for index, each in apart if each != REPLICATE)
    first_with: dict[object, tuple[int, int]] = {}
    by_rank = _from_each(subject, mesh, (part, _core.fingerprint(local)))
    for rank, (held, found) in by_rank.items():
        first, expected = first_with.setdefault(held, (rank, found))
        if found != expected:
            raise ValueError(
                f"{subject} is to be replicated, but differs between ranks {first} and {rank}; "
                "give every rank the same values, or place what differs as Shard or Partial"
            )


def _fingerprint(piece: Piece, mesh: Mesh) -> int:
    """Any other place is refused later, with a better message."""
    assert piece.local is not None
    return _core.fingerprint(piece.local) if mesh._partners and piece.type.place == "cpu" else 0


def _from_each(name: str, mesh: Mesh, description: object) -> dict[int, Any]:
    """Ends the job if the names differ, as ranks that are out of step cannot recover."""
    found = _collectives.from_every_rank(name, description, mesh._communicator())
    return dict(zip(mesh._members, found, strict=True))


def _disagreement(terms: Terms, mesh: Mesh, read: list[tuple[str, Piece]]) -> ValueError:
    plain = [(name, _fingerprint(each, mesh)) for name, each in read if each.is_plain]
    (first, (parts, plain)), *others = _from_each(terms.name, mesh, (terms.parts, plain)).items()
    for rank, (their_parts, their_plain) in others:
        for name in parts | their_parts:
            if parts.get(name) != their_parts.get(name):
                return ValueError(
                    f"{terms.name}: {name} is {parts.get(name)} on rank {first}, but "
                    f"{their_parts.get(name)} on rank {rank}; every rank must make the same calls "
                    "on sharded tensors, so do what differs on local()"
                )
        for (name, ours), (_, theirs) in zip(plain, their_plain, strict=True):
            if ours != theirs:
                return ValueError(
                    f"{terms.name}: {name} is a plain tensor or a number, and so counts as "
                    f"replicated, but differs between ranks {first} and {rank}; seed every rank "
                    "alike, or give data that differs to from_local"
                )
    return ValueError(f"{terms.name}: a plain tensor changed while the ranks compared it")


def _take_in_writes(call: str, mesh: Mesh, read: list[tuple[str, Piece]]) -> None:
    """Every rank learns of each write through `local()`, as if it had been an in-place op."""
    written = _from_each(call, mesh, [each.was_written_locally() for _, each in read]).values()
    for (name, piece), by_rank in zip(read, zip(*written, strict=True), strict=True):
        if any(by_rank):
            base = piece.root()
            assert base.local is not None
            subject = f"{call}: {name}, whose memory was written to on some rank,"
            expect_equal_replicas(subject, mesh, base.placements, base.local)
            piece.count_write()

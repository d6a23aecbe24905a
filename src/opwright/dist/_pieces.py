"""What a rank knows and holds of one sharded tensor.

Whether to communicate depends only on what every rank has seen: the ops so far, and never the data,
the memory or the lifetime of an object.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from opwright import _core
from opwright._calls import Type
from opwright._core import Tensor
from opwright._modes import unaffected
from opwright.dist._mesh import Mesh
from opwright.dist._moving import copied, moved
from opwright.dist._placements import PARTIAL, REPLICATE, Placements, summed


class Origin(NamedTuple):
    """How a view is made. Its piece may be a copy, as its base may have had to move."""

    base: Piece
    placements: Placements
    # From the base's piece under those placements to the view's.
    take: Callable[[Tensor], Tensor]


class _Writes:
    """The number of in-place ops on a tensor and all of its views."""

    count = 0
    # Outside the mesh, an empty tensor in the place of their memory.
    stand_in: Tensor | None = None


class Piece:
    __slots__ = (
        "_origin", "_sum", "_sum_at", "_taken_at", "_writes", "local", "mesh", "placements", "type",
    )  # fmt: skip

    def __init__(self, of: Type, mesh: Mesh, placements: Placements, local: Tensor | None) -> None:
        self.type = of
        self.mesh = mesh
        self.placements = placements
        # None outside the mesh, and where only the shape was saved.
        self.local = local
        self._writes = _Writes()
        # A Partial tensor keeps its sum, as forward and backward may each need it several times.
        self._sum: Tensor | None = None
        self._sum_at: int | None = None
        self._origin: Origin | None = None
        self._taken_at = 0

    @property
    def at_hand(self) -> Placements:
        """The placements that an op can have it in with no communication."""
        return summed(self.placements) if self._sum_at == self._writes.count else self.placements

    def memory(self) -> Tensor:
        """Autograd counts its writes and its owners, and must find the same on every rank."""
        if self.local is not None:
            return self.local
        if self._writes.stand_in is None:
            self._writes.stand_in = _core.empty((0,), self.type.dtype)
        return self._writes.stand_in

    def keep_sum(self, total: Tensor | None) -> None:
        self._sum, self._sum_at = total, self._writes.count

    def become_view(self, origin: Origin) -> None:
        self._origin, self._writes = origin, origin.base._writes
        self._taken_at = self._writes.count

    def local_as(self, target: Placements) -> Tensor:
        local = self._moved(target)
        assert local is not None
        return local

    def placed(self, target: Placements) -> Piece:
        """It may share memory with this piece."""
        return Piece(self.type, self.mesh, target, self._moved(target))

    def as_addends(self, target: Placements) -> Piece:
        """Partial where `target` is. The next op will want the sum, and so it keeps this one."""
        if target == self.placements:
            return self
        addends = self.placed(target)
        addends.keep_sum(self.local)
        return addends

    def expect_no_communication(self) -> None:
        """For what one rank may do alone, such as to print its own piece."""
        moves = (origin.placements != origin.base.placements for _, origin in self._outdated())
        if self.mesh.size > 1 and any(moves):
            raise RuntimeError(
                "the base of this view has changed since it was gathered from other ranks; "
                "take the view again, or call .full() on every rank"
            )

    def overwrite(self, result: Piece) -> None:
        """Takes the value of `result`, and passes it on to the tensors of which this is a view."""
        written = [(self, result)]
        self._store(result)
        for view, (base, placements, take) in self._lineage():
            result = base.placed(placements)
            if result.local is not None and view.local is not None:
                with unaffected():
                    # A contiguous copy, of which a reshape is sure to be a view.
                    result.local = copied(result.local)
                    take(result.local)[...] = view.local
            base._store(result)
            written.append((base, result))
        self._writes.count += 1
        for piece, value in written:
            piece._taken_at, piece._sum = self._writes.count, None
            if piece.placements != value.placements == summed(piece.placements):
                piece.keep_sum(value.local)

    def _store(self, result: Piece) -> None:
        new = result._moved(self.placements)
        if self.local is None or new is None:
            return
        if _core.data_address(new) != _core.data_address(self.local):
            with unaffected():
                self.local.detach()[...] = new

    def _lineage(self) -> Iterator[tuple[Piece, Origin]]:
        piece = self
        while piece._origin:
            yield piece, piece._origin
            piece = piece._origin.base

    def _outdated(self) -> list[tuple[Piece, Origin]]:
        """The views to take again, each after its base."""
        if self._taken_at == self._writes.count:
            return []
        return [each for each in self._lineage() if each[0]._taken_at != self._writes.count][::-1]

    def _moved(self, target: Placements) -> Tensor | None:
        for view, (base, placements, take) in self._outdated() if self._origin else ():
            held = base._moved(placements)
            with unaffected():
                view.local = None if held is None else take(held)
            view._taken_at = self._writes.count
        if target == self.placements:
            return self.local
        # Ranks outside the mesh keep the same books, so that they plan alike.
        pairs = zip(self.at_hand, target, strict=True)
        if {new for old, new in pairs if old == PARTIAL} == {REPLICATE}:
            self.keep_sum(self._move(self.local, self.placements, summed(self.placements)))
        source = self.at_hand
        return self._move(self.local if source == self.placements else self._sum, source, target)

    def _move(self, local: Tensor | None, source: Placements, target: Placements) -> Tensor | None:
        if local is None or source == target:
            return local
        with unaffected():
            return moved(local, self.type.shape, self.mesh, source, target)

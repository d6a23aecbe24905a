"""What a rank knows and holds of one sharded tensor.

Whether to communicate depends only on what every rank has seen: the ops so far, and never the data,
the memory or the lifetime of an object.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from typing import NamedTuple

from opwright import _core
from opwright._call.boxed import Type
from opwright._call.modes import unaffected
from opwright._core import Tensor
from opwright.dist._mesh import Mesh
from opwright.dist._moving import copied, moved
from opwright.dist._placements import PARTIAL, REPLICATE, Placements, has_replicas, summed


class Owed(enum.IntEnum):
    """Whether a tensor is a gradient that may not have been summed yet, and of what."""

    NOT = 0
    TO_SHARDED = 1
    TO_PLAIN = 2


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
    # Whether this rank has handed out the memory, and whether a view holds a copy of part of it.
    is_exposed = is_copied = False
    # Whether an in-place op has given the base new memory, which its views did not follow.
    is_abandoned = False
    # Whether it is a `.grad` that `sum_gradients_once` has yet to bring up to date.
    is_set_aside = False
    # Set if a write to that memory could go unseen by replicas or views.
    watch: _Watch | None = None


class _Watch:
    """Tells whether a tensor's elements have changed."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.reset()

    def reset(self) -> None:
        self._version = _core.version_of(self._tensor)
        self._seen = _core.fingerprint(self._tensor)

    def has_changed(self) -> bool:
        version = _core.version_of(self._tensor)
        if version is not None and version == self._version:
            return False
        return _core.fingerprint(self._tensor) != self._seen


class Piece:
    __slots__ = (
        "_origin", "_sum", "_sum_at", "_taken_at", "_writes",
        "is_for", "is_plain", "local", "mesh", "owed", "placements", "type",
    )  # fmt: skip

    def __init__(self, of: Type, mesh: Mesh, placements: Placements, local: Tensor | None) -> None:
        self.type = of
        self.mesh = mesh
        self.placements = placements
        # None outside the mesh, and where only the shape was saved.
        self.local = local
        # Whether it only stands for a plain tensor, in one call.
        self.is_plain = False
        self.owed = Owed.NOT
        # The address of the weight to whose `.grad` it is to be added as it is.
        self.is_for = 0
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
        self._writes.is_exposed |= origin.base.is_plain
        self._writes.is_copied |= self.is_copy()
        self._start_watching()

    def root(self) -> Piece:
        """The piece of which this is a view, or else itself."""
        return [self, *(origin.base for _, origin in self._lineage())][-1]

    def is_copy(self) -> bool:
        """Whether it is a view that does not share its base's memory on this rank."""
        local, base = self.local, self.root().local
        if local is None or base is None or not local.size:
            return False
        return not _core.shares_memory(local, base)

    def expose(self) -> None:
        """Says that a plain tensor shares its memory, so that this rank may write to it alone."""
        self._writes.is_exposed = True
        self._start_watching()

    def was_written_locally(self) -> bool:
        watch = self._writes.watch
        return watch is not None and watch.has_changed()

    def count_write(self) -> None:
        """Outdates its views. Every rank calls it alike, whichever of them wrote."""
        self._writes.count += 1
        if self._writes.watch:
            self._writes.watch.reset()

    def abandon(self) -> None:
        self._writes.is_abandoned = True

    def set_aside(self, aside: bool) -> None:
        self._writes.is_set_aside = aside

    def expect_to_be_current(self, is_detached: bool = False) -> None:
        if self._writes.is_set_aside:
            raise RuntimeError(
                "this tensor shares memory with a grad that is out of date until the block of "
                "sum_gradients_once ends; use it after that, or use the weight's .grad"
            )
        if (self._origin or is_detached) and self._writes.is_abandoned:
            raise RuntimeError(
                "the base of this view has been given another dtype or shape in place, and the "
                "view did not follow; take the view again, or use the op that is not in place"
            )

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
        is_stale = self._origin is not None and self.was_written_locally()
        outdated = list(self._lineage()) if is_stale else self._outdated()
        moves = (origin.placements != origin.base.placements for _, origin in outdated)
        if self.mesh.size > 1 and any(moves):
            raise RuntimeError(
                "the base of this view has changed since it was gathered from other ranks; "
                "take the view again, or call .full() on every rank"
            )
        for view, _ in outdated:
            view._taken_at = -1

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
        self.count_write()
        for piece, value in written:
            piece._taken_at, piece._sum = self._writes.count, None
            if piece.placements != value.placements == summed(piece.placements):
                piece.keep_sum(value.local)

    def _start_watching(self) -> None:
        writes = self._writes
        if writes.watch or not writes.is_exposed:
            return
        root = self.root()
        if root.local is not None and (
            writes.is_copied or has_replicas(root.placements, root.mesh)
        ):
            writes.watch = _Watch(root.local.detach())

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

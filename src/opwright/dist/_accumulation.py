"""Sums replicated weights' gradients over the ranks once, for several backward passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from opwright import _core
from opwright._call.modes import unaffected
from opwright._call.proxy import OwnHook
from opwright._core import Tensor
from opwright.dist._owed import accumulating, owed_by, owed_like
from opwright.dist._placements import REPLICATE
from opwright.dist._sharded import piece_of, to_tensor
from opwright.dist._tensors import moved_copy


@contextmanager
def sum_gradients_once(weights: Iterable[Tensor]) -> Iterator[None]:
    """In this block, backward leaves the `.grad` of these leaves Partial where they are replicated.

    Leaving the block, in any way, sums each over the ranks. Every rank enters and leaves it alike.
    """
    held = [_Held(each) for each in _checked(weights)]
    try:
        for each in held:
            each.begin()
        # Only now, as gradients may be views of one bucket.
        for each in held:
            each.set_home_aside(True)
        yield
    finally:
        for each in held:
            each.stop()
        for each in held:
            each.sum()


def _checked(weights: Iterable[Tensor]) -> list[Tensor]:
    """Each once, without those that have no replicas or that an outer block has."""
    if isinstance(weights, Tensor) or not isinstance(weights, Iterable):
        kind = type(weights).__name__
        raise TypeError(f"sum_gradients_once: weights must be a list of tensors, but is {kind}")
    if _core.mode() & _core.TRACING:
        raise NotImplementedError("trace: a program cannot hold sum_gradients_once")
    found = {}
    for index, each in enumerate(weights):
        subject = f"sum_gradients_once: weights[{index}]"
        if not isinstance(each, Tensor):
            raise TypeError(f"{subject} must be an opwright.Tensor, but is {type(each).__name__}")
        if not each.is_leaf:
            raise ValueError(f"{subject} is not a leaf, so backward does not fill its grad")
        if each.requires_grad and REPLICATE in (each.placements or [REPLICATE]):
            found[_core.address_of(each)] = each
    return [each for address, each in found.items() if address not in accumulating]


class _Held(OwnHook):
    """One weight in a block. As its hook, it lets each owed gradient through to `.grad`."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight
        self._handle: _core.HookHandle | None = None
        # Its `.grad` from before the block, which others may share. It gets the total at the end.
        self._home: Tensor | None = None
        self._goes_home = False

    def begin(self) -> None:
        weight, before = self._weight, self._weight.grad
        self._handle = weight.register_hook(self)
        accumulating.add(_core.address_of(weight))
        # Nothing could guard a plain one, which therefore stays, and is kept up to date.
        if before is not None and weight.mesh is not None:
            placements = piece_of(weight, weight.mesh).placements
            copy = piece_of(moved_copy(before, weight.mesh, placements), weight.mesh)
            weight.grad = to_tensor(owed_like(copy, placements))
            self._home, self._goes_home = before, True

    def __call__(self, gradient: Tensor) -> Tensor | None:
        before = self._weight.grad
        if not owed_by(before):
            self._goes_home = False
        if not owed_by(gradient) or not (before is None or owed_by(before)):
            return None
        # A piece of its own, as other tensors may be given the same gradient.
        given = _core.payload_of(gradient).live_piece()
        piece = given.placed(given.placements)
        piece.owed, piece.is_for = given.owed, _core.address_of(self._weight)
        return to_tensor(piece)

    def set_home_aside(self, aside: bool) -> None:
        if self._home is not None:
            _core.payload_of(self._home).piece.set_aside(aside)

    def stop(self) -> None:
        if self._handle:
            self._handle.remove()
        accumulating.discard(_core.address_of(self._weight))
        self.set_home_aside(False)

    def sum(self) -> None:
        total = self._weight.grad
        if total is None or not owed_by(total):
            return
        with unaffected():
            if self._goes_home and self._home is not None:
                self._home[...] = total
                total = self._home
            # Assigning places it like the weight.
            self._weight.grad = total

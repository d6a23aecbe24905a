"""Gradients whose sum over the ranks is put off, so that one all-reduce serves several of them.

Inside a backward pass, the gradient of a replicated tensor stays Partial and is marked as owed. It
stays so through the inputs that a plan `carries`, as when the pass adds up a tensor's gradients.
The first op that needs its value sums it, and so does whatever hands it to the user.
"""

from __future__ import annotations

from opwright import _core
from opwright._core import Tensor
from opwright.dist._pieces import Owed, Piece
from opwright.dist._placements import PARTIAL, REPLICATE, Placements

# The addresses of the tensors whose `.grad` may be owed, in a block of `sum_gradients_once`.
accumulating: set[int] = set()


def owed_by(tensor: Tensor | None) -> Owed:
    piece: Piece | None = getattr(tensor is not None and _core.payload_of(tensor), "piece", None)
    return Owed.NOT if piece is None else piece.owed


def owed_like(gradient: Piece, placements: Placements | None) -> Piece:
    """Placed like a tensor, or a plain one for None, but still Partial where that is replicated."""
    wanted = placements or (REPLICATE,) * gradient.mesh.ndim
    pairs = zip(gradient.placements, wanted, strict=True)
    target = tuple(PARTIAL if (old, new) == (PARTIAL, REPLICATE) else new for old, new in pairs)
    piece = gradient if target == gradient.placements else gradient.placed(target)
    piece.owed = Owed.TO_SHARDED if placements else Owed.TO_PLAIN
    return piece

"""Turns a rank's piece under some placements into its piece under others."""

from __future__ import annotations

from opwright import ops
from opwright._call.modes import check_nan_inf
from opwright._core import Tensor
from opwright.dist import _collectives
from opwright.dist._mesh import Mesh
from opwright.dist._placements import (
    PARTIAL,
    REPLICATE,
    Box,
    Placement,
    Placements,
    Shard,
    box_of,
    sizes,
    within,
)


def moved(
    piece: Tensor, shape: tuple[int, ...], mesh: Mesh, source: Placements, target: Placements
) -> Tensor:
    """It may be `piece` itself, or a view of it. The caller turns the modes off."""
    if source == target:
        return piece
    present = list(source)

    def change(dimension: int, placement: Placement) -> None:
        nonlocal piece
        if present[dimension] != placement:
            before = tuple(present)
            present[dimension] = placement
            piece = _step(piece, shape, mesh, dimension, before, tuple(present))

    # A dimension can change how it cuts an axis only while no later one cuts that axis further.
    for dimension in reversed(range(1, mesh.ndim)):
        earlier = zip(source[:dimension], target[:dimension], strict=True)
        if isinstance(source[dimension], Shard) and any(
            old != new and source[dimension] in (old, new) for old, new in earlier
        ):
            change(dimension, REPLICATE)
    for dimension, placement in enumerate(target):
        change(dimension, placement)
    return piece


def copied(piece: Tensor) -> Tensor:
    with check_nan_inf(False):  # Moving a mask's infinities is no fault.
        return ops.cast(piece, piece.dtype)


def _step(
    piece: Tensor,
    shape: tuple[int, ...],
    mesh: Mesh,
    dimension: int,
    before: Placements,
    after: Placements,
) -> Tensor:
    here, parts = mesh.coordinate, mesh.shape[dimension]
    assert here is not None
    if parts == 1:
        return piece
    old, new = before[dimension], after[dimension]
    if old == PARTIAL and new == REPLICATE:
        return _collectives.all_reduce(mesh._communicator(dimension), piece)

    def boxes(placements: Placements) -> list[Box]:
        line = ((*here[:dimension], index, *here[dimension + 1 :]) for index in range(parts))
        return [box_of(shape, placements, mesh.shape, each) for each in line]

    haves, wants = boxes(before), boxes(after)
    have, want = haves[here[dimension]], wants[here[dimension]]
    if new == PARTIAL:
        if old == REPLICATE and here[dimension] == 0:
            return piece
        addend = ops.full(sizes(want), 0, piece.dtype)
        if old != REPLICATE and piece.size:
            addend[within(have, want)] = piece
        return addend
    if old == REPLICATE:
        return piece[within(want, have)]
    communicator = mesh._communicator(dimension)
    if old == PARTIAL:
        return _collectives.reduce_scatter(communicator, piece, have, wants)
    if new == REPLICATE:
        return _collectives.all_gather(communicator, piece, haves, want)
    return _collectives.all_to_all(communicator, piece, haves, wants)

"""Ranks arranged in a grid."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from opwright.dist._job import MPI, WORLD, meet, partners_among, rank, world_size


class Mesh:
    """Ranks in a grid of one or more dimensions, such as `Mesh([[0, 1], [2, 3]])`."""

    def __init__(self, ranks: Any) -> None:
        try:
            grid = np.array(ranks)
        except ValueError:
            raise ValueError(f"Mesh: ranks must be rectangular, but is {ranks!r}") from None
        if grid.ndim == 0 or grid.size == 0:
            raise ValueError(f"Mesh: ranks must be a list with at least one rank, but is {ranks!r}")
        if grid.dtype.kind not in "iu":
            raise TypeError(f"Mesh: ranks must be ints, but is {ranks!r}")
        members = tuple(grid.ravel().tolist())
        for member in members:
            if not 0 <= member < world_size():
                raise ValueError(f"Mesh: there is no rank {member} in a job of {world_size()}")
        if len(set(members)) != len(members):
            raise ValueError(f"Mesh: a rank is repeated in {grid.tolist()}")
        self._grid = grid
        self._members = members
        self._key = grid.shape, members
        found = np.argwhere(grid == rank()).tolist()
        self._coordinate: tuple[int, ...] | None = tuple(found[0]) if found else None

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension of the grid."""
        return self._key[0]

    @property
    def ndim(self) -> int:
        """The number of dimensions of the grid."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of ranks in the grid."""
        return len(self._members)

    @property
    def ranks(self) -> list[Any]:
        """The grid, as nested lists."""
        return list(self._grid.tolist())

    @property
    def coordinate(self) -> tuple[int, ...] | None:
        """Where this rank is in the grid, or None if it is outside."""
        return self._coordinate

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"Mesh({self.ranks})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.ranks,)

    def _communicator(self, dimension: int | None = None) -> Any:
        """Of the ranks that differ from this one only in that dimension, or else of all."""
        if dimension is None:
            return communicator_of(self._members)
        return communicator_of(self._lines[dimension])

    def _peers(self, apart: Collection[int]) -> tuple[int, ...]:
        """The ranks that have this one's coordinates in those dimensions."""
        here = enumerate(self._coordinate or ())
        index: Any = tuple(at if dimension in apart else slice(None) for dimension, at in here)
        return tuple(np.ravel(self._grid[index]).tolist())

    @functools.cached_property
    def _partners(self) -> list[tuple[int, int]]:
        return partners_among(self._members)

    @functools.cached_property
    def _lines(self) -> list[tuple[int, ...]]:
        return [self._peers(set(range(self.ndim)) - {each}) for each in range(self.ndim)]


class _Communicator(MPI.Intracomm):  # type: ignore[misc]
    # Their ranks in the job.
    members: tuple[int, ...]


@functools.cache
def communicator_of(members: tuple[int, ...]) -> Any:
    """Only its members take part in making it."""
    meet(members, "a collective", everyone=True)
    communicator = _Communicator(WORLD.Create_group(WORLD.group.Incl(members)))
    communicator.members = members
    return communicator

"""Frameworks track flat lists of tensors, while ops also have lists and absent tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

# For each argument or result: None, its position in the flat list, or a tuple of those.
Structure: TypeAlias = tuple[Any, ...]


def flatten(values: Iterable[Any], flat: list[Any]) -> Structure:
    """Appends the values that are present to `flat`, and says where each went."""
    places: list[Any] = []
    for value in values:
        if value is None:
            places.append(None)
        elif isinstance(value, (list, tuple)):
            places.append(flatten(value, flat))
        else:
            places.append(len(flat))
            flat.append(value)
    return tuple(places)


def unflatten(structure: Structure, flat: Sequence[Any]) -> list[Any]:
    return [
        flat[place] if type(place) is int else None if place is None else unflatten(place, flat)
        for place in structure
    ]


def frozen(value: Any) -> Any:
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

"""Tensors inside tuples, lists and dicts, as a traced function takes and returns them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from opwright._core import Tensor


class _Hole:
    def __repr__(self) -> str:
        return "Tensor"


HOLE = _Hole()


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: map_leaves(change, each) for key, each in nest.items()}
    if not isinstance(nest, list | tuple):
        return change(nest)
    items = [map_leaves(change, each) for each in nest]
    if hasattr(nest, "_make"):
        return nest._make(items)
    return items if isinstance(nest, list) else tuple(items)


def split(nest: Any) -> tuple[Any, list[Tensor]]:
    """The nest with a hole for each tensor, and the tensors."""
    tensors: list[Tensor] = []

    def take(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        tensors.append(leaf)
        return HOLE

    return map_leaves(take, nest), tensors


def fill(template: Any, tensors: Iterator[Any]) -> Any:
    return map_leaves(lambda leaf: next(tensors) if leaf is HOLE else leaf, template)


def gather(template: Any, nest: Any, found: list[Any]) -> None:
    """Appends what `nest` has where the template has holes."""
    if template is HOLE:
        found.append(nest)
    elif isinstance(template, dict) and isinstance(nest, dict) and nest.keys() == template.keys():
        for key, each in template.items():
            gather(each, nest[key], found)
    elif isinstance(template, list | tuple) and isinstance(nest, list | tuple):
        if len(template) != len(nest):
            raise TypeError(f"the program takes {template!r}, but got {len(nest)} items for it")
        for each, item in zip(template, nest, strict=True):
            gather(each, item, found)
    elif template is not None or nest is not None:
        raise TypeError(f"the program takes {template!r}, but got {split(nest)[0]!r} for it")

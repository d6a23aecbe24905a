"""What a call from Python may pass besides an entry's declared types and names.

It follows from the dialect's conventions for naming attributes, so Paddle's entries need no key.
"""

from __future__ import annotations

from typing import NamedTuple

from opwright_gen.analyse.function import Function, Variant
from opwright_gen.model import Kind

_KEEP_AXES = ("keepdim", "keepdims", "keep_dim")
_ALIASES = _KEEP_AXES[:2]
_AXES = ("axis", "axes", "dim", "dims")
_FLATTEN = ("flatten", "asvector")
_MOST_NUMBERS = 64


class Leniency(NamedTuple):
    numbers: tuple[str, ...]
    """The inputs that a number may stand for."""
    axes: str | None
    """The attribute for which None means all axes. It becomes an empty list, or else 0."""
    switch_for_all: str | None
    """For a single axis, the attribute that None then turns on."""
    aliased: str | None
    aliases: tuple[str, ...]


def leniency_of(function: Function, variant: Variant) -> Leniency:
    kinds = {str(arg.name): arg.kind for arg in function.entry.args}
    keeping = [name for name in _KEEP_AXES if name in kinds]
    aliased = keeping[0] if len(keeping) == 1 and kinds[keeping[0]] is Kind.BOOL else None
    aliases = tuple(name for name in _ALIASES if aliased and name != aliased)
    axes, switch = _all_axes(function, kinds, reduces=aliased is not None)
    return Leniency(_numbers(function, variant), axes, switch, aliased, aliases)


def _numbers(function: Function, variant: Variant) -> tuple[str, ...]:
    entry = function.entry
    if not function.is_elementwise or function.is_gradient or function.is_over_lists:
        return ()
    # Some other input must be a tensor, which says where the call runs.
    inputs = entry.inputs[:_MOST_NUMBERS] if len(entry.inputs) > 1 else ()
    written = [name for name, _ in entry.inplace if variant.in_place]
    fixed = {*written, *entry.mutates, *function.shape_only}
    return tuple(str(arg.name) for arg in inputs if arg.name not in fixed)


def _all_axes(
    function: Function, kinds: dict[str, Kind], reduces: bool
) -> tuple[str | None, str | None]:
    """To other ops an empty list means no axis, or is a shape."""
    lists = [name for name in _AXES if kinds.get(name) is Kind.INTS]
    if reduces and len(lists) == 1:
        return lists[0], None
    if "axis" in lists and (default := function.defaults.get("axis")) and not default.value:
        return "axis", None
    is_single = kinds.get("axis") in (Kind.INT, Kind.INT64, Kind.SCALAR)
    switches = [name for name in _FLATTEN if kinds.get(name) is Kind.BOOL]
    return ("axis", switches[0]) if is_single and switches else (None, None)

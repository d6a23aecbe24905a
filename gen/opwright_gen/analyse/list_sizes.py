"""The length of a gradient's list, where its size names what only the forward has."""

from __future__ import annotations

from dataclasses import replace

from opwright_gen.analyse.function import Match, Origin
from opwright_gen.diagnostics import LocatedError, suggest
from opwright_gen.model import Entry, Expression, Output


def with_own_sizes(entry: Entry, forward: Entry, match: Match) -> Entry:
    """Such a list is sized by an argument that is as long. Failing that, it has no size."""
    outputs = []
    for output, target in zip(entry.outputs, match.targets, strict=True):
        if foreign := output.size and entry.foreign_names(output.size):
            for name in foreign:
                if name not in match.offered:
                    hint = suggest(name, [*entry.by_name, *match.offered])
                    message = f"'{name}' is not an argument of '{entry.name}'{hint}"
                    raise LocatedError(name.at, message)
            output = output._replace(size=_as_long_as(target, output, entry, forward, match))
        outputs.append(output)
    return replace(entry, outputs=tuple(outputs)) if tuple(outputs) != entry.outputs else entry


def _as_long_as(
    target: int, output: Output, entry: Entry, forward: Entry, match: Match
) -> Expression | None:
    at = output.name.at
    for arg in entry.inputs:
        origin, position = match.roles[arg.name]
        if origin is not Origin.INPUT and arg.is_list and arg.name not in entry.optional:
            size = forward.outputs[position].size
            if size == Expression.length_of(forward.inputs[target].name, at):
                return Expression.length_of(arg.name, at)
    return None

"""Chooses among entries of one name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from opwright_gen.analyse.function import Function
from opwright_gen.diagnostics import Report
from opwright_gen.load import files


def _rank(function: Function) -> tuple[bool, int]:
    return not function.is_eager, files.precedence(function.entry.name.at.source.path)


def choose(functions: Iterable[Function], report: Report) -> dict[str, Function]:
    """One function for each name. Only the roles of Paddle's files decide if two differ."""
    groups: dict[str, list[Function]] = defaultdict(list)
    for function in sorted(functions, key=_rank):
        groups[function.name].append(function)
    return {name: group[0] for name, group in groups.items() if _first_wins(group, report)}


def _first_wins(group: list[Function], report: Report) -> bool:
    first, wins = group[0].entry, True
    for function in group[1:]:
        entry, at = function.entry, function.entry.name.at
        message = f"'{entry.name}' is also declared at {first.name.at}"
        # Equality would confuse 1 with 1.0, and 0.0 with -0.0.
        if repr(first) == repr(entry):
            report.warn(at, f"{message}; they are the same")
        elif _rank(function) != _rank(group[0]):
            report.warn(at, f"{message}; that one differs, and is used")
        elif all(files.is_lenient(each.name.at.source.path) for each in (first, entry)):
            report.warn(at, f"{message}; they differ, so both are left out")
            wins = False
        else:
            report.error(at, f"{message}, and they differ; remove or rename one")
    return wins

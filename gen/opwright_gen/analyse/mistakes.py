"""Slips in a backward entry that would build, and then give a wrong gradient."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from opwright_gen.analyse.function import Function, Match, Origin, Role
from opwright_gen.diagnostics import LocatedError, is_misspelling
from opwright_gen.model import Entry, Kind, Output, Parameter

_INTEGERS = {Kind.INT, Kind.INT64}
_SCALAR_HOLDS = {Kind.FLOAT, Kind.SCALAR, *_INTEGERS}


def check_mistakes(entry: Entry, lower: Function, match: Match) -> None:
    assert entry.forward
    if lower.is_gradient and entry.forward.args is not None:
        _check_order(entry.forward.args, lower.entry.args, lower.entry)
        _check_order(entry.forward.outputs, lower.entry.outputs, lower.entry)
    for arg in entry.attributes:
        if arg.name not in match.roles:
            _check_own_attribute(arg, lower, match)
    _check_rule_order(entry)


def _check_order(
    written: Sequence[Parameter | Output], actual: Sequence[Parameter | Output], lower: Entry
) -> None:
    """A higher order renames by moving words about, as in grad_x for x_grad."""
    words = [sorted(each.name.split("_")) for each in actual]
    for each, own, own_words in zip(written, actual, words, strict=True):
        written_words = sorted(each.name.split("_"))
        if written_words != own_words and written_words in words:
            raise LocatedError(
                each.name.at,
                f"'forward' has '{each.name}' where '{lower.name}' has '{own.name}'; they are "
                f"matched by position, so keep its order ({', '.join(a.name for a in actual)})",
            )


def _check_own_attribute(arg: Parameter, lower: Function, match: Match) -> None:
    """An attribute that the forward does not offer always has its default."""
    start = f"'{arg.name}' would always have its default"
    if arg.name in match.offered:
        message = f"{start}, as it is a tensor in '{lower.name}'; take it as one, or rename it"
        raise LocatedError(arg.name.at, message)
    for name, role in match.offered.items():
        if role.origin is not Origin.ATTRIBUTE or role in match.names:
            continue
        source = lower.entry.attributes[role.position]
        if _is_named_like(arg, name, source.name) or _stands_in_for(arg, source, lower):
            raise LocatedError(
                arg.name.at,
                f"{start}, as '{lower.name}' has no such attribute; "
                f"call it '{name}', or add '{name}' to 'args' beside it",
            )
    for source, loser in _dropped_attributes(lower):
        if _is_named_like(arg, source.name):
            raise LocatedError(
                arg.name.at,
                f"{start}, as '{loser.name}' does not pass '{source.name}' on; "
                f"add '{source.name}' to its 'args'",
            )


def _is_named_like(arg: Parameter, *names: str) -> bool:
    return any(is_misspelling(arg.name, name) for name in names)


def _stands_in_for(arg: Parameter, source: Parameter, lower: Function) -> bool:
    """Whether it has the type of an attribute that is not taken, and nothing sets them apart."""
    kinds = {arg.kind, source.kind}
    if lower.formula and kinds <= _SCALAR_HOLDS:
        return lower.formula.uses(source.name)
    if len(kinds) > 1 and not (kinds == _INTEGERS or Kind.SCALAR in kinds <= _SCALAR_HOLDS):
        return False
    if lower.formula and not lower.formula.uses(source.name):
        return False
    default = lower.defaults.get(source.name)
    return default is None or arg.default is None or default.value == arg.default.value


def _dropped_attributes(gradient: Function) -> Iterator[tuple[Parameter, Function]]:
    """The op's attributes that do not reach this gradient, each with the order that drops it."""
    if gradient.forward and gradient.match:
        yield from _dropped_attributes(gradient.forward)
        lower = gradient.forward
        for position, source in enumerate(lower.entry.attributes):
            is_the_ops = lower.match is None or source.name in lower.match.roles
            if is_the_ops and Role(Origin.ATTRIBUTE, position) not in gradient.match.names:
                yield source, gradient


def _check_rule_order(entry: Entry) -> None:
    """C++ that follows the list fails to link, unless the names that trade places have one type."""
    types: dict[str, object] = {arg.name: arg.kind for arg in entry.args}
    types |= {output.name: output.is_list for output in entry.outputs}
    order = {name: position for position, name in enumerate(types)}
    listed = (
        [name for arg in entry.composite.args for name in arg.names()] if entry.composite else []
    )
    for first, second in itertools.combinations((each for each in listed if each in types), 2):
        if order[first] > order[second] and types[first] is types[second]:
            raise LocatedError(
                first.at,
                f"'composite' has '{first}' before '{second}', but a rule is given "
                f"({', '.join(types)}); use that order, here and in the C++",
            )

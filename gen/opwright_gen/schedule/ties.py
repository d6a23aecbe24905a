"""Finds the terms that meet themselves again, as `y` does in `y == amax(y if m else -inf, d)`.

Two loops may round the same expression differently, so both sides must get it from one place.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Set

from opwright_gen.formula.graph import Term, walk

# Each gives one of its operands' numbers, or the opposite.
_PASSING = (
    "amax",
    "amin",
    "maximum",
    "minimum",
    "select",
    "detach",
    "neg",
    "abs",
    "read",
    "recall",
    "scatter",
)


def tied_terms(roots: Iterable[Term], meetings: Collection[str]) -> set[Term]:
    """The topmost terms that can be both operands of one of these operations."""
    tied: set[Term] = set()
    for term in walk(roots, lambda each: each.uniform):
        if term.op in meetings and not term.uniform:
            theirs = _passed_on(term.args[1], set())
            tied |= _passed_on(term.args[0], theirs) & theirs
    return {term for term in tied if not term.uniform}


def _passed_on(root: Term, ends: Set[Term]) -> set[Term]:
    found, waiting = set(), [root]
    while waiting:
        if (term := waiting.pop()) not in found:
            found.add(term)
            if term.op in _PASSING and term.fold != "sum" and term not in ends:
                waiting += term.args[1:] if term.op == "select" else term.args
    return found

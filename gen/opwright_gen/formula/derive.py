"""Reverse-mode differentiation of a formula.

The derivative of a conditional's branch is selected, never multiplied by zero, so a branch that is
not taken cannot leak a NaN. A term that only some branches use is differentiated inside them.
Likewise, a gradient that a test has made zero stays zero, whatever it is multiplied by later.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

from opwright_gen.formula.functions import STEPS, derivatives
from opwright_gen.formula.graph import Graph, Term, walk
from opwright_gen.formula.zeros import is_steep, split_zeros


@dataclass(frozen=True, repr=False, eq=False)
class OpCall:
    """The value of a "call" term: another op, which has its own idea of its gradient."""

    name: str
    result: Term
    # Takes the call and its gradient, and gives one term or None for each argument.
    derivatives: Callable[[Term, Term], list[Term | None]]

    def __repr__(self) -> str:
        # Graphs tell values apart by this, and one call has two results if it tests `floating`.
        return f"{self.name} {self.result.index}"


def is_flat(term: Term) -> bool:
    """Whether no gradient passes through the term."""
    return term.uniform or term.is_truth or term.is_exact or term.op in STEPS


def branches_of(term: Term) -> tuple[Term, ...]:
    return term.args[1:] if term.op == "select" else ()


def sides_of(term: Term) -> tuple[Term, ...]:
    """Its branches, or the sides of a minimum or maximum if one of them may have a NaN to leak."""
    is_contest = term.op in ("minimum", "maximum") and any(map(is_steep, term.args))
    return term.args if is_contest else branches_of(term)


def always_used(
    root: Term,
    outer: Set[Term],
    graph: Graph,
    choices: Callable[[Term], tuple[Term, ...]] = branches_of,
) -> set[Term]:
    """The terms that the gradient of `root` reaches whichever choices are made."""
    used: dict[Term, set[Term]] = {}

    def ends(term: Term) -> bool:
        return is_flat(term) or term in outer

    for term in walk([root], ends):
        graph.count_step()
        if ends(term):
            used[term] = set()
        elif pair := choices(term):
            used[term] = {term} | (used[pair[0]] & used[pair[1]])
        else:
            used[term] = {term}.union(*(used[arg] for arg in term.args))
    return used[root]


def backpropagate(
    graph: Graph, root: Term, seed: Term, outer: Set[Term] = frozenset()
) -> dict[Term, Term]:
    """The gradients that `seed`, at `root`, gives the inputs and the terms in `outer`."""
    gradients = {} if is_flat(root) else {root: seed}
    own = always_used(root, outer, graph)

    for term in sorted(own, key=lambda each: -each.index):
        if term.op == "input" or term not in gradients:
            continue
        is_zero, gradient = split_zeros(graph, gradients.pop(term))
        parts: Iterable[tuple[Term, Term | None]]
        if term.op == "select":
            test, *branches = term.args
            a, b = (backpropagate(graph, each, gradient, outer | own) for each in branches)
            targets = sorted(a.keys() | b.keys(), key=lambda each: each.index)
            parts = [(each, graph.select(test, a.get(each, 0), b.get(each, 0))) for each in targets]
        elif isinstance(term.value, OpCall):
            parts = zip(term.args, term.value.derivatives(term, gradient), strict=True)
        else:
            parts = zip(term.args, derivatives(graph, term, gradient), strict=True)
        for target, part in parts:
            if part is not None and not is_flat(target):
                part, before = graph.select(is_zero, 0, part), gradients.get(target)
                gradients[target] = graph.apply("+", before, part) if before else part
    return gradients

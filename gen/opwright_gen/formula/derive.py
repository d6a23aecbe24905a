"""Reverse-mode differentiation of a formula.

The derivative of a conditional's branch is selected, never multiplied by zero, so a branch that is
not taken cannot leak a NaN. A term that only some branches use is differentiated inside them.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass

from opwright_gen.formula.functions import STEPS, derivatives
from opwright_gen.formula.graph import Graph, Term, walk


@dataclass(frozen=True, repr=False, eq=False)
class OpCall:
    """The value of a "call" term: another op, which has its own idea of its gradient."""

    name: str
    result: Term
    # Takes the call and its gradient, and gives one term or None for each argument.
    derivatives: Callable[[Term, Term], list[Term | None]]

    def __repr__(self) -> str:
        return self.name


def is_flat(term: Term) -> bool:
    """Whether no gradient passes through the term."""
    return term.uniform or term.is_truth or term.op in STEPS


def always_used(root: Term, outer: Set[Term], graph: Graph) -> set[Term]:
    """The terms that the gradient of `root` reaches whichever branches are taken."""
    used: dict[Term, set[Term]] = {}

    def ends(term: Term) -> bool:
        return is_flat(term) or term in outer

    for term in walk([root], ends):
        graph.count_step()
        if ends(term):
            used[term] = set()
        elif term.op == "select":
            used[term] = {term} | (used[term.args[1]] & used[term.args[2]])
        else:
            used[term] = {term}.union(*(used[arg] for arg in term.args))
    return used[root]


def backpropagate(
    graph: Graph, root: Term, seed: Term, outer: Set[Term] = frozenset()
) -> dict[Term, Term]:
    """The gradients that `seed`, at `root`, gives the inputs and the terms in `outer`."""
    gradients = {} if is_flat(root) else {root: seed}
    own = always_used(root, outer, graph)

    def add(target: Term, gradient: Term | None) -> None:
        if gradient is not None and not is_flat(target):
            before = gradients.get(target)
            gradients[target] = graph.apply("+", before, gradient) if before else gradient

    for term in sorted(own, key=lambda each: -each.index):
        if term.op == "input" or term not in gradients:
            continue
        gradient = gradients.pop(term)
        if term.op == "select":
            test, *branches = term.args
            a, b = (backpropagate(graph, each, gradient, outer | own) for each in branches)
            for target in sorted(a.keys() | b.keys(), key=lambda each: each.index):
                add(target, graph.select(test, a.get(target, 0), b.get(target, 0)))
        elif isinstance(term.value, OpCall):
            for arg, part in zip(term.args, term.value.derivatives(term, gradient), strict=True):
                add(arg, part)
        else:
            for arg, part in zip(term.args, derivatives(graph, term, gradient), strict=True):
                add(arg, part)
    return gradients

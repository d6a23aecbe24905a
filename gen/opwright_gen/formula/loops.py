"""Recurrences, as terms with no cycle in them.

A "loop" has a body for each of its states. A body reads "state" leaves, at earlier positions only,
and whatever is made from those is *open*. A "scan" is one of a loop's states, at every position.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from opwright_gen.formula.graph import Graph, Loop, Term

_EXTREMES = ("amax", "amin", "logsumexp")


def scans_of(graph: Graph, loop: Term) -> list[Term]:
    return [graph.intern("scan", (loop,), number, False) for number in range(len(loop.args))]


def make_loop(graph: Graph, loop: Loop, bodies: Iterable[Term]) -> Term:
    return graph.intern("loop", tuple(map(graph.number, bodies)), loop, False)


def reads_state(term: Term) -> bool:
    return term.op == "read" and term.args[0].op == "state"


def state_results(graph: Graph, loops: Iterable[Term]) -> dict[Term, Term]:
    """The scan that each state leaf stands for."""
    return {
        graph.leaf("state", state): scan
        for loop in loops
        for state, scan in zip(loop.loop.states, scans_of(graph, loop), strict=True)
    }


def substituted(graph: Graph, terms: Iterable[Term], known: Mapping[Term, Term]) -> list[Term]:
    return graph.rewrite(terms, lambda t, _: known.get(t), lambda t: not t.is_open or t in known)


def after_loop(graph: Graph, loop: Term, terms: Sequence[Term]) -> list[Term]:
    """Its open terms as they are once it has ended, when a body need not be computed again."""
    pairs = zip(loop.args, scans_of(graph, loop), strict=True)
    known = {
        body: scan
        for body, scan in pairs
        # An extreme's gradient compares it with its operand, which a saved state may not equal.
        if body.is_open and body.axes == scan.axes and (body.fold or body.op) not in _EXTREMES
    }
    return substituted(graph, terms, known | state_results(graph, [loop]))

"""Spells the functions over axes with sums and extremes alone, once they are differentiated.

"decay" is exp, where its argument is known not to be positive.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from opwright_gen.formula.graph import Graph, Term
from opwright_gen.formula.segments import Segments, spelt_out_softmax

# Up to here, the rounding of a float32 logsumexp changes a probability by 2e-6 at most.
_PRECISE_LOGARITHM = 64.0
_SAFE_SUM = 1e24


class Recall(NamedTuple):
    """The value of a "recall" term, whose argument computes again what an input has saved."""

    input: str
    # The saved value is used only if no element is larger.
    limit: float
    # The term is a correction that the saved value includes, and so is zero.
    is_zero: bool = False


def is_read_back(term: Term) -> bool:
    reductions = (
        "sum",
        "mean",
        "amax",
        "amin",
        "logsumexp",
        "softmax",
        "softmax_by",
        "scan",
        "scatter",
    )
    return term.op in reductions and not term.is_exact


def with_exact_counts(graph: Graph, root: Term) -> Term:
    """Its sums of tests are made of positions, as float32 counts no further than 2 ** 24."""
    f = graph.apply

    def visit(term: Term, args: tuple[Term, ...]) -> Term | None:
        is_count = term.op == "scatter" and args[0].uniform
        if term.fold != "sum" or not (is_count or args[0].op in ("number", "select")):
            return None
        test, *branches = (graph.constant(True), args[0], args[0]) if is_count else args[0].args
        if not all(each.uniform for each in branches):
            return None
        a, b = branches or (graph.constant(1), graph.constant(0))
        zero = f("*", 0, args[1] if term.targets else graph.leaf("position", term.over[0]))
        return graph.rebuild(term, (graph.select(test, f("+", a, zero), b), *args[1:]))

    return graph.rewrite([root], visit)[0]


class AxesLowering:
    def __init__(self, graph: Graph, saved: Mapping[Term, str]) -> None:
        """`saved` has the forward's outputs that a gradient may read back, with their names."""
        self.graph = graph
        self.saved = saved
        self.read_back: set[str] = set()
        # Each logsumexp as a large and a small part, whose digits their sum would lose.
        self.parts: dict[Term, tuple[Term, Term]] = {}

    def __call__(self, term: Term, args: tuple[Term, ...]) -> Term | None:
        f, graph = self.graph.apply, self.graph
        if name := self.saved.get(term):
            self.read_back.add(name)
        if term.op == "-" and args[1] in self.parts:
            return f("-", f("-", args[0], self.parts[args[1]][0]), self.parts[args[1]][1])
        if term.op == "-" and args[0] in self.parts:
            return f("+", f("-", self.parts[args[0]][0], args[1]), self.parts[args[0]][1])
        if term.op == "softmax":
            return graph.leaf("input", name) if name else self._softmax(args[0], term.over)
        if isinstance(term.value, Segments):
            x, index = args
            return (
                graph.leaf("input", name)
                if name
                else spelt_out_softmax(graph, x, term.value, index)
            )
        if term.op == "logsumexp":
            return self._logsumexp(args[0], term.over, name)
        if name and (term.op == "scan" or (term.op == "scatter" and term.fold == "sum")):
            limit = math.inf if term.op == "scan" else _SAFE_SUM
            return self._recall(graph.rebuild(term, args), Recall(name, limit))
        if term.op not in ("sum", "mean"):
            # An extreme is found again, as a saved one may be rounded and miss its ties.
            return None
        total = graph.reduce("sum", args[0], term.over)
        total = total if term.op == "sum" else f("/", total, graph.size(term.over))
        return self._recall(total, Recall(name, _SAFE_SUM)) if name else total

    def _recall(self, term: Term, recall: Recall) -> Term:
        return self.graph.intern("recall", (term,), recall, False)

    def _top(self, x: Term, over: tuple[str, ...]) -> Term:
        return self.graph.apply("detach", self.graph.reduce("amax", x, over))

    def _softmax(self, x: Term, over: tuple[str, ...]) -> Term:
        f = self.graph.apply
        weights = f("decay", f("-", x, self._top(x, over)))
        return f("*", weights, f("/", 1, self.graph.reduce("sum", weights, over)))

    def _logsumexp(self, x: Term, over: tuple[str, ...], saved: str | None) -> Term:
        f, top = self.graph.apply, self._top(x, over)
        # With no finite element, the sum is 0. With an infinite one it is NaN, and is not used.
        large = self.graph.select(f("==", top, -math.inf), 0, top)
        total = self.graph.reduce("sum", f("decay", f("-", x, large)), over)
        small = self.graph.select(f("==", top, math.inf), 0, f("log", total))
        if saved:
            large = self._recall(large, Recall(saved, _PRECISE_LOGARITHM))
            small = self._recall(small, Recall(saved, _PRECISE_LOGARITHM, is_zero=True))
        whole = f("+", large, small)
        self.parts[whole] = large, small
        return whole

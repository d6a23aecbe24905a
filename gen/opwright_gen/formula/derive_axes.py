"""Reverse-mode differentiation over named axes. The gradient is again in the language.

A term's gradient may lack some of the term's axes, along which it is then the same. A test may vary
along an axis that is summed later, so a conditional makes its branches' gradients zero at once, and
those zeros are kept whatever they are multiplied by.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from opwright_gen.formula.derive import OpCall, is_flat
from opwright_gen.formula.derive_reads import adjoint_of_read
from opwright_gen.formula.functions import derivatives
from opwright_gen.formula.graph import REDUCTIONS, Graph, Loop, State, Term, walk
from opwright_gen.formula.loops import after_loop, make_loop, reads_state, scans_of
from opwright_gen.formula.segments import Segments
from opwright_gen.formula.zeros import split_zeros

# These only move a gradient about, and so keep its zeros.
_LINEAR = ("+", "-", "neg", "select", "sum", "mean", "read")
# These may leave an operand unused.
_CHOICES = ("select", "number", "minimum", "maximum", "call")
_DEPTH = 4


class Derivative(NamedTuple):
    # By the input's name.
    gradients: dict[object, Term]
    # By name, for each state that may have steps that no output uses: a test for the others.
    needed: dict[str, Term]


def backpropagate_over_axes(graph: Graph, seeds: Iterable[tuple[Term, Term]]) -> Derivative:
    """From a gradient for each of some terms."""
    with_axes, needed = ((root, seed, seed.axes) for root, seed in seeds), dict[str, Term]()
    found = _backpropagate(graph, with_axes, lambda term: term.op == "input", needed)
    return Derivative({leaf.value: part for leaf, part in found.items()}, needed)


def _backpropagate(
    graph: Graph,
    seeds: Iterable[tuple[Term, Term, frozenset[str]]],
    is_end: Callable[[Term], bool],
    needed: dict[str, Term],
) -> dict[Term, Term]:
    gradients: dict[Term, Term] = {}

    def add(target: Term, part: Term | None, axes: frozenset[str]) -> None:
        if part is not None and not is_flat(target):
            part, before = _summed(graph, part, axes - target.axes), gradients.get(target)
            gradients[target] = graph.apply("+", before, part) if before else part

    for seed in seeds:
        add(*seed)
    terms = walk(gradients, lambda each: is_flat(each) or is_end(each))
    for term in sorted(terms, key=lambda each: -each.index):
        if term.op == "loop":
            given = [gradients.pop(each, None) for each in scans_of(graph, term)]
            for target, total in _through_loop(graph, term, given, needed):
                add(target, total, target.axes)
        elif term in gradients and term.op != "scan" and not is_end(term):
            parts = _parts(graph, term, gradients.pop(term))
            for target, part in zip(term.args, parts, strict=False):
                add(target, part, _operand_space(term))
    return gradients


def _summed(graph: Graph, part: Term, over: frozenset[str], depth: int = _DEPTH) -> Term:
    """A statistic of the row is taken out of the sum, which then need not wait for it."""
    f, (a, *rest) = graph.apply, part.args or [part]
    if depth and over & part.axes and not part.is_exact:
        if part.op == "neg":
            return f("neg", _summed(graph, a, over, depth - 1))
        if part.op in ("+", "-") and all(_statistic_of(each, over) for each in part.args):
            return f(part.op, *(_summed(graph, each, over, depth - 1) for each in part.args))
        if statistic := _statistic_of(part, over):
            other = rest[0] if statistic is a else a
            # The sum of nothing is zero, although the statistic of nothing may be NaN.
            statistic = graph.select(f("==", graph.size(over), 0), 0, statistic)
            return f("*", statistic, graph.reduce("sum", other, over))
    return graph.reduce("sum", part, over)


def _statistic_of(term: Term, over: frozenset[str]) -> Term | None:
    """Its factor, if it is a product with something that has been reduced over these very axes."""
    for factor in term.args if term.op == "*" else ():
        below = () if factor.axes & over else walk([factor], lambda each: each.op in REDUCTIONS)
        if any(each.op in REDUCTIONS and over == set(each.over) for each in below):
            return factor
    return None


def _parts(graph: Graph, term: Term, g: Term) -> Iterable[Term | None]:
    f, select, x = graph.apply, graph.select, term.args[0]
    if term.op == "scatter":
        return [_of_scattered(graph, term, g)]
    if term.op in _LINEAR:
        if term.op == "select":
            return [None, select(x, g, 0), select(x, 0, g)]
        if term.op == "read":
            return [adjoint_of_read(graph, term, g)]
        if term.op in ("sum", "mean"):
            return [g if term.op == "sum" else f("/", g, graph.size(term.over))]
        return derivatives(graph, term, g)
    is_zero, value = split_zeros(graph, g)
    parts: Iterable[Term | None]
    if term.op == "softmax":
        # Each element's gradient reaches its whole row.
        value = g if is_zero.axes.intersection(term.over) else value
        is_zero = graph.reduce("all", is_zero, is_zero.axes.intersection(term.over))
        parts = [f("*", term, f("-", value, graph.reduce("sum", f("*", value, term), term.over)))]
    elif isinstance(segments := term.value, Segments):

        def total(addend: Term) -> Term:
            return segments.gather(graph, segments.scatter(graph, "sum", addend, index), index)

        index = term.args[1]
        parts = [f("*", term, f("-", g, total(f("*", g, term))))]
        if not is_zero.is_constant(False):
            is_zero = f("==", total(f("not", is_zero)), 0)
    elif term.op == "logsumexp":
        parts = [f("*", value, f("decay", f("-", x, term)))]
    elif term.op in ("amax", "amin"):
        ties = f("==", x, term)
        share = f("/", value, graph.reduce("sum", ties, term.over))
        parts = [select(ties, share, select(f("isnan", term), term, 0))]
    elif (term.op == "*" and x is term.args[1]) or (term.op == "power" and term.value == 2):
        # The factor goes with the gradient, which often has fewer axes.
        parts = [f("*", f("*", 2, value), x)]
    elif isinstance(term.value, OpCall):
        parts = term.value.derivatives(term, value)
    else:
        parts = derivatives(graph, term, value)
    return [part and select(is_zero, 0, part) for part in parts]


def _of_scattered(graph: Graph, scatter: Term, g: Term) -> Term:
    f, select, x = graph.apply, graph.select, scatter.args[0]
    if scatter.fold == "sum":
        return graph.read(g, scatter.targets)
    top = graph.read(scatter, scatter.targets)
    ties = f("==", x, top)
    indices = [(each.axis, index) for each, index in scatter.targets]
    count = graph.scatter("sum", ties, scatter.over, indices)
    share = f("/", graph.read(g, scatter.targets), graph.read(count, scatter.targets))
    is_zero, _ = split_zeros(graph, graph.read(g, scatter.targets))
    return select(is_zero, 0, select(ties, share, select(f("isnan", top), top, 0)))


class _Reversal:
    """A linear loop that runs the other way, with a state for each read of the forward's states."""

    def __init__(self, graph: Graph, loop: Term, mark: str) -> None:
        self.graph, self.loop = graph, loop
        self.inside = walk(loop.args, lambda each: is_flat(each) or self.is_end(each))
        self.states = {
            read: State(f"{mark}{loop.index}.{read.index}", tuple(sorted(read.axes)))
            for read in filter(reads_state, self.inside)
        }

    @staticmethod
    def is_end(term: Term) -> bool:
        return reads_state(term) or not term.is_open

    def totals(self, given: Sequence[Term | None]) -> Iterator[Term | None]:
        """For each of the forward's states, what comes from outside and from later steps."""
        graph = self.graph
        for own, total in zip(self.loop.loop.states, given, strict=True):
            for read, state in self.states.items():
                if read.args[0].value == own:
                    part = adjoint_of_read(graph, read, graph.leaf("state", state))
                    total = graph.apply("+", total, part) if total else part
            yield total

    def one_step(self, totals: Sequence[Term | None]) -> tuple[list[Term], dict[Term, Term]]:
        """The gradient of each read of a state, and of each term from outside."""
        triples = zip(self.loop.args, totals, self.loop.loop.states, strict=True)
        seeds = [(body, total, frozenset(own.axes)) for body, total, own in triples if total]
        found = _backpropagate(self.graph, seeds, self.is_end, {})
        return [found.pop(read, self.graph.constant(0)) for read in self.states], found

    def closed(self, bodies: list[Term], terms: Iterable[Term]) -> list[Term]:
        graph, forward = self.graph, self.loop.loop
        both = after_loop(graph, self.loop, [*bodies, *terms])
        turned = Loop(forward.axis, not forward.is_backwards, tuple(self.states.values()))
        return after_loop(graph, make_loop(graph, turned, both[: len(bodies)]), both[len(bodies) :])


def _through_loop(
    graph: Graph, loop: Term, given: list[Term | None], needed: dict[str, Term]
) -> Iterator[tuple[Term, Term]]:
    """The gradient of each term that a loop takes from outside."""
    reversal = _Reversal(graph, loop, "#")
    totals = list(reversal.totals(given))
    has_zeros = any(not _is_not_zero(graph, g).is_constant(True) for g in given if g)
    if has_zeros or (None in given and any(each.op in _CHOICES for each in reversal.inside)):
        # Steps that no output uses may hold NaNs. A kernel tells them by their gradient's value.
        names = [state.name for state in loop.loop.states]
        totals = [
            total and graph.select(graph.intern("unused", (total,), name, True), 0, total)
            for name, total in zip(names, totals, strict=True)
        ]
        needed.update(zip(names, _where_needed(graph, loop, given), strict=True))
    bodies, found = reversal.one_step(totals)
    return zip(found, reversal.closed(bodies, found.values()), strict=True)


def _is_not_zero(graph: Graph, gradient: Term) -> Term:
    return graph.apply("not", split_zeros(graph, gradient)[0])


def _where_needed(graph: Graph, loop: Term, given: list[Term | None]) -> list[Term]:
    """For each state, where its gradient is not zero by construction."""
    reversal = _Reversal(graph, loop, "?")
    counts = reversal.totals([g and graph.number(_is_not_zero(graph, g)) for g in given])
    tests = [graph.truth(count or graph.constant(0)) for count in counts]
    bodies, _ = reversal.one_step(list(map(graph.number, tests)))
    return reversal.closed([graph.number(_is_not_zero(graph, each)) for each in bodies], tests)


def _operand_space(term: Term) -> frozenset[str]:
    """The axes of what it passes to its operand, which may be level along some of them."""
    if term.op == "read":
        return term.args[0].axes.union(subscript.axis for subscript, _ in term.subscripts)
    if term.op == "scatter":
        return frozenset(term.over).union(*(arg.axes for arg in term.args))
    return term.axes

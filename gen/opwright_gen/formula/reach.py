"""Where each term of a formula with named axes matters: where its branch is taken."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opwright_gen.formula.contraction import contraction_of
from opwright_gen.formula.derive import is_flat, sides_of
from opwright_gen.formula.derive_reads import adjoint_of_read
from opwright_gen.formula.graph import Graph, Term, walk
from opwright_gen.formula.loops import state_results, substituted

# Autograd passes a zero through these as a zero.
_HARMLESS = ("+", "-", "neg", "select", "sum", "read", "recall", "scatter", "loop", "scan")


class IndexCheck(NamedTuple):
    input: str
    # The highest position that is read and is out of range, or minus infinity.
    worst: Term
    # No branch keeps any of its elements from being used.
    is_plain: bool


def index_checks(
    graph: Graph, roots: Sequence[Term], own_axes: Mapping[object, str | None]
) -> tuple[IndexCheck, ...]:
    """An index is used as a subscript, or by matching it with its axis in `own_axes`."""

    def indices_of(term: Term) -> list[tuple[str, Term]]:
        if term.op in ("==", "!="):
            return [
                (str(axis.value), index)
                for axis, index in (term.args, term.args[::-1])
                if axis.op == "position" and index.op == "input"
                if own_axes.get(index.value) == axis.value
            ]
        pairs = term.subscripts if term.op == "read" else term.targets
        return [(subscript.axis, index) for subscript, index in pairs if not index.uniform]

    picks = [term for term in walk(roots) if indices_of(term)]
    reached = _reached(graph, roots, picks, {}, for_gradients=False)
    f, tests = graph.apply, dict[tuple[str, Term], Term]()
    scans = state_results(graph, (term for term in walk(roots) if term.op == "loop"))
    for pick in picks:
        (where,) = substituted(graph, [reached[pick]], scans)
        if pick.op == "scatter":
            where = _anywhere(graph, where, where.axes - {each.axis for each, _ in pick.targets})
        for key in indices_of(pick):
            test = _anywhere(graph, where, key[1].axes)
            tests[key] = _either(graph, tests.get(key), test)
    checks = []
    for (axis, index), test in tests.items():
        is_outside = f("or", f("<", index, 0), f(">=", index, graph.size([axis])))
        bad = graph.select(f("and", test, is_outside), index, -float("inf"))
        worst = graph.reduce("amax", bad, bad.axes)
        checks.append(IndexCheck(str(index.value), worst, test.is_constant(True)))
    return tuple(checks)


def for_autograd(graph: Graph, root: Term, needed: Mapping[str, Term]) -> Term:
    """The same value, with gates that keep the NaNs of branches not taken out of its gradients.

    `needed` has the steps of some states that matter. A gradient that is itself differentiated
    cannot tell them by its value, as a zero may have a derivative.
    """

    def with_its_steps(term: Term, args: tuple[Term, ...]) -> Term | None:
        if term.op != "unused" or term.value is None:
            return None
        is_spare = graph.apply("not", tests[str(term.value)])
        return graph.apply("or", graph.apply("unused", *args), is_spare)

    # A later recurrence comes first, and the test of an earlier one may be made from it.
    tests: dict[str, Term] = {}
    for name, test in needed.items():
        (tests[name],) = graph.rewrite([test], with_its_steps)
    (root,) = graph.rewrite([root], with_its_steps)
    steep = [t for t in walk([root], is_flat) if t.args and not is_flat(t)]
    reached = _reached(graph, [root], steep, tests, for_gradients=True)

    def visit(term: Term, args: tuple[Term, ...]) -> Term | None:
        if term not in reached or is_flat(term):
            return term
        if product := _as_product(graph, term, args):
            return product
        if term.op in _HARMLESS or reached[term].is_constant(True):
            return None
        gated = (a if is_flat(a) else graph.gate(reached[term], a) for a in args)
        return graph.rebuild(term, tuple(gated))

    return graph.rewrite([root], visit, is_flat)[0]


def with_products(graph: Graph, root: Term) -> Term:
    return graph.rewrite([root], lambda term, args: _as_product(graph, term, args))[0]


def _as_product(graph: Graph, term: Term, args: tuple[Term, ...]) -> Term | None:
    if term.op == "sum" and (found := contraction_of(graph, args[0], term.over, gated=False)):
        return graph.intern("product", (found.first, found.second), term.value, False)
    return None


def _reached(
    graph: Graph,
    roots: Sequence[Term],
    wanted: Sequence[Term],
    needed: Mapping[str, Term],
    for_gradients: bool,
) -> dict[Term, Term]:
    """For the wanted terms and those above them, a test that has no axis that the term lacks."""
    terms = sorted(walk(roots), key=lambda each: each.index)
    leads_there = set(wanted)
    for term in terms:
        if leads_there.intersection(term.args):
            leads_there.add(term)
    reached = dict.fromkeys(roots, graph.constant(True))
    scans = state_results(graph, (term for term in terms if term.op == "loop"))
    for term in reversed(terms):
        if term not in reached or (for_gradients and is_flat(term)):
            continue
        for position, arg in enumerate(term.args):
            if arg in leads_there:
                test = _passed_to(graph, term, position, reached[term], for_gradients)
                if term.op == "loop":
                    test = needed.get(term.loop.states[position].name, test)
                if test.is_open and not arg.is_open:
                    (test,) = substituted(graph, [test], scans)
                reached[arg] = _either(graph, reached.get(arg), _anywhere(graph, test, arg.axes))
    return reached


def _passed_to(graph: Graph, term: Term, position: int, test: Term, for_gradients: bool) -> Term:
    f, first = graph.apply, term.args[0]
    if term.op in ("scan", "loop"):
        # Whatever is known of a state's use, an earlier position may be needed for a later one.
        return _anywhere(graph, test, frozenset())
    if term.op == "scatter":
        return test if test.is_constant(True) else graph.read(test, term.targets)
    if term.op == "read":
        return graph.truth(adjoint_of_read(graph, term, graph.number(test)))
    if term.op == "select" and position > 0:
        if first.op == "idle":
            first = graph.intern("idle_at_any_order", (first.args[0], first), None, True)
        return f("and", test, first if position == 1 else f("not", first))
    if term.op in ("and", "or") and position > 0:
        return f("and", test, first if term.op == "and" else f("not", first))
    if for_gradients and term.op != "select" and sides_of(term):
        loses = f(
            "<" if term.op == "maximum" else ">", term.args[position], term.args[1 - position]
        )
        return f("and", test, f("not", loses))
    return test


def _anywhere(graph: Graph, test: Term, axes: frozenset[str]) -> Term:
    return graph.reduce("any", test, test.axes - axes)


def _either(graph: Graph, a: Term | None, b: Term) -> Term:
    if a is None or a is b:
        return b
    return graph.constant(True) if a is graph.apply("not", b) else graph.apply("or", a, b)

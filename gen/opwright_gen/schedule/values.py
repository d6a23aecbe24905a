"""Cuts a formula into the values that a loop computes at every point of some axes.

A term is a value of its own if it must be complete before it is read, or if computing it wherever
it is used would cost more than keeping it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial

from opwright_gen.formula.contraction import Contraction, contraction_of
from opwright_gen.formula.graph import COMPARISONS, PREDICATES, Graph, Loop, Subscript, Term, walk
from opwright_gen.formula.loops import state_results, substituted
from opwright_gen.formula.lower_axes import Recall
from opwright_gen.schedule.ties import tied_terms
from opwright_gen.schedule.unrolling import Root

# These are complete before anything reads them.
_APART = ("sum", "amax", "amin", "scatter", "recall", "scan")
# These take one instruction, and any other several.
_CHEAP = (
    *("+", "-", "*", "neg", "abs", "minimum", "maximum", "select", "and", "or", "not", "number"),
    *("detach", "unused", "sign", "floor", "ceil", "round", "trunc", *COMPARISONS, *PREDICATES),
)
# So many cheap ones cost as much.
_DEAR = 12
# The runtime has one bit for each.
_MOST_READS = 32


@dataclass(eq=False)
class Cycle:
    """A recurrence's states, and the values between them."""

    loop: Loop
    values: list[Value] = field(default_factory=list)

    @property
    def outside(self) -> list[Value]:
        """What must be complete before it starts."""
        return [each for value in self.values for each in value.sources if each.cycle is not self]


@dataclass(eq=False)
class Value:
    space: frozenset[str]
    # What it is at each point, and the two factors of that if it is a matrix product's addend.
    term: Term
    product: Contraction | None = None
    fold: str | None = None
    folded: frozenset[str] = frozenset()
    # The term that its result stands for, unless it fills an output.
    result: Term | None = None
    output: int | None = None
    at: tuple[tuple[str, int], ...] = ()
    # The index input whose worst position it finds.
    checks: str | None = None
    recall: Recall | None = None
    # A sum whose addends are added one by one, so that every stage gets the same bits.
    is_in_order: bool = False
    # The recurrence that computes it position by position, if that one's states need it.
    cycle: Cycle | None = None
    # The terms that `term` is made from and that come from memory, with the value behind each.
    reads: dict[Term, Value | None] = field(default_factory=dict)

    # Where a scatter puts each point.
    targets: Sequence[tuple[Subscript, Term]] = ()

    @property
    def axes(self) -> frozenset[str]:
        return (self.space - self.folded) | self.onto

    @property
    def onto(self) -> frozenset[str]:
        return frozenset(each.axis for each, _ in self.targets)

    @property
    def is_state(self) -> bool:
        return self.result is not None and self.result.op == "scan"

    @property
    def is_barrier(self) -> bool:
        """Whether no reader can compute it in line."""
        return bool(self.fold or self.recall)

    @property
    def sources(self) -> list[Value]:
        return [each for each in self.reads.values() if each]


def values_of(graph: Graph, roots: list[Root], in_order: Set[Term]) -> list[Value]:
    """Each comes after those that it reads."""
    apart: set[Term] = set()
    terms = graph.rewrite((root.term for root in roots), partial(_without_detached_copy, graph))
    roots = [root._replace(term=term) for root, term in zip(roots, terms, strict=True)]
    bodies = _bodies(graph, [root.term for root in roots])
    while True:
        cutter = _Cutter(graph, [root.term for root in roots], bodies, in_order, apart)
        values = list(map(_value_of_root, roots))
        cutter.cut(values)
        values[:0] = (cutter.kept[term] for term in sorted(cutter.kept, key=lambda t: t.index))
        if not (wide := [value for value in values if len(value.reads) > _MOST_READS]):
            _find_cycles([cutter.kept[scan] for scan in bodies])
            return _in_order(values)
        apart.update(term for value in wide for term in _parts_with_few_reads(value))


def _without_detached_copy(graph: Graph, term: Term, args: tuple[Term, ...]) -> Term | None:
    is_copy = term.op == "read" and args[0].op == "detach"
    return graph.rebuild(term, (*args[0].args, *args[1:])) if is_copy else None


def _is_scan(term: Term) -> bool:
    return term.op == "scan"


def _bodies(graph: Graph, roots: list[Term]) -> dict[Term, Term]:
    """Each scan that the roots need, with its body in terms of the scans themselves."""
    bodies: dict[Term, Term] = {}
    while found := [t for t in walk(roots, _is_scan) if _is_scan(t) and t not in bodies]:
        for scan in found:
            loop = scan.args[0]
            assert isinstance(scan.value, int)
            (bodies[scan],) = substituted(
                graph, [loop.args[scan.value]], state_results(graph, [loop])
            )
        roots = [bodies[scan] for scan in found]
    return bodies


def made_from(roots: list[Value]) -> dict[Value, None]:
    """These values and all that they read, in a fixed order."""
    found, waiting = dict[Value, None](), list(roots)
    while waiting:
        if (value := waiting.pop()) not in found:
            found[value] = None
            waiting += value.sources
    return found


def _find_cycles(states: list[Value]) -> None:
    loops: dict[Term, list[Value]] = defaultdict(list)
    for state in states:
        assert state.result
        loops[state.result.args[0]].append(state)
    for loop, own in loops.items():
        cycle = Cycle(
            loop.loop, [v for v in made_from(own) if not made_from([v]).keys().isdisjoint(own)]
        )
        for value in cycle.values:
            value.cycle = cycle


def _value_of_root(root: Root) -> Value:
    if not root.checks:
        return Value(root.axes, root.term, output=root.output, at=root.at)
    term = root.term.args[0] if root.term.op == "amax" else root.term
    return Value(term.axes, term, None, "amax", term.axes, checks=root.checks)


def _parts_with_few_reads(value: Value) -> Iterator[Term]:
    """Terms which, computed apart, leave it few enough reads. None has over three arguments."""
    reads: dict[Term, set[Term]] = {}
    for term in walk([value.term], value.reads.__contains__):
        own = (
            {term} if term in value.reads else set[Term]().union(*map(reads.__getitem__, term.args))
        )
        if len(own) > _MOST_READS // 3 and term is not value.term:
            yield term
            own = {term}
        reads[term] = own


def _in_order(values: list[Value]) -> list[Value]:
    """A cycle's values are together, each after what it reads at the same position."""

    def in_cycle(value: Value) -> list[Value]:
        return [each for each in value.sources if each.cycle is value.cycle and not each.is_state]

    def around(value: Value) -> list[Value]:
        return value.cycle.outside if value.cycle else value.sources

    order: dict[Value, None] = {}
    for value in _after_sources(values, around):
        if value.cycle and value not in order:
            value.cycle.values = _after_sources(value.cycle.values[::-1], in_cycle)
        order.update(dict.fromkeys(value.cycle.values if value.cycle else [value]))
    return list(order)


def _after_sources(values: list[Value], sources: Callable[[Value], list[Value]]) -> list[Value]:
    order: dict[Value, None] = {}
    for root in values:
        stack = [root]
        while stack:
            if waiting := [each for each in sources(stack[-1]) if each not in order]:
                stack += reversed(waiting)
            else:
                order[stack.pop()] = None
    return list(order)


def _own_terms(term: Term, only_cheap: bool) -> list[Term]:
    """The operations under it that have its axes, and that have no value of their own anyway."""

    def ends(each: Term) -> bool:
        is_apart = each.op in (*_APART, "read") or each.axes != term.axes
        return each.uniform or not each.args or is_apart or (only_cheap and each.op not in _CHEAP)

    return [each for each in walk([term], ends) if not ends(each)]


def _is_dear(term: Term) -> bool:
    return term.op not in _CHEAP or len(_own_terms(term, only_cheap=True)) > _DEAR


class _Cutter:
    def __init__(
        self,
        graph: Graph,
        roots: list[Term],
        bodies: Mapping[Term, Term],
        in_order: Set[Term],
        apart: Set[Term],
    ) -> None:
        roots = [*roots, *bodies.values()]
        self.in_order = in_order
        self.products: dict[Term, Contraction] = {}
        self.states = [Value(scan.axes, body, result=scan) for scan, body in bodies.items()]
        self.kept = dict(zip(bodies, self.states, strict=True))
        # Terms that something reads straight from memory.
        self.needed_in_memory = set(apart)
        # All who use one of these must see the same bits. So must those of an extreme's operand.
        self.contested = tied_terms(roots, (*COMPARISONS, "-"))
        for term in walk(roots, _is_scan):
            if term.op != "sum" or term in in_order:
                continue
            if found := contraction_of(graph, term.args[0], term.over, gated=True):
                self.products[term] = found

    def parts(self, term: Term) -> tuple[Term, ...]:
        if term in self.products:
            return self.products[term][:2]
        if _is_scan(term):
            return ()
        return term.args[:1] if term.op in ("read", "scatter") else term.args

    def from_users_down(self, roots: list[Term]) -> list[Term]:
        """As `walk` in reverse, but through the factors of products."""
        order: dict[Term, None] = {}
        stack = list(roots)
        while stack:
            if waiting := [each for each in self.parts(stack[-1]) if each not in order]:
                stack += waiting
            else:
                order[stack.pop()] = None
        return list(reversed(order))

    def cut(self, roots: list[Value]) -> None:
        # The values that would compute each term in line.
        users: dict[Term, set[Value]] = defaultdict(set)
        for root in (*roots, *self.states):
            users[root.term].add(root)
        for term in self.from_users_down(list(users)):
            if term not in self.kept and self.is_worth_keeping(term, users[term]):
                self.kept[term] = self.value_for(term)
                users[term] = {self.kept[term]}
            if term.op == "read" and term.args[0].op != "input":
                self.needed_in_memory.add(term.args[0])
            if term in self.products:
                factors = self.parts(term)
                self.needed_in_memory.update(f for f in factors if f.op not in ("input", "read"))
            if term.fold in ("amax", "amin"):
                self.contested.add(term.args[0])
            for part in self.parts(term):
                users[part] |= users[term]
        for value in (*roots, *self.kept.values()):
            self.find_reads(value)

    def is_worth_keeping(self, term: Term, users: set[Value]) -> bool:
        if term.op in _APART or term in self.needed_in_memory:
            return True
        if term.uniform or term.op in ("input", "position", "read"):
            return False
        if len(users) > 1 and (term in self.contested or _is_dear(term)):
            return True
        if not any(user.space > term.axes for user in users):
            return False
        # It would be computed again for each position on the axes that it lacks.
        own = _own_terms(term, only_cheap=False)
        if any(each.op not in _CHEAP for each in own):
            return True
        is_pattern = len(term.axes) > 1 and not any(t.op == "input" for t in walk([term]))
        return len(own) > 1 and not is_pattern

    def value_for(self, term: Term) -> Value:
        if term.fold:
            over = frozenset(term.over)
            return Value(
                over.union(*(arg.axes for arg in term.args)),
                term.args[0],
                self.products.get(term),
                term.fold,
                over,
                term,
                is_in_order=term in self.in_order,
                targets=term.targets,
            )
        if isinstance(term.value, Recall):
            return Value(term.axes, term.args[0], result=term, recall=term.value)
        return Value(term.axes, term, result=term)

    def find_reads(self, value: Value) -> None:
        def is_read(term: Term) -> bool:
            is_kept = term in self.kept and term is not value.result
            return is_kept or term.op in ("input", "position", "read")

        roots = value.product[:2] if value.product else [value.term]
        for term in filter(is_read, walk(roots, lambda each: each.uniform or is_read(each))):
            if term.uniform and not value.product:
                continue
            if term.op == "position":
                # It is kept only for those who read it at other positions.
                value.reads[term] = None
                continue
            is_direct = term.op == "read" and (term not in self.kept or term is value.result)
            value.reads[term] = self.kept.get(term.args[0] if is_direct else term)

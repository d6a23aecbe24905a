"""Cuts a formula into sweeps, each of which computes one value at every point of some axes.

A term gets a sweep of its own if it must be complete before it is read, or if computing it wherever
it is used would cost more than keeping it.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from opwright_gen.formula.compile import Formula
from opwright_gen.formula.contraction import Contraction, contraction_of
from opwright_gen.formula.graph import COMPARISONS, PREDICATES, Term, walk
from opwright_gen.formula.lower_axes import Recall
from opwright_gen.formula.shapes import Shapes
from opwright_gen.model import Entry

FOLDS = ("sum", "amax", "amin")
# These take one instruction, and any other several.
_CHEAP = (
    *("+", "-", "*", "neg", "abs", "minimum", "maximum", "select", "and", "or", "not", "number"),
    *("detach", "idle", "sign", "floor", "ceil", "round", "trunc", *COMPARISONS, *PREDICATES),
)
# So many cheap ones cost as much.
_DEAR = 12


@dataclass(eq=False)
class Sweep:
    space: frozenset[str]
    # What it computes at each point, or the two factors of that.
    value: Term
    product: Contraction | None = None
    fold: str | None = None
    folded: frozenset[str] = frozenset()
    # The term that its result stands for, unless it fills an output.
    result: Term | None = None
    output: int | None = None
    # The index input whose worst position it finds.
    checks: str | None = None
    recall: Recall | None = None
    # The terms that `value` is made from and that come from memory, with the sweep behind each.
    reads: dict[Term, Sweep | None] = field(default_factory=dict)

    @property
    def axes(self) -> frozenset[str]:
        return self.space - self.folded

    @property
    def sources(self) -> list[Sweep]:
        return [each for each in self.reads.values() if each]


def sweeps_of(entry: Entry, formula: Formula, shapes: Shapes) -> list[Sweep]:
    cutter = _Cutter(formula)
    outputs = [
        Sweep(frozenset(shapes.of(output.name).axes), term, output=index)
        for index, (output, term) in enumerate(zip(entry.outputs, formula.outputs, strict=True))
    ]
    checks = [cutter.check(each.input, each.worst) for each in formula.checks]
    cutter.cut([*checks, *outputs])
    kept = sorted(cutter.kept.items(), key=lambda item: item[0].index)
    return _in_order([*checks, *(sweep for _, sweep in kept), *outputs])


def _in_order(sweeps: list[Sweep]) -> list[Sweep]:
    order: dict[Sweep, None] = {}
    for root in sweeps:
        stack = [root]
        while stack:
            if waiting := [each for each in stack[-1].sources if each not in order]:
                stack += reversed(waiting)
            else:
                order[stack.pop()] = None
    return list(order)


def _own_terms(term: Term, only_cheap: bool) -> list[Term]:
    """The operations under it that have its axes, and that have no sweep of their own anyway."""

    def ends(each: Term) -> bool:
        is_apart = each.op in (*FOLDS, "recall", "read") or each.axes != term.axes
        return each.uniform or not each.args or is_apart or (only_cheap and each.op not in _CHEAP)

    return [each for each in walk([term], ends) if not ends(each)]


class _Cutter:
    def __init__(self, formula: Formula) -> None:
        self.graph = graph = formula.graph
        self.products: dict[Term, Contraction] = {}
        self.kept: dict[Term, Sweep] = {}
        # Terms that something reads straight from memory.
        self.needed_in_memory: set[Term] = set()
        # The operands of extremes. All who compare one with its extreme must see the same bits.
        self.contested: set[Term] = set()
        for term in walk([*formula.outputs, *(each.worst for each in formula.checks)]):
            if term.op == "sum" and (found := contraction_of(graph, term.args[0], term.over, True)):
                self.products[term] = found

    def check(self, name: str, worst: Term) -> Sweep:
        value = worst.args[0] if worst.op == "amax" else worst
        return Sweep(value.axes, value, fold="amax", folded=value.axes, checks=name)

    def parts(self, term: Term) -> tuple[Term, ...]:
        if term in self.products:
            return self.products[term][:2]
        return term.args[:1] if term.op == "read" else term.args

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

    def cut(self, roots: list[Sweep]) -> None:
        # The sweeps that would compute each term in line.
        users: dict[Term, set[Sweep]] = defaultdict(set)
        for root in roots:
            users[root.value].add(root)
        for term in self.from_users_down([root.value for root in roots]):
            if self.is_worth_keeping(term, users[term]):
                self.kept[term] = self.sweep_for(term)
                users[term] = {self.kept[term]}
            if term.op == "read" and term.args[0].op != "input":
                self.needed_in_memory.add(term.args[0])
            if term in self.products:
                factors = self.parts(term)
                self.needed_in_memory.update(f for f in factors if f.op not in ("input", "read"))
            if term.op in ("amax", "amin"):
                self.contested.add(term.args[0])
            for part in self.parts(term):
                users[part] |= users[term]
        for sweep in (*roots, *self.kept.values()):
            self.find_reads(sweep)

    def is_worth_keeping(self, term: Term, users: set[Sweep]) -> bool:
        if term.op in (*FOLDS, "recall") or term in self.needed_in_memory:
            return True
        if term.uniform or term.op in ("input", "position", "read"):
            return False
        if len(users) > 1:
            if (
                term in self.contested
                or term.op not in _CHEAP
                or len(_own_terms(term, True)) > _DEAR
            ):
                return True
        if not any(user.space > term.axes for user in users):
            return False
        # It would be computed again for each position on the axes that it lacks.
        own = _own_terms(term, False)
        if any(each.op not in _CHEAP for each in own):
            return True
        is_pattern = len(term.axes) > 1 and not any(t.op == "input" for t in walk([term]))
        return len(own) > 1 and not is_pattern

    def sweep_for(self, term: Term) -> Sweep:
        if term.op in FOLDS:
            value, product = term.args[0], self.products.get(term)
            return Sweep(value.axes, value, product, term.op, frozenset(term.over), term)
        if isinstance(term.value, Recall):
            return Sweep(term.axes, term.args[0], result=term, recall=term.value)
        return Sweep(term.axes, term, result=term)

    def find_reads(self, sweep: Sweep) -> None:
        def is_read(term: Term) -> bool:
            is_kept = term in self.kept and term is not sweep.result
            return is_kept or term.op in ("input", "position", "read")

        roots = sweep.product[:2] if sweep.product else [sweep.value]
        for term in filter(is_read, walk(roots, lambda each: each.uniform or is_read(each))):
            if term.uniform and not sweep.product:
                continue
            is_direct = term.op == "read" and (term not in self.kept or term is sweep.result)
            sweep.reads[term] = self.kept.get(term.args[0] if is_direct else term)

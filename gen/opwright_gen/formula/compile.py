"""Turns an entry's formula into what the emitters need, and derives `backward : auto`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Position, text_at
from opwright_gen.formula.absence import refusals
from opwright_gen.formula.derive import OpCall, backpropagate
from opwright_gen.formula.functions import ARITY, ON_INTEGERS, spell_out
from opwright_gen.formula.graph import Graph, Term, TooLargeError, walk
from opwright_gen.formula.parse import FindOp, Parser, name_roles
from opwright_gen.formula.zeros import unless_idle, without_idle_products
from opwright_gen.model import GRAD, NUMBERS, Entry, ForwardLine, Kind, Output, Parameter
from opwright_gen.spelling import python_name

# Each test on attributes alone doubles the loops that are compiled.
_SPECIALISED_TESTS = 7
_MOST_CASES = 8


class Case(NamedTuple):
    """The outputs where each of some tests on attributes has a known result."""

    tests: tuple[tuple[Term, bool], ...]
    outputs: tuple[Term, ...]


@dataclass(frozen=True)
class Formula:
    graph: Graph
    at: Position
    # As written, with calls of other ops still whole, for differentiating.
    source: tuple[Term, ...]
    outputs: tuple[Term, ...]
    cases: tuple[Case, ...]
    # The arguments that it reads, by name.
    leaves: dict[str, Term]
    # Inputs that must be bool tensors.
    conditions: frozenset[str]
    # Optional inputs, each with a test on the arguments under which the call must have it.
    refusals: tuple[tuple[str, Term], ...] = ()

    def uses(self, name: str) -> bool:
        return name in self.leaves

    @property
    def is_logical(self) -> bool:
        """Whether it is the same for every dtype, as it handles only truths."""
        return all(term.is_truth for term in walk(self.outputs))

    def takes_truth(self, name: str) -> bool:
        return name in self.leaves and self.leaves[name].is_truth


@contextmanager
def bounded(at: Position) -> Iterator[None]:
    try:
        yield
    except (TooLargeError, RecursionError):
        limit = limits.FORMULA_STEPS
        raise LocatedError(at, f"this formula grows past the limit of {limit} steps") from None


def compile_formula(entry: Entry, find_op: FindOp) -> Formula:
    graph = Graph()
    roles = name_roles(entry)
    arguments: dict[str, Term] = {}
    conditions = set()
    for arg in entry.args:
        name = str(arg.name)
        used_as = roles.get(python_name(name), {"number"})
        if arg.is_tensor:
            arguments[name] = graph.leaf("input", name, "number" not in used_as)
            if used_as == {"test"}:
                conditions.add(name)
        elif arg.kind in NUMBERS:
            arguments[name] = graph.leaf("attribute", name, arg.kind is Kind.BOOL)
        elif arg.kind is Kind.STRING:
            arguments[name] = graph.leaf("string", name)
    at = entry.formula[0][1].at
    with bounded(at):
        outputs = Parser(graph, entry, arguments, find_op).outputs()
        if entry.is_backward:
            outputs = [graph.number(term) for term in outputs]
            incoming = {
                arguments[arg.name]
                for arg in entry.inputs
                if arg.name.endswith(GRAD) and arg.name not in entry.optional
            }
            outputs = without_idle_products(graph, outputs, incoming)
        formula = _finish(graph, at, outputs, frozenset(conditions))
        if not entry.optional:
            return formula
        # Respelling moves an input into a sum, or out of one.
        written = Parser(graph, entry, arguments, find_op, spelling=lambda _, term: term).outputs()
        return replace(formula, refusals=refusals(graph, entry, tuple(_lower(graph, written))))


def _lower(graph: Graph, source: list[Term]) -> list[Term]:
    def lower(term: Term, args: tuple[Term, ...]) -> Term | None:
        if isinstance(term.value, OpCall):
            return graph.rewrite([term.value.result], lower)[0]
        if term.op == "power" and isinstance(term.value, int):
            return graph.multiply_out(args[0], term.value)
        return spell_out(graph, term.op, args)

    return graph.rewrite(source, lower)


def _finish(graph: Graph, at: Position, source: list[Term], conditions: frozenset[str]) -> Formula:
    outputs = _lower(graph, source)
    leaves = {str(t.value): t for t in walk(outputs) if t.op in ("input", "attribute")}
    for term in walk(outputs):
        if term.op == "matches" and isinstance(term.value, tuple):
            leaves[term.value[0]] = term
    cases = _specialise(graph, Case((), tuple(outputs)))
    return Formula(graph, at, tuple(source), tuple(outputs), cases, leaves, conditions)


def _specialise(graph: Graph, whole: Case) -> tuple[Case, ...]:
    """Splits on tests of attributes, so that a loop computes only the branch that is taken."""
    cases = [whole]
    position = 0
    while position < len(cases) < _MOST_CASES:
        case = cases[position]
        selects = (t for t in reversed(walk(case.outputs)) if t.op == "select" and not t.uniform)
        test = next((t.args[0] for t in selects if t.args[0].uniform), None)
        if test is None or len(case.tests) == _SPECIALISED_TESTS:
            position += 1
        else:
            cases[position : position + 1] = (_assume(graph, case, test, r) for r in (True, False))
    return tuple(cases)


def _assume(graph: Graph, case: Case, test: Term, result: bool) -> Case:
    known = graph.constant(result)
    outputs = graph.rewrite(case.outputs, lambda term, _: known if term is test else None)
    return Case((*case.tests, (test, result)), tuple(outputs))


def integer_obstacle(formula: Formula) -> str | None:
    """What keeps the formula from running on integers, if anything."""
    for term in walk(formula.outputs, lambda each: each.uniform):
        if term.op == "constant" and isinstance(term.value, float) and not term.value.is_integer():
            return f"the number {term.value}"
        if not term.uniform and (term.op == "/" or term.op in ARITY.keys() - ON_INTEGERS):
            return f"'{term.op}'"
    return None


def derive(entry: Entry, formula: Formula) -> tuple[Entry, Formula]:
    """The backward entry that `backward : auto` stands for."""
    assert entry.backward
    at, graph = entry.backward.at, formula.graph
    roots = {
        output.name + GRAD: term
        for output, term in zip(entry.outputs, formula.source, strict=True)
        if not term.is_truth
    }
    inputs = [arg.name for arg in entry.inputs if arg.name not in formula.conditions]
    inputs = [name for name in inputs if name not in entry.zero_grad]
    if not roots or not inputs:
        raise LocatedError(at, f"'{entry.name}' has no derivative: it maps no number to a number")
    if clash := next((name for name in roots if name in entry.by_name), None):
        raise LocatedError(entry.by_name[clash].name.at, f"'auto' needs the name '{clash}'")
    totals: dict[object, Term] = {}
    with bounded(formula.at):
        for name, root in roots.items():
            seed = graph.leaf("input", name)
            for leaf, part in backpropagate(graph, root, seed).items():
                part = unless_idle(graph, seed, part) if len(roots) > 1 else part
                before = totals.get(leaf.value)
                totals[leaf.value] = graph.apply("+", before, part) if before else part
        gradients = [graph.number(totals.get(name, 0)) for name in inputs]
        derived = _finish(graph, formula.at, gradients, formula.conditions)
    derived = replace(derived, refusals=formula.refusals)
    incoming = tuple(Parameter(text_at(name, at), Kind.TENSOR, "Tensor") for name in roots)
    outputs = tuple(Output(text_at(name + GRAD, at)) for name in inputs)
    optional = [name for name in entry.optional if name in entry.by_name]
    backward = Entry(
        text_at(entry.name + GRAD, at),
        entry.family,
        (*entry.inputs, *incoming, *entry.attributes),
        outputs,
        ForwardLine(entry.name),
        optional=(*optional, *(text_at(name + GRAD, at) for name in optional if name in inputs)),
        dtypes=entry.dtypes,
    )
    return replace(backward, support_dygraph_mode=entry.support_dygraph_mode), derived

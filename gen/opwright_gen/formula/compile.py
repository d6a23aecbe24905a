"""Turns an entry's formula into what the emitters need, and derives `backward : auto`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Position, text_at
from opwright_gen.dtypes import FLOATS
from opwright_gen.formula.absence import refusals
from opwright_gen.formula.derive import OpCall, backpropagate
from opwright_gen.formula.derive_axes import Derivative, backpropagate_over_axes
from opwright_gen.formula.functions import ARITY, ON_INTEGERS, spell_out
from opwright_gen.formula.graph import Graph, Term, TooLargeError, walk
from opwright_gen.formula.lower_axes import AxesLowering, Recall, is_read_back, with_exact_counts
from opwright_gen.formula.parse import Cast, FindOp, Parser, name_roles
from opwright_gen.formula.parse_axes import AxesParser
from opwright_gen.formula.reach import IndexCheck, index_checks
from opwright_gen.formula.shapes import Shapes, inherit
from opwright_gen.formula.textbook import respell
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
    # Inputs that must be bool tensors.
    conditions: frozenset[str]
    casts: tuple[Cast | None, ...]
    # Optional inputs, each with a test on the arguments under which the call must have it.
    refusals: tuple[tuple[str, Term], ...] = ()
    shapes: Shapes | None = None
    checks: tuple[IndexCheck, ...] = ()
    # What a call's sizes must allow: axes that cannot be empty, and constant subscripts.
    not_empty: frozenset[str] = frozenset()
    read_at: Mapping[str, int] = field(default_factory=dict)
    # For a gradient's composite rule: the steps of each state that the forward's outputs use.
    needed: Mapping[str, Term] = field(default_factory=dict)
    # If it tests `floating` and takes both kinds of dtype, the rest describes it for floats.
    on_integers: Formula | None = None

    @cached_property
    def leaves(self) -> dict[str, Term]:
        """The arguments that it reads, by name."""
        return self.leaves_of(self.outputs) | (self.on_integers.leaves if self.on_integers else {})

    def leaves_of(self, outputs: Iterable[Term]) -> dict[str, Term]:
        """The arguments that a call for only these outputs reads."""
        leaves = {}
        checks = (check.worst for check in self.checks)
        for term in walk([*outputs, *checks, *self.needed.values()]):
            if term.op in ("input", "attribute"):
                leaves[str(term.value)] = term
            elif term.op in ("matches", "recall") and isinstance(term.value, tuple):
                leaves[term.value[0]] = term
        return leaves

    def uses(self, name: str) -> bool:
        return name in self.leaves

    @property
    def is_logical(self) -> bool:
        """Whether it handles only truths, and so one loop serves many dtypes."""
        return not self.shapes and all(term.is_truth for term in walk(self.outputs))

    def has_any(self, ops: Collection[str]) -> bool:
        if self.on_integers and self.on_integers.has_any(ops):
            return True
        roots = [*self.outputs, *self.needed.values(), *(test for _, test in self.refusals)]
        return any(t.op in ops for t in walk([*roots, *(check.worst for check in self.checks)]))

    def takes_truth(self, name: str) -> bool:
        return name in self.leaves and self.leaves[name].is_truth

    def takes_as_given(self, name: str) -> bool:
        """Whether the input holds positions or a saved statistic, and so is never converted."""
        is_saved = name in self.leaves and isinstance(self.leaves[name].value, Recall)
        return is_saved or name in self.graph.indices


@contextmanager
def bounded(at: Position) -> Iterator[None]:
    try:
        yield
    except (TooLargeError, RecursionError):
        limit = limits.FORMULA_STEPS
        raise LocatedError(at, f"this formula grows past the limit of {limit} steps") from None


def compile_formula(entry: Entry, find_op: FindOp, shapes: Shapes | None = None) -> Formula:
    graph = Graph()
    graph.floating = entry.computes_floats
    formula = _compile(graph, entry, find_op, shapes)
    if not (graph.tests_floating and graph.floating):
        return formula
    graph.floating = False
    return replace(formula, on_integers=_compile(graph, entry, find_op, shapes))


def _compile(graph: Graph, entry: Entry, find_op: FindOp, shapes: Shapes | None) -> Formula:
    for arg in entry.inputs if shapes else ():
        assert shapes
        graph.input_axes[str(arg.name)] = frozenset(shapes.of(arg.name).axes)
        if shapes.of(arg.name).positions_on:
            graph.indices.add(str(arg.name))
    arguments, conditions = _arguments(graph, entry)

    def parser(spelling: Callable[[Graph, Term], Term]) -> Parser:
        if shapes:
            return AxesParser(graph, entry, arguments, find_op, shapes, spelling)
        return Parser(graph, entry, arguments, find_op, spelling=spelling)

    at = entry.formula[0][1].at
    with bounded(at):
        reader = parser(respell)
        source = reader.outputs()
        if entry.is_backward:
            incoming = {
                arguments[arg.name]
                for arg in entry.inputs
                if arg.name.endswith(GRAD) and arg.name not in entry.optional
            }
            source = without_idle_products(graph, list(map(graph.number, source)), incoming)
            # One list of gradients is several, of which some may be unused.
            if entry.lists and len(incoming) == 1:
                (seed,) = incoming
                source = [unless_idle(graph, seed, each) for each in source]
        casts = tuple(reader.casts.get(python_name(output.name)) for output in entry.outputs)
        outputs = tuple(
            with_exact_counts(graph, term) if _is_to_integers(cast) else term
            for term, cast in zip(
                _lower(graph, source, AxesLowering(graph, {})), casts, strict=True
            )
        )
        cases = _cases(graph, outputs)
        formula = Formula(graph, at, tuple(source), outputs, cases, conditions, casts, (), shapes)
        if isinstance(reader, AxesParser):
            # A gradient matches the indices that its forward has checked, or has ignored.
            matched = () if entry.is_backward else graph.indices
            own_axes: dict[object, str | None] = {
                name: reader.shapes.of(name).positions_on for name in matched
            }
            formula = replace(
                formula,
                checks=index_checks(graph, outputs, own_axes),
                not_empty=frozenset(reader.not_empty),
                read_at=reader.read_at,
            )
        if not entry.optional:
            return formula
        # Respelling moves an input into a sum, or out of one.
        written = _lower(graph, parser(lambda _, term: term).outputs(), lambda *_: None)
        return replace(formula, refusals=refusals(graph, entry, written))


def _is_to_integers(cast: Cast | None) -> bool:
    return bool(cast and cast.dtype and cast.dtype not in FLOATS)


def _arguments(graph: Graph, entry: Entry) -> tuple[dict[str, Term], frozenset[str]]:
    """A term for each argument, and the inputs that are only ever a conditional's test."""
    roles = name_roles(entry)
    arguments: dict[str, Term] = {}
    conditions = set()
    for arg in entry.args:
        name = str(arg.name)
        used_as = {"number"} if name in graph.indices else roles.get(python_name(name), {"number"})
        if arg.is_tensor:
            arguments[name] = graph.leaf("input", name, "number" not in used_as)
            if used_as == {"test"}:
                conditions.add(name)
        elif arg.kind in NUMBERS:
            arguments[name] = graph.leaf("attribute", name, arg.kind is Kind.BOOL)
        elif arg.kind is Kind.STRING:
            arguments[name] = graph.leaf("string", name)
    return arguments, frozenset(conditions)


def _lower(
    graph: Graph, source: list[Term], over_axes: Callable[[Term, tuple[Term, ...]], Term | None]
) -> tuple[Term, ...]:
    def lower(term: Term, args: tuple[Term, ...]) -> Term | None:
        if isinstance(term.value, OpCall):
            return graph.rewrite([term.value.result], lower)[0]
        if term.op == "power" and isinstance(term.value, int):
            return graph.multiply_out(args[0], term.value)
        return spell_out(graph, term.op, args) or over_axes(term, args)

    return tuple(graph.rewrite(source, lower))


def _cases(graph: Graph, outputs: tuple[Term, ...]) -> tuple[Case, ...]:
    # With named axes, each case would be a whole schedule to compile.
    return (Case((), outputs),) if graph.input_axes else _specialise(graph, Case((), outputs))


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
    for term in walk((formula.on_integers or formula).outputs, lambda each: each.uniform):
        if term.op == "constant" and isinstance(term.value, float) and not term.value.is_integer():
            return f"the number {term.value}"
        if not term.uniform and (term.op == "/" or term.op in ARITY.keys() - ON_INTEGERS):
            return f"'{term.op}'"
    return None


def derive(entry: Entry, formula: Formula) -> tuple[Entry, Formula]:
    """The backward entry that `backward : auto` stands for."""
    assert entry.backward
    at, graph, shapes = entry.backward.at, formula.graph, formula.shapes
    roots = {
        str(output.name): term
        for output, term, cast in zip(entry.outputs, formula.source, formula.casts, strict=True)
        if not term.is_truth and not _is_to_integers(cast)
    }
    constant = {*formula.conditions, *graph.indices, *entry.zero_grad}
    inputs = [arg.name for arg in entry.inputs if arg.name not in constant]
    if not roots or not inputs:
        raise LocatedError(at, f"'{entry.name}' has no derivative: it maps no number to a number")
    if clash := next((name + GRAD for name in roots if name + GRAD in entry.by_name), None):
        raise LocatedError(entry.by_name[clash].name.at, f"'auto' needs the name '{clash}'")
    lowering = AxesLowering(graph, _readable_outputs(entry, formula))
    with bounded(formula.at):
        if shapes:
            totals, needed = _backpropagate_together(graph, shapes, roots)
        else:
            needed = {}
            totals = _backpropagate_each(graph, roots, len(roots) > 1 or bool(entry.lists))
        gradients = [graph.number(totals.get(name, 0)) for name in inputs]
        outputs = _lower(graph, gradients, lowering)
        needed = dict(zip(needed, _lower(graph, list(needed.values()), lowering), strict=True))
        cases = _cases(graph, outputs)
    read_back = [name for name in roots if name in lowering.read_back]
    tensors = [*read_back, *(name + GRAD for name in roots)]
    optional = [name for name in entry.optional if name in entry.by_name]
    optional += [text_at(name + GRAD, at) for name in optional if name in inputs]
    optional += [text_at(name + GRAD, at) for name in roots if shapes and len(roots) > 1]
    kind = Kind.TENSORS if entry.lists else Kind.TENSOR
    optional += [text_at(n + GRAD, at) for n in roots if entry.lists and n in entry.optional]
    backward = Entry(
        text_at(entry.name + GRAD, at),
        entry.family,
        (
            *entry.inputs,
            *(Parameter(text_at(name, at), kind, kind.value) for name in tensors),
            *entry.attributes,
        ),
        tuple(Output(text_at(name + GRAD, at), entry.by_name[name].is_list) for name in inputs),
        ForwardLine(entry.name),
        optional=tuple(optional),
        dtypes=entry.dtypes,
        shapes=text_at("", at) if shapes else None,
        support_dygraph_mode=entry.support_dygraph_mode,
    )
    derived = replace(formula, source=tuple(gradients), outputs=outputs, cases=cases, needed=needed)
    own_shapes = shapes and inherit(backward, entry, shapes)
    return backward, replace(
        derived, casts=(None,) * len(inputs), shapes=own_shapes, on_integers=None
    )


def _readable_outputs(entry: Entry, formula: Formula) -> dict[Term, str]:
    """The outputs that a gradient takes as inputs, where it would else compute them again."""
    found: dict[Term, str] = {}
    for output, term, cast in zip(entry.outputs, formula.source, formula.casts, strict=True):
        name = str(output.name)
        if not formula.shapes or cast or name in entry.by_name or not is_read_back(term):
            continue
        if term.axes == set(formula.shapes.of(name).axes):
            formula.graph.input_axes[name] = term.axes
            found.setdefault(term, name)
    return found


def _backpropagate_together(graph: Graph, shapes: Shapes, roots: dict[str, Term]) -> Derivative:
    seeds = []
    for name, root in roots.items():
        graph.input_axes[name + GRAD] = frozenset(shapes.of(name).axes)
        seed = graph.leaf("input", name + GRAD)
        if len(roots) > 1:
            # An output that nobody uses must add nothing, even where its slope is infinite.
            is_absent = graph.leaf("absent", name + GRAD, True)
            seed = graph.select(graph.apply("or", is_absent, graph.apply("unused", seed)), 0, seed)
        seeds.append((root, seed))
    return backpropagate_over_axes(graph, seeds)


def _backpropagate_each(
    graph: Graph, roots: dict[str, Term], has_several: bool
) -> dict[object, Term]:
    totals: dict[object, Term] = {}
    for name, root in roots.items():
        seed = graph.leaf("input", name + GRAD)
        for leaf, part in backpropagate(graph, root, seed).items():
            part = unless_idle(graph, seed, part) if has_several else part
            before = totals.get(leaf.value)
            totals[leaf.value] = graph.apply("+", before, part) if before else part
    return totals

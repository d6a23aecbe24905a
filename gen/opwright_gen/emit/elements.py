"""An element function: what a formula's loop computes at one position."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opwright_gen.emit.formula_numbers import COMPARAND, VALUE, described, fits_integers, use_of
from opwright_gen.emit.terms import Block, Code, Uniforms, call, scalar_operation, works_exactly
from opwright_gen.emit.text import braced
from opwright_gen.formula.functions import TRIGONOMETRIC
from opwright_gen.formula.graph import DIVISIONS, Term, walk
from opwright_gen.formula.overflow import overflow_alarm, overflow_risk, underflow_alarm
from opwright_gen.spelling import Scope

_EXACT = "exact"


class Operand(NamedTuple):
    # What the formula's terms call it, and what C++ does.
    input: str
    name: str
    type: str
    is_gradient: bool


class Member(NamedTuple):
    """A number or a test that is the same for all elements."""

    type: str
    name: str
    value: str


@dataclass(frozen=True)
class Element:
    name: str
    input_types: list[str]
    output_types: list[str]
    params: list[str]
    members: list[Member]
    lines: list[str]
    uses_trig: bool
    may_overflow: bool
    # It does so little that memory sets its speed.
    is_light: bool
    # For a sweep: how each output is folded, and the operands that stay in its wide loop, if any.
    folds: Sequence[str] = ()
    staying: int | None = None
    # The requests for memory that each of its strips makes.
    ahead: int = 0
    # Whether its rows are likely to be as long as the widest vector.
    has_short_rows: bool = False

    def built(self, prefix: str) -> list[str]:
        """An expression for it, in pieces between which a line may break."""
        first, *others = braced([member.value for member in self.members])
        return [f"{prefix}{self.name}<T>{first}", *others]


def element_of(
    name: str,
    scope: Scope,
    uniforms: Uniforms,
    operands: Sequence[Operand],
    results: Mapping[str, Term],
    is_sweep: bool = False,
) -> Element:
    """A sweep's function watches its own results. Any other leaves that to its loop."""
    roots = list(results.values())
    body = _Body(scope, uniforms, operands, roots, is_sweep)
    values = [body.operand(root, _EXACT if root.is_exact else VALUE).text for root in roots]
    lines = body.block.lines + [f"{a} = {b};" for a, b in zip(results, values, strict=True)]
    output_types = list(map(_type_of, roots))
    used = {term.value for term in body.done if term.op == "input"}
    steps = [term.op for term in body.done if term.op != "input"]
    # A division may ask for the same second pass as a sine.
    uses_trig = any(term.op in (*TRIGONOMETRIC, *DIVISIONS) for term in body.done)
    uses_guard = any(re.search(rf"\b{body.guard}\b", line) for line in lines)
    params = [f"Guard& {body.guard}" if uses_guard else "Guard&"]
    params += [f"{each.type} {each.name}" if each.input in used else each.type for each in operands]
    params += [f"{kind}& {output}" for kind, output in zip(output_types, results, strict=True)]
    input_types, members = [each.type for each in operands], list(body.members.values())
    return Element(
        *(name, input_types, output_types, params, members, lines),
        uses_trig=uses_trig,
        may_overflow=body.risk.exists,
        is_light=len(steps) <= len(roots) and {*steps} <= {"+", "-", "*", "neg"},
    )


def _type_of(term: Term) -> str:
    return "bool" if term.is_truth else "double" if term.is_exact else "T"


def _watching(alarm: Term, is_sweep: bool) -> tuple[str, Term]:
    """The guard's method for an alarm, and what to pass it."""
    if alarm.op == "/" and alarm.args[0].is_constant(1) and not is_sweep:
        return "watch_reciprocal", alarm.args[1]
    return "watch", alarm


class _Body:
    """The statements of one element function, and the members that they read."""

    def __init__(
        self,
        scope: Scope,
        uniforms: Uniforms,
        operands: Sequence[Operand],
        roots: list[Term],
        is_sweep: bool,
    ) -> None:
        self.calls = calls = uniforms.signature
        self.uniforms = uniforms
        self.is_sweep = is_sweep
        self.names = {each.input: each.name for each in operands}
        self.risk = overflow_risk(roots, {each.input for each in operands if each.is_gradient})
        assert calls.function.formula
        graph = calls.function.formula.graph
        # Integers cannot underflow, and must not be divided by.
        faint = () if uniforms.has_integers else self.risk.faint
        alarms = [underflow_alarm(graph, each) for each in faint]
        if is_sweep:
            alarms += [overflow_alarm(graph, root, self.risk.spoilt) for root in roots]
        self.alarms = [
            _watching(each, is_sweep) for each in dict.fromkeys(alarms) if not each.uniform
        ]
        roots = [*roots, *(term for _, term in self.alarms)]
        self.block = Block(scope, roots, "u" if is_sweep else "t")
        self.guard = self.block.scope.fresh("guard")
        self.members: dict[tuple[Term, str], Member] = {}
        self.done: dict[Term, Code] = {}
        terms = [term for term in walk(roots, lambda term: term.uniform) if not term.uniform]
        sigmoids = {term.args[0] for term in terms if term.op == "sigmoid"}
        negated = [each for each in sigmoids if each.op == "neg" and each.args[0] in sigmoids]
        self.mirrored = {*negated, *(each.args[0] for each in negated)}
        for term in terms:
            self.done[term] = self._write(term)
        for method, term in self.alarms:
            self.block.lines.append(f"{self.guard}.{method}({self.done[term].text});")

    def _write(self, term: Term) -> Code:
        if term.op == "input":
            return Code(self.names[str(term.value)])
        uses = (_EXACT if works_exactly(term) else use_of(term, i) for i in range(len(term.args)))
        args = list(map(self.operand, term.args, uses))
        wraps = self.uniforms.has_integers and term.op in ("+", "-", "*", "neg")
        if wraps:
            args = [call("wrapping", [each]) for each in args]
        if term.op in TRIGONOMETRIC:
            code = call(f"{self.guard}.{term.op}", args)
        elif term.op in DIVISIONS:
            code = call(f"math::{term.op}", [*args, Code(self.guard)])
        elif term.op == "number" and self.is_sweep:
            code = call("select_value", [*args, Code("T(1)"), Code("T(0)")])
        elif term.op == "sigmoid" and term.args[0] in self.mirrored:
            code = call("math::paired_sigmoid", args)
        else:
            code = scalar_operation(term.op, args, "T")
        if wraps:
            code = call("T", [code])
        if term in self.risk.hidden:
            code = call(f"{self.guard}.watch", [code])
        return self.block.settle(term, code, _type_of(term))

    def operand(self, term: Term, use: str) -> Code:
        if not term.uniform:
            is_narrowed = term.is_exact and use != _EXACT
            return call("T", [self.done[term]]) if is_narrowed else self.done[term]
        if term.is_truth or (use != _EXACT and not self.uniforms.has_integers):
            use = VALUE
        if term.op == "constant" and use == _EXACT:
            return self.uniforms.write(term)
        if term.op == "constant" and fits_integers(term, self.uniforms.dtypes, use):
            text = self.uniforms.write(term).text
            if len(text) < 10 and text != "-0.0":
                text = text.removesuffix(".0")
            return Code(text if term.is_truth else f"T({text})")
        if (term, use) not in self.members:
            self.members[term, use] = self._member(term, use)
        member = Code(self.members[term, use].name)
        return call(f"{self.guard}.holds", [member]) if term.is_truth and self.is_sweep else member

    def _member(self, term: Term, use: str) -> Member:
        if term.op == "attribute" and all(each is not term for each, _ in self.members):
            name = self.calls.names[str(term.value)]
        else:
            name = self.block.scope.fresh(f"k{len(self.members) + 1}")
        if term.is_truth and self.is_sweep:
            return Member("int", name, call("uniform_truth", [self.uniforms.write(term)]).text)
        if term.is_truth or use == _EXACT:
            return Member(
                "bool" if term.is_truth else "double", name, self.uniforms.write(term).text
            )
        type_name = "Comparand<T>" if use == COMPARAND else "T"
        args = [self.uniforms.exact(term).text]
        if self.uniforms.has_integers and use != COMPARAND:
            args += [f'"{described(term)}"', *[f"UsedAs::{use}"] * (use != VALUE)]
        return Member(type_name, name, f"attribute_as<{type_name}>({', '.join(args)})")

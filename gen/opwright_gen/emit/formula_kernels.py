"""A formula's kernel: an element function for each case, and the function that picks one."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from opwright_gen.analyse.function import Function, Origin
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.formula_numbers import (
    COMPARAND,
    VALUE,
    described,
    fits_integers,
    maybe_beyond_float32,
    use_of,
)
from opwright_gen.emit.terms import Block, Code, Uniforms, call, scalar_operation
from opwright_gen.formula.functions import TRIGONOMETRIC
from opwright_gen.formula.graph import Term, walk
from opwright_gen.formula.overflow import Risk, overflow_risk, underflow_alarm


def passed_through(function: Function) -> dict[int, str]:
    """The outputs of a gradient formula that are an incoming gradient itself, with its name."""
    formula, match, forward = function.formula, function.match, function.forward
    # Only a formula's outputs are sure to have the shape of all its inputs together.
    if not (formula and match and forward and forward.formula) or forward.is_gradient:
        return {}
    return {
        index: str(term.value)
        for index, term in enumerate(formula.outputs)
        if term.op == "input" and match.roles[str(term.value)].origin is Origin.GRADIENT
    }


def risk_of(function: Function, roots: Iterable[Term]) -> Risk:
    roles = function.match.roles.items() if function.match else ()
    return overflow_risk(roots, {name for name, role in roles if role.origin is Origin.GRADIENT})


class Member(NamedTuple):
    """A number or a test that is the same for all elements."""

    type: str
    name: str
    value: str


@dataclass(frozen=True)
class Element:
    name: str
    condition: str
    input_types: list[str]
    output_types: list[str]
    params: list[str]
    members: list[Member]
    lines: list[str]
    uses_trig: bool
    may_overflow: bool


class FormulaKernel:
    def __init__(self, calls: Calls, functions: Collection[str]) -> None:
        """`functions` are the C++ names of the library's ops, which share the namespace."""
        function, formula = calls.function, calls.function.formula
        assert formula
        self.calls = calls
        self.formula = formula
        passed = passed_through(function)
        self.copies = [(calls.names[name], calls.outputs[index]) for index, name in passed.items()]
        self.computed = [index for index in range(len(calls.outputs)) if index not in passed]
        self.read = [
            str(a.name) for a in function.entry.inputs if a.name not in function.shape_only
        ]
        self.inputs = [f"&{calls.names[name]}" for name in self.read]
        self.outputs = [calls.outputs[index] for index in self.computed]

        tests = [test for case in formula.cases for test, _ in case.tests]
        self.prologue = Block(calls.scope, [*tests, *(t for c in formula.cases for t in c.outputs)])
        self.uniforms = Uniforms(calls, self.prologue)
        self.uniforms.refuse_absent(formula.refusals)
        self.doubtful = maybe_beyond_float32(formula, self.uniforms)
        several = len(formula.cases) > 1

        def element_name(number: int) -> str:
            name = f"{function.name}_element{f'_{number}' * several}"
            while name in functions or name in calls.scope.taken:
                name += "_"
            return name

        self.elements = [
            self._element(
                element_name(number),
                self.uniforms.condition(case.tests),
                [case.outputs[index] for index in self.computed],
            )
            for number, case in enumerate(formula.cases if self.computed else (), 1)
        ]

    def _element(self, name: str, condition: str, roots: list[Term]) -> Element:
        calls = self.calls
        body = _Body(calls, self.uniforms, roots)
        results = [body.operand(root, VALUE).text for root in roots]
        lines = body.block.lines + [
            f"{output} = {result};" for output, result in zip(self.outputs, results, strict=True)
        ]
        input_types = ["bool" if self.formula.takes_truth(each) else "T" for each in self.read]
        output_types = ["bool" if root.is_truth else "T" for root in roots]
        used = {term.value for term in body.done if term.op == "input"}
        uses_trig = any(term.op in TRIGONOMETRIC for term in body.done)
        uses_guard = uses_trig or body.risk.hidden or body.alarms
        params = [f"Guard& {body.guard}" if uses_guard else "Guard&"]
        params += [
            f"{type_name} {calls.names[each]}" if each in used else type_name
            for type_name, each in zip(input_types, self.read, strict=True)
        ]
        params += [
            f"{each}& {output}" for each, output in zip(output_types, self.outputs, strict=True)
        ]
        members = list(body.members.values())
        return Element(
            *(name, condition, input_types, output_types, params, members, lines),
            uses_trig=uses_trig,
            may_overflow=body.risk.exists,
        )


class _Body:
    """The statements of one element function, and the members that they read."""

    def __init__(self, calls: Calls, uniforms: Uniforms, roots: list[Term]) -> None:
        self.calls = calls
        self.uniforms = uniforms
        self.risk = risk_of(calls.function, roots)
        assert calls.function.formula
        graph = calls.function.formula.graph
        # Integers cannot underflow, and must not be divided by.
        faint = () if uniforms.has_integers else self.risk.faint
        alarms = (underflow_alarm(graph, each) for each in faint)
        self.alarms = [each for each in alarms if not each.uniform]
        roots = [*roots, *self.alarms]
        self.block = Block(calls.scope, roots)
        self.guard = self.block.scope.fresh("guard")
        self.members: dict[tuple[Term, str], Member] = {}
        self.done: dict[Term, Code] = {}
        terms = [term for term in walk(roots, lambda term: term.uniform) if not term.uniform]
        sigmoids = {term.args[0] for term in terms if term.op == "sigmoid"}
        negated = [each for each in sigmoids if each.op == "neg" and each.args[0] in sigmoids]
        self.mirrored = {*negated, *(each.args[0] for each in negated)}
        for term in terms:
            self.done[term] = self._write(term)
        self.block.lines += [f"{self.guard}.watch({self.done[each].text});" for each in self.alarms]

    def _write(self, term: Term) -> Code:
        if term.op == "input":
            return Code(self.calls.names[str(term.value)])
        args = [self.operand(arg, use_of(term, index)) for index, arg in enumerate(term.args)]
        if term.op in TRIGONOMETRIC:
            code = call(f"{self.guard}.{term.op}", args)
        elif term.op == "sigmoid" and term.args[0] in self.mirrored:
            code = call("math::paired_sigmoid", args)
        else:
            code = scalar_operation(term.op, args, "T")
        # C++ computes small integers as int, so their results are converted back.
        if self.uniforms.has_integers and term.op in ("+", "-", "*", "neg"):
            code = call("T", [code])
        if term in self.risk.hidden:
            code = call(f"{self.guard}.watch", [code])
        return self.block.settle(term, code, "bool" if term.is_truth else "T")

    def operand(self, term: Term, use: str) -> Code:
        if not term.uniform:
            return self.done[term]
        if term.is_truth or not self.uniforms.has_integers:
            use = VALUE
        if term.op == "constant" and fits_integers(term, self.calls.function.dtypes, use):
            text = self.uniforms.write(term).text
            if len(text) < 10 and text != "-0.0":
                text = text.removesuffix(".0")
            return Code(text if term.is_truth else f"T({text})")
        if (term, use) not in self.members:
            self.members[term, use] = self._member(term, use)
        return Code(self.members[term, use].name)

    def _member(self, term: Term, use: str) -> Member:
        if term.op == "attribute" and all(each is not term for each, _ in self.members):
            name = self.calls.names[str(term.value)]
        else:
            name = self.block.scope.fresh(f"k{len(self.members) + 1}")
        if term.is_truth:
            return Member("bool", name, self.uniforms.write(term).text)
        type_name = "Comparand<T>" if use == COMPARAND else "T"
        args = [self.uniforms.exact(term).text]
        if self.uniforms.has_integers and use != COMPARAND:
            args += [f'"{described(term)}"', *[f"UsedAs::{use}"] * (use != VALUE)]
        return Member(type_name, name, f"attribute_as<{type_name}>({', '.join(args)})")

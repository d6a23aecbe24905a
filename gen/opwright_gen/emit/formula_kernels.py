"""A formula's kernel: an element function for each case, and the function that picks one."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from opwright_gen.analyse.function import Function, Origin
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.terms import Block, Code, Uniforms, call, scalar_operation
from opwright_gen.formula.functions import TRIGONOMETRIC
from opwright_gen.formula.graph import Term, walk
from opwright_gen.model import FLOATS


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


@dataclass(frozen=True)
class Element:
    name: str
    condition: str
    input_types: list[str]
    output_types: list[str]
    params: list[str]
    # Each member's declaration, and its value.
    members: list[tuple[str, str]]
    lines: list[str]
    uses_trig: bool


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
        # C++ computes small integers as int, so their results are converted back.
        self.has_integers = not set(function.dtypes) <= set(FLOATS)

        tests = [test for case in formula.cases for test, _ in case.tests]
        self.prologue = Block(calls.scope, [*tests, *(t for c in formula.cases for t in c.outputs)])
        self.uniforms = Uniforms(calls, self.prologue)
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
        block = Block(calls.scope, roots)
        members: list[tuple[str, str]] = []
        done: dict[Term, Code] = {}
        terms = walk(roots, lambda term: term.uniform)
        for term in terms:
            type_name = "bool" if term.is_truth else "T"
            if term.op == "input":
                done[term] = Code(calls.names[str(term.value)])
            elif term.op == "constant":
                text = self.uniforms.write(term).text
                if len(text) < 10 and text != "-0.0":
                    text = text.removesuffix(".0")
                done[term] = Code(text if term.is_truth else f"T({text})")
            elif term.uniform:
                is_plain = term.op == "attribute"
                member = (
                    calls.names[str(term.value)]
                    if is_plain
                    else block.scope.fresh(f"k{len(members) + 1}")
                )
                members.append((f"{type_name} {member}", self._member_value(term)))
                done[term] = Code(member)
            else:
                done[term] = block.settle(
                    term, self._spell(term, [done[a] for a in term.args]), type_name
                )
        lines = block.lines + [
            f"{output} = {done[root].text};"
            for output, root in zip(self.outputs, roots, strict=True)
        ]
        input_types = ["bool" if self.formula.takes_truth(each) else "T" for each in self.read]
        output_types = ["bool" if root.is_truth else "T" for root in roots]
        used = {term.value for term in terms if term.op == "input"}
        uses_trig = any(term.op in TRIGONOMETRIC and not term.uniform for term in terms)
        params = ["Trig& trig" if uses_trig else "Trig&"]
        params += [
            f"{type_name} {calls.names[each]}" if each in used else type_name
            for type_name, each in zip(input_types, self.read, strict=True)
        ]
        params += [
            f"{each}& {output}" for each, output in zip(output_types, self.outputs, strict=True)
        ]
        return Element(
            name, condition, input_types, output_types, params, members, lines, uses_trig
        )

    def _spell(self, term: Term, args: list[Code]) -> Code:
        if term.op in TRIGONOMETRIC:
            return call(f"trig.{term.op}", args)
        code = scalar_operation(term.op, args, "T")
        return (
            call("T", [code]) if self.has_integers and term.op in ("+", "-", "*", "neg") else code
        )

    def _member_value(self, term: Term) -> str:
        if term.is_truth:
            return self.uniforms.write(term).text
        # Straight from the attribute, as a double cannot hold every int64.
        is_plain = term.op == "attribute"
        value = self.calls.names[str(term.value)] if is_plain else self.uniforms.write(term).text
        return f"attribute_as<T>({value})"

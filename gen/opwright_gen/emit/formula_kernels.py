"""A formula's kernel: an element function for each case, and the function that picks one."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from opwright_gen.analyse.function import Function, Origin
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.elements import Element, Operand, element_of
from opwright_gen.emit.formula_numbers import described, maybe_beyond_float32
from opwright_gen.emit.terms import Block, Uniforms
from opwright_gen.formula.compile import Formula
from opwright_gen.formula.graph import DIVISIONS, Term, walk
from opwright_gen.formula.overflow import Risk, overflow_risk
from opwright_gen.spelling import python_name


def passed_through(function: Function) -> dict[int, str]:
    """The outputs of a gradient formula that are an incoming gradient itself, with its name."""
    formula, match, forward = function.formula, function.match, function.forward
    # Only an elementwise op's outputs are sure to have the shape of all its inputs together.
    if not (formula and match and forward and forward.is_elementwise) or forward.is_gradient:
        return {}
    if not function.is_elementwise:
        return {}
    return {
        index: str(term.value)
        for index, term in enumerate(formula.outputs)
        if term.op == "input" and match.roles[str(term.value)].origin is Origin.GRADIENT
    }


def risk_of(function: Function, roots: Iterable[Term]) -> Risk:
    roles = function.match.roles.items() if function.match else ()
    return overflow_risk(roots, {name for name, role in roles if role.origin is Origin.GRADIENT})


class FormulaKernel:
    def __init__(self, calls: Calls, functions: Collection[str], formula: Formula) -> None:
        """`functions` are the C++ names of the library's ops, which share the namespace."""
        function = calls.function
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
        is_update = function.is_over_lists and any(each.in_place for each in function.variants)
        self.runner = "run_update" if is_update else "run_elementwise"

        tests = [test for case in formula.cases for test, _ in case.tests]
        self.prologue = Block(calls.scope, [*tests, *(t for c in formula.cases for t in c.outputs)])
        self.uniforms = Uniforms(calls, self.prologue, function.dtypes_for(formula))
        self.uniforms.refuse_absent(formula.refusals)
        self.doubtful = maybe_beyond_float32(formula, self.uniforms)
        self.divisors = self._divisors() if self.uniforms.has_integers else []
        self.on_integers: FormulaKernel | None = None
        if formula.on_integers:
            self.on_integers = FormulaKernel(calls, functions, formula.on_integers)
        stem = f"{function.name}{'_integer' * (formula is not function.formula)}_element"
        several = len(formula.cases) > 1

        def element_name(number: int) -> str:
            name = stem + f"_{number}" * several
            while name in functions or name in calls.scope.taken:
                name += "_"
            return name

        roles = function.match.roles if function.match else {}
        operands = [
            Operand(
                name,
                calls.names[name],
                "bool" if formula.takes_truth(name) else "T",
                name in roles and roles[name].origin is Origin.GRADIENT,
            )
            for name in self.read
        ]
        # Each with the condition under which it serves.
        self.elements: list[tuple[str, Element]] = []
        for number, case in enumerate(formula.cases if self.computed else (), 1):
            results = {calls.outputs[index]: case.outputs[index] for index in self.computed}
            condition = self.uniforms.condition(case.tests)
            element = element_of(
                element_name(number), calls.scope, self.uniforms, operands, results
            )
            self.elements.append((condition, element))

    def _divisors(self) -> list[str]:
        """The inputs and numbers that divide whatever branch is taken, each after its name."""
        terms = walk(self.formula.outputs, lambda t: t.uniform or t.op in ("select", "and", "or"))
        divisors = (t.args[1] for t in terms if t.op in DIVISIONS and not t.uniform)
        found = []
        for each in dict.fromkeys(divisors):
            if each.op == "input":
                found += [f'"{python_name(str(each.value))}", {self.calls.names[str(each.value)]}']
            elif each.uniform and (each.op != "constant" or each.is_constant(0)):
                found += [f'"{described(each)}", {self.uniforms.write(each).text}']
        return found

"""A gradient formula as a composite rule: the same terms, as calls of differentiable ops.

Autograd would multiply the zero gradient of a branch that is not taken by that branch's NaNs. So a
branch reads its operands through a gate, which drops what comes back where it is not taken.
"""

from __future__ import annotations

from dataclasses import dataclass

from opwright_gen.emit.calls import Calls
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.terms import Block, Code, Uniforms, call, operation
from opwright_gen.formula.derive import always_used, is_flat
from opwright_gen.formula.graph import Term, walk

_NAMES = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}


@dataclass(frozen=True)
class Part:
    """The statements that compute one output."""

    output: str
    lines: list[str]


class FormulaRule:
    def __init__(self, calls: Calls) -> None:
        formula = calls.function.formula
        assert formula
        self.calls = calls
        self.formula = formula
        self.scope = calls.scope.copy()
        self.shape = self.scope.fresh("shape")
        self.prologue = Block(
            self.scope, [test for case in formula.cases for test, _ in case.tests]
        )
        uniforms = Uniforms(calls, self.prologue)
        conditions = [uniforms.condition(case.tests) for case in formula.cases]
        self.cases = [
            (condition, [self._part(index, root) for index, root in enumerate(case.outputs)])
            for condition, case in zip(conditions, formula.cases, strict=True)
        ]

    def _part(self, index: int, root: Term) -> Part:
        calls = self.calls
        block = Block(self.prologue.scope, [root])
        value = _Branch(self, block, Uniforms(calls, block), root).tensor(root)
        source = gradient_source(calls.function, index)
        shape = f"{calls.names[source]}.shape()" if source else self.shape
        result = call("recorded::fit", [block.name(value, "Tensor"), Code(self.shape), Code(shape)])
        reached = {
            term.value for term in walk([root], is_flat) if term.op == "input" and not term.is_truth
        }
        ignored = calls.function.shape_only | self.formula.conditions | reached
        if flat := [calls.names[arg.name] for arg in calls.entry.inputs if arg.name not in ignored]:
            inputs = Code("{" + ", ".join(flat) + "}")
            result = call("recorded::with_zero_gradient", [block.name(result, "Tensor"), inputs])
        output = calls.outputs[index]
        return Part(output, [*block.lines, f"*{output} = {result.text};"])


class _Branch:
    """Writes the terms that one branch uses. Without a parent, it is the whole formula."""

    def __init__(
        self,
        rule: FormulaRule,
        block: Block,
        uniforms: Uniforms,
        root: Term,
        parent: _Branch | None = None,
        gate: tuple[str, Code] | None = None,
    ) -> None:
        self.rule = rule
        self.block = block
        self.uniforms = uniforms
        self.parent = parent
        self.gate = gate
        self.top: _Branch = parent.top if parent else self
        self.outer: frozenset[Term] = parent.outer | parent.own if parent else frozenset()
        self.own: set[Term] = always_used(root, self.outer, rule.formula.graph)
        self.done: dict[Term, Code] = {}

    def tensor(self, term: Term) -> Code:
        if term.uniform:
            return call("number.truth" if term.is_truth else "number", [self.uniforms.write(term)])
        if term not in self.done:
            self.done[term] = self._write(term)
        return self.done[term]

    def _write(self, term: Term) -> Code:
        if self.parent and is_flat(term):
            return self.top.tensor(term)
        if self.parent and self.gate and (term.op == "input" or term in self.outer):
            function, test = self.gate
            return self.block.name(call(function, [test, self.parent.tensor(term)]), "Tensor")
        if term.op == "input":
            return self._input(term)
        code = self._spell(term)
        if is_flat(term) and not term.is_truth:
            code = Code(f"{code.text}.detach()")
        return self.block.settle(term, code, "Tensor")

    def _input(self, term: Term) -> Code:
        name, calls = str(term.value), self.rule.calls
        code = Code(calls.names[name])
        if name in calls.entry.optional:
            code = self.block.name(call("number", [code]), "Tensor")
        if term.is_truth and (
            name not in self.rule.formula.conditions or name in calls.entry.optional
        ):
            code = self.block.name(Code(f"{code.text} != 0"), "Tensor")
        return code

    def _spell(self, term: Term) -> Code:
        if term.op == "select":
            test = self.block.name(self.tensor(term.args[0]), "Tensor")
            gates = ("recorded::gate", "recorded::gate_not")
            branches = (
                self._branch(root, (g, test)) for root, g in zip(term.args[1:], gates, strict=True)
            )
            return call("recorded::select", [test, *branches])
        if operation(term.op, [Code("")] * 2):
            args = [self.uniforms.write(a) if a.uniform else self.tensor(a) for a in term.args]
            return operation(term.op, args) or Code("")
        name = (
            "number.from_truth"
            if term.op == "number"
            else f"recorded::{_NAMES.get(term.op, term.op)}"
        )
        return call(name, map(self.tensor, term.args))

    def _branch(self, root: Term, gate: tuple[str, Code]) -> Code:
        # Selecting alone already keeps a gradient from where the branch is not taken.
        if root.op == "input" or is_flat(root) or root in self.outer or root in self.own:
            return self.tensor(root)
        return _Branch(self.rule, self.block, self.uniforms, root, self, gate).tensor(root)

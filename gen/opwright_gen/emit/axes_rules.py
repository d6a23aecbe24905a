"""The composite rule of a gradient formula with named axes.

Its terms have their gates already, so it is straight-line code over `recorded::Axes`.
"""

from __future__ import annotations

from opwright_gen.emit.calls import Calls
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.formula_rules import NAMES, FormulaRule
from opwright_gen.emit.terms import ATOM, Block, Code, Uniforms, call, operation, works_exactly
from opwright_gen.formula.derive import is_flat
from opwright_gen.formula.graph import Term, walk
from opwright_gen.formula.lower_axes import Recall
from opwright_gen.formula.reach import for_autograd


class AxesRule(FormulaRule):
    def __init__(self, calls: Calls) -> None:
        self.axes = calls.axes
        super().__init__(calls)
        formula = self.formula
        given = [arg.name for arg in calls.entry.inputs if not formula.takes_as_given(arg.name)]
        # The inputs that are numbers.
        self.numbers = [calls.names[name] for name in given]
        block = Block(self.prologue.scope, [check.worst for check in formula.checks])
        writer = _Writer(self, block, [check.worst for check in formula.checks])
        for check in formula.checks:
            args = f"{writer.position_of(check.input)}, {writer.tensor(check.worst).text}"
            block.lines.append(f"{self.axes}.check_index({args});")
        self.checks = block.lines

    def computed(self, index: int, root: Term) -> tuple[Block, Code]:
        root = for_autograd(self.formula.graph, root)
        block = Block(self.prologue.scope, [root])
        args = [Code(str(index)), block.name(_Writer(self, block, [root]).number(root), "Tensor")]
        if source := gradient_source(self.calls.function, index):
            args.append(Code(self.calls.names[source]))
        return block, call(f"{self.axes}.output", args)


class _Writer:
    def __init__(self, rule: AxesRule, block: Block, roots: list[Term]) -> None:
        assert rule.formula.shapes
        self.calls = rule.calls
        self.formula = rule.formula
        self.shapes = rule.formula.shapes
        self.axes = rule.axes
        self.block = block
        self.uniforms = Uniforms(rule.calls, block)
        self.done: dict[Term, Code] = {}
        for term in walk(roots, lambda each: each.uniform):
            if not term.uniform:
                self.done[term] = self._write(term)

    def position_of(self, name: str) -> int:
        return [arg.name for arg in self.calls.entry.inputs].index(name)  # type: ignore[arg-type]

    def tensor(self, term: Term) -> Code:
        if not term.uniform:
            return self.done[term]
        return call("number.truth" if term.is_truth else "number", [self.uniforms.write(term)])

    def number(self, term: Term) -> Code:
        """In the dtype that the rule computes in."""
        return call("number.from_truth", [self.done[term]]) if term.is_exact else self.tensor(term)

    def exact(self, term: Term) -> Code:
        if term.uniform and not term.is_truth:
            return call(f"{self.axes}.exact", [self.uniforms.write(term)])
        return self.tensor(term)

    def _write(self, term: Term) -> Code:
        code = self._spell(term)
        if is_flat(term) and not (term.is_truth or term.is_exact):
            code = Code(f"{code.text}.detach()")
        if term.op in ("sum", "product") and not is_flat(term):
            code = call("number.watch_sum", [code])
        settled = self.block.settle(term, code, "Tensor")
        return settled if term.args else self.block.name(code, "Tensor")

    def _input(self, name: str) -> Code:
        args = [Code(str(self.position_of(name))), Code(self.calls.names[name])]
        return call(f"{self.axes}.input", args)

    def _spell(self, term: Term) -> Code:
        op, axes = term.op, self.axes
        if op == "input":
            code = self._input(str(term.value))
            if term.is_truth:
                return Code(f"{code.text} != 0", 3)
            return call(f"{axes}.exact", [code]) if term.is_exact else code
        if op == "position":
            return self._position(str(term.value))
        if isinstance(recall := term.value, Recall):
            trusts = f"{axes}.trusts({self.calls.names[recall.input]}, {recall.limit:g})"
            saved = "number(0.0)" if recall.is_zero else self._input(recall.input).text
            return Code(f"{trusts} ? {saved} : {self.number(term.args[0]).text}", 0)
        if op == "read":
            coordinates = ", ".join(self._coordinate(term, i) for i in range(len(term.args) - 1))
            return call(f"{axes}.read", [self.tensor(term.args[0]), Code(f"{{{coordinates}}}")])
        operand = self.exact if works_exactly(term) else self.number
        if operation(op, [Code("")] * 2):
            args = [self.uniforms.write(a) if a.uniform else operand(a) for a in term.args]
            return operation(op, args) or Code("")
        args = list(map(operand, term.args))
        if op in ("sum", "amax", "amin", "product"):
            bits = sum(1 << self.shapes.axes.index(axis) for axis in term.over)
            return call(f"{axes}.{op}", [*args, Code(f"{bits:#b}")])
        if op == "detach":
            return Code(args[0].within(ATOM))
        return call(
            "number.from_truth" if op == "number" else f"recorded::{NAMES.get(op, op)}", args
        )

    def _position(self, axis: str) -> Code:
        return Code(f"{self.axes}.position({self.shapes.axes.index(axis)})")

    def _coordinate(self, read: Term, number: int) -> str:
        subscript, at = read.subscripts[number]
        text = self.exact(at).within(4)
        for axis, sign in subscript.steps:
            text += f" {'+' if sign > 0 else '-'} {self._position(axis).text}"
        return f"{{{self.shapes.axes.index(subscript.axis)}, {text}}}"

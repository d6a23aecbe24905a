"""A gradient formula as a composite rule: the same terms, as calls of differentiable ops.

Autograd would multiply the zero gradient of a branch that is not taken by that branch's NaNs. So a
branch reads its operands through a gate, which drops what comes back where it is not taken.

Where float32 proves too narrow, the rule starts again in float64. Where that overflows too, it
keeps its history and takes its values from the kernel, which has a wider type still.
"""

from __future__ import annotations

from dataclasses import dataclass

from opwright_gen.emit.calls import Calls
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.formula_kernels import risk_of
from opwright_gen.emit.formula_numbers import maybe_beyond_float32
from opwright_gen.emit.terms import ATOM, Block, Code, Uniforms, call, operation
from opwright_gen.formula.derive import always_used, is_flat, sides_of
from opwright_gen.formula.graph import Term, walk

NAMES = {"and": "logical_and", "or": "logical_or", "not": "logical_not", "decay": "exp"}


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
        uniforms.refuse_absent(formula.refusals)
        self.doubtful = maybe_beyond_float32(formula, uniforms)
        roots = (t for case in formula.cases for t in case.outputs if not formula.shapes)
        self.risk = risk_of(calls.function, roots)
        self.widened = [
            f"number.widen({name})"
            if arg.is_tensor and not formula.takes_as_given(arg.name)
            else name
            for arg, name in zip(calls.entry.args, calls.args, strict=True)
        ]
        conditions = [uniforms.condition(case.tests) for case in formula.cases]
        self.cases = [
            (condition, [self._part(index, root) for index, root in enumerate(case.outputs)])
            for condition, case in zip(conditions, formula.cases, strict=True)
        ]

    def computed(self, index: int, root: Term) -> tuple[Block, Code]:
        """The statements for one output, and its value in its own shape."""
        calls = self.calls
        block = Block(self.prologue.scope, [root])
        value = _Branch(self, block, Uniforms(calls, block), root).tensor(root)
        source = gradient_source(calls.function, index)
        shape = f"{calls.names[source]}.shape()" if source else self.shape
        args = [block.name(value, "Tensor"), Code(self.shape), Code(shape)]
        return block, call("recorded::fit", args)

    def _part(self, index: int, root: Term) -> Part:
        calls = self.calls
        block, result = self.computed(index, root)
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
        self.own: set[Term] = always_used(root, self.outer, rule.formula.graph, sides_of)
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
        if term in self.rule.risk.hidden:
            code = call("number.watch", [code])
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
            test, a, b = term.args
            chosen = self.block.name(self.tensor(test), "Tensor")
            first = self._branch(a, "recorded::gate", test, chosen)
            second = self._branch(b, "recorded::gate_not", test, chosen)
            return call("recorded::select", [chosen, first, second])
        if sides := sides_of(term):
            loses, apply = "<" if term.op == "maximum" else ">", self.rule.formula.graph.apply
            pairs = (sides, sides[::-1])
            args = [self._branch(a, "recorded::gate_not", apply(loses, a, b)) for a, b in pairs]
            return call(f"recorded::{term.op}", args)
        if term.op == "detach":
            return Code(self.tensor(term.args[0]).within(ATOM))
        if term.op == "polygamma":
            order, x = term.args
            return call("recorded::polygamma", [self.uniforms.write(order), self.tensor(x)])
        if operation(term.op, [Code("")] * 2):
            args = [self.uniforms.write(a) if a.uniform else self.tensor(a) for a in term.args]
            return operation(term.op, args) or Code("")
        name = (
            "number.from_truth"
            if term.op == "number"
            else f"recorded::{NAMES.get(term.op, term.op)}"
        )
        return call(name, map(self.tensor, term.args))

    def _branch(self, root: Term, gate: str, test: Term, code: Code | None = None) -> Code:
        # Selecting alone already keeps a gradient from where the branch is not taken.
        if root.op == "input" or is_flat(root) or root in self.outer or root in self.own:
            return self.tensor(root)
        code = code or self.tensor(test)
        if test.op == "idle":
            code = call("recorded::idle_at_any_order", [self.top.tensor(test.args[0]), code])
        closed = (gate, self.block.name(code, "Tensor"))
        return _Branch(self.rule, self.block, self.uniforms, root, self, closed).tensor(root)

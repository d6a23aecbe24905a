"""The composite rule of a gradient formula with named axes.

Its terms have their gates already, so it is straight-line code over `recorded::Axes`.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable

from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.formula_rules import NAMES, FormulaRule
from opwright_gen.emit.terms import ATOM, Block, Code, Uniforms, call, operation, works_exactly
from opwright_gen.formula.derive import is_flat
from opwright_gen.formula.graph import Subscript, Term, walk
from opwright_gen.formula.loops import reads_state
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
        block = Block(self.scope, [check.worst for check in formula.checks])
        writer = _Writer(self, block, [check.worst for check in formula.checks], {})
        for check in formula.checks:
            args = f"{writer.position_of(check.input)}, {writer.tensor(check.worst).text}"
            block.lines.append(f"{self.axes}.check_index({args});")
        self.checks = block.lines

    @functools.cached_property
    def gated(self) -> list[Term]:
        formula = self.formula
        return [for_autograd(formula.graph, root, formula.needed) for root in formula.outputs]

    @functools.cached_property
    def shared_loops(self) -> dict[Term, Code]:
        """Those that several outputs need are run once, in the prologue."""
        uses = Counter(term for root in self.gated for term in walk([root]) if term.op == "loop")
        loops = [term for term, count in uses.items() if count > 1]
        block = Block(self.prologue.scope, loops, "s")
        done = _Writer(self, block, loops, {}).done
        self.prologue.lines += block.lines
        self.prologue.scope.taken |= block.scope.taken
        return {term: code for term, code in done.items() if code.text.isidentifier()}

    def computed(self, index: int, root: Term) -> tuple[Block, Code]:
        root, shared = self.gated[index], self.shared_loops
        block = Block(self.prologue.scope, [root])
        value = _Writer(self, block, [root], shared).number(root)
        args = [Code(str(index)), block.name(value, "Tensor")]
        if source := gradient_source(self.calls.function, index):
            args.append(Code(self.calls.names[source]))
        return block, call(f"{self.axes}.output", args)


class _Writer:
    def __init__(
        self,
        rule: AxesRule,
        block: Block,
        roots: list[Term],
        known: dict[Term, Code],
        step: str = "",
        along: str = "",
    ) -> None:
        """In a loop `along` an axis, `step` is the variable that gives its earlier positions."""
        assert rule.formula.shapes
        self.rule = rule
        self.step = step
        self.along = along
        self.calls = rule.calls
        self.formula = rule.formula
        self.shapes = rule.formula.shapes
        self.axes = rule.axes
        self.block = block
        self.uniforms = Uniforms(rule.calls, block)
        self.done = dict(known)
        for term in walk(roots, lambda each: each.uniform or each in known):
            if not (term.uniform or term in known or term.op == "state") and (
                step or not term.is_open
            ):
                self.done[term] = self._loop(term) if term.op == "loop" else self._write(term)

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
        if (term.fold == "sum" or term.op == "product") and not is_flat(term):
            code = call("number.watch_sum", [code])
        settled = self.block.settle(term, code, "Tensor")
        return settled if term.args else self.block.name(code, "Tensor")

    def _loop(self, term: Term) -> Code:
        loop, block, outer = term.loop, self.block, self.done
        inside = walk(term.args, lambda each: not each.is_open)
        taken = [each for each in inside if not (each.is_open or each.uniform)]
        sliced = [each for each in taken if loop.axis in each.axes]
        operands = ", ".join(outer[each].text for each in sliced)
        known = {each: block.name(outer[each], "Tensor") for each in taken if each not in sliced}
        name = block.scope.fresh(f"{block.prefix}{len(block.lines) + 1}")
        body = Block(block.scope, term.args, "v")
        step = body.scope.fresh("step")
        known |= {each: Code(f"{step}.operand({n})") for n, each in enumerate(sliced)}
        graph = self.formula.graph
        known |= {graph.leaf("state", each): Code(str(n)) for n, each in enumerate(loop.states)}
        writer = _Writer(self.rule, body, list(term.args), known, step, loop.axis)
        results = ", ".join(writer.number(each).text for each in term.args)
        way = "backwards" if loop.is_backwards else "forwards"
        states = ", ".join(self._bits(each.axes) for each in loop.states)
        block.lines += [
            f"const TensorList {name} = recorded::scan_{way}(",
            f"    {self.axes}, {self.shapes.axes.index(loop.axis)}, {{{states}}}, {{{operands}}},",
            f"    [&]([[maybe_unused]] const recorded::ScanStep& {step}) -> TensorList {{",
            *(f"      {line}" for line in [*body.lines, f"return {{{results}}};"]),
            "    });",
        ]
        return Code(name)

    def _bits(self, axes: Iterable[str]) -> str:
        return f"{sum(1 << self.shapes.axes.index(axis) for axis in axes):#b}"

    def _read(self, term: Term) -> Code:
        code, subscripts = self.tensor(term.args[0]), term.subscripts
        if reads_state(term):
            own, at = next(each for each in subscripts if (each[0].axis, 1) in each[0].steps)
            subscripts.remove((own, at))
            window = [[a for a, s in own.steps if s == sign and a != own.axis] for sign in (1, -1)]
            args = [code, self.uniforms.write(at)]
            args += [Code(self._bits(each)) for each in window if any(window)]
            code = call(f"{self.step}.earlier", args)
        return (
            call(f"{self.axes}.read", [code, self._coordinates(subscripts)]) if subscripts else code
        )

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
            trusts = f"{axes}.trusts({self.calls.names[recall.input]}, {cpp.number(recall.limit)})"
            saved = "number(0.0)" if recall.is_zero else self._input(recall.input).text
            return Code(f"{trusts} ? {saved} : {self.number(term.args[0]).text}", 0)
        if op == "read":
            return self._read(term)
        if op == "scan":
            return Code(f"{self.done[term.args[0]].text}[{term.value}]")
        if op == "scatter":
            args = [self.tensor(term.args[0]), Code(self._bits(term.over))]
            return call(f"{axes}.{term.fold}_by", [*args, self._coordinates(term.targets)])
        operand = self.exact if works_exactly(term) else self.number
        if operation(op, [Code("")] * 2):
            args = [self.uniforms.write(a) if a.uniform else operand(a) for a in term.args]
            return operation(op, args) or Code("")
        args = list(map(operand, term.args))
        if op in ("sum", "amax", "amin", "product"):
            return call(f"{axes}.{op}", [*args, Code(self._bits(term.over))])
        if op == "polygamma":
            args[0] = self.uniforms.write(term.args[0])
        if op == "detach":
            return Code(args[0].within(ATOM))
        return call(
            "number.from_truth" if op == "number" else f"recorded::{NAMES.get(op, op)}", args
        )

    def _position(self, axis: str) -> Code:
        if axis == self.along:
            return Code(f"{self.step}.position()")
        return Code(f"{self.axes}.position({self.shapes.axes.index(axis)})")

    def _coordinates(self, subscripts: list[tuple[Subscript, Term]]) -> Code:
        return Code("{" + ", ".join(self._coordinate(*each) for each in subscripts) + "}")

    def _coordinate(self, subscript: Subscript, at: Term) -> str:
        text = self.exact(at).within(4)
        for axis, sign in subscript.steps:
            text += f" {'+' if sign > 0 else '-'} {self._position(axis).text}"
        return f"{{{self.shapes.axes.index(subscript.axis)}, {text}}}"

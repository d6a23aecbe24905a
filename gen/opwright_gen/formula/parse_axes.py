"""The part of the formula language that needs `shapes`: reductions, subscripts and recurrences.

An expression's axes follow from how it is written. Its term may have fewer, once it is simplified.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping

from opwright_gen.diagnostics import LocatedError, Text, suggest
from opwright_gen.formula.functions import OVER_AXES
from opwright_gen.formula.graph import GROUP, Graph, Subscript, Term
from opwright_gen.formula.parse import FindOp, Parser
from opwright_gen.formula.parse_loops import OpenLoop
from opwright_gen.formula.segments import Segments, by_segment
from opwright_gen.formula.shapes import Shapes, is_group, is_literal, shown, subscripts_of
from opwright_gen.model import Entry, Kind
from opwright_gen.spelling import python_name

Axes = frozenset[str]
_ON_OFFSETS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}


class AxesParser(Parser):
    def __init__(
        self,
        graph: Graph,
        entry: Entry,
        arguments: Mapping[str, Term],
        find_op: FindOp,
        shapes: Shapes,
        spelling: Callable[[Graph, Term], Term],
    ) -> None:
        super().__init__(graph, entry, arguments, find_op, spelling=spelling)
        self.shapes = shapes
        self.named = [axis for axis in shapes.axes if not is_literal(axis)]
        self.name_axes = {python_name(a.name): Axes(shapes.of(a.name).axes) for a in entry.inputs}
        # The axes of what has been read so far of the expression at hand.
        self.seen = Axes()
        self.not_empty: set[str] = set()
        # The highest constant subscript on each axis whose size is not known yet.
        self.read_at: dict[str, int] = {}
        self.loop = OpenLoop(graph, shapes)
        self.steps = {python_name(name) for name, _ in entry.formula}

    def step(self, name: Text, tree: ast.expr) -> Term:
        own = python_name(name)
        self.names[own] = self.with_declared_axes(name, tree)
        self.names |= self.loop.closed(self.names)
        return self.names[own]

    def with_declared_axes(self, name: Text, tree: ast.expr) -> Term:
        term, axes = self.with_axes(lambda: Parser.step(self, name, tree))
        self.name_axes[python_name(name)] = axes
        if python_name(name) not in self.shapes.tensors:
            return term
        declared = Axes(self.shapes.of(name).axes)
        start = f"{self.shapes.declaration(name)} is declared, but its formula"
        if extra := self.shapes.ordered(axes - declared):
            listed = ", ".join(map(shown, extra))
            cure = f"as in 'sum(..., {listed if len(extra) == 1 else f'({listed})'})'"
            if is_literal(extra[0]):
                cure = f"after naming it in 'shapes', as in 'p = {shown(extra[0])}'"
            raise LocatedError(self.text.at, f"{start} also has {listed}; reduce over that, {cure}")
        # A gradient that is the same all along an axis is spread over it.
        if declared - axes and not self.entry.is_backward:
            lacking = self.shapes.listed(declared - axes)
            raise LocatedError(self.text.at, f"{start} lacks {lacking}; take that out of 'shapes'")
        self.name_axes[python_name(name)] = declared
        return term

    def with_axes(self, read: Callable[[], Term]) -> tuple[Term, Axes]:
        """What `read` gives, and its axes, which are kept from the expression around it."""
        outer, self.seen = self.seen, Axes()
        term = read()
        axes, self.seen = self.seen, outer
        return term, axes

    def term(self, node: ast.expr) -> Term:
        return self.read(node) if isinstance(node, ast.Subscript) else super().term(node)

    def name(self, node: ast.Name) -> Term:
        if node.id in self.named:
            self.seen |= {node.id}
            return self.graph.leaf("position", node.id)
        if node.id in self.steps and node.id not in self.names:
            message = f"'{node.id}' is used before the step that gives it"
            self.fail(node, f"{message}; a recurrence reads it with a subscript such as 't - 1'")
        self.seen |= self.name_axes.get(node.id, Axes())
        return super().name(node)

    def known_names(self) -> list[str]:
        return [*super().known_names(), *self.named]

    def compare(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Term:
        if not isinstance(relation, ast.Is | ast.IsNot):
            return super().compare(left, relation, right)
        return self.with_axes(lambda: Parser.compare(self, left, relation, right))[0]

    def call(self, node: ast.Call, name: str) -> Term:
        # max(x, d) would compare each element with its own position.
        if name in ("max", "min") and len(node.args) == 2:
            if (axis := getattr(node.args[1], "id", "")) in self.named:
                operand, axes = self.with_axes(lambda: self.value(node.args[0]))
                if axis in axes and not operand.is_exact:
                    cure = (
                        f"'a{name}' goes over {axis}, and '{name}imum' compares with its positions"
                    )
                    self.fail(node, f"'{name}' is elementwise: {cure}")
        return super().call(node, name)

    def over_axes(self, node: ast.Call, name: str) -> Term:
        example = "len(d)" if name == "len" else f"{name}(x, d)"
        if [each.arg for each in node.keywords] not in ([], ["by"] * (name != "len")):
            but = " but 'by'" * (name != "len")
            self.fail(node, f"'{name}' takes no keyword{but}; write it as in '{example}'")
        if len(node.args) != OVER_AXES[name]:
            what = "an axis" if name == "len" else "a value and an axis, or a tuple of axes"
            if name != "len" and len(node.args) == 3:
                example = f"{name}(x, i, by=index)"
            self.fail(node, f"'{name}' takes {what}, as in '{example}'")
        items = node.args[-1].elts if isinstance(node.args[-1], ast.Tuple) else node.args[-1:]
        axes = [self.axis(item) for item in items]
        if not axes or len(set(axes)) < len(axes):
            self.fail(node.args[-1], f"'{name}' needs one or more different axes")
        if name == "len":
            return self.graph.size(axes)
        operand, own = self.with_axes(lambda: self.value(node.args[0]))
        index, onto = (
            self.segments(node.keywords[0].value, own, axes) if node.keywords else (None, "")
        )
        own |= index.axes if index else Axes()
        for item, axis in zip(items, axes, strict=True):
            if operand.is_open and self.loop.axis in (axis, onto):
                message = f"'{name}' needs every position on {self.loop.axis}"
                self.fail(item, f"{message}, but the recurrence has only the earlier ones here")
            if axis not in own:
                has = f"only {self.shapes.listed(own)}" if own else "no axis"
                self.fail(item, f"'{name}' goes over {axis}, but its operand has {has}")
        self.seen |= own if name == "softmax" else own.difference(axes)
        if index:
            self.seen |= Axes() if name == "softmax" else {onto}
            return by_segment(self.graph, name, operand, Segments(tuple(sorted(axes)), onto), index)
        if name in ("amax", "amin"):
            self.not_empty.update(axes)
        return self.graph.reduce(name, operand, axes)

    def segments(self, node: ast.expr, own: Axes, over: list[str]) -> tuple[Term | None, str]:
        """The index after `by=`, and the axis that it holds positions on."""
        shape = self.shapes.tensors.get(getattr(node, "id", ""))
        index, axes = self.with_axes(lambda: self.value(node))
        if shape is None or shape.positions_on is None or index.op != "input":
            self.fail(node, "'by' takes an input that 'shapes' lists as in 'index[i] in s'")
        onto, declared = shape.positions_on, self.shapes.declaration(ast.unparse(node))
        if axes.isdisjoint(over):
            self.fail(node, f"{declared} has none of the axes that this goes over")
        if onto in (own | axes).difference(over):
            cure = f"give one of the two another name in 'shapes', as in '{onto}2 = {onto}'"
            self.fail(node, f"this adds the axis {onto}, which is there already; {cure}")
        return index, onto

    def axis(self, node: ast.expr) -> str:
        name = GROUP if is_group(node) else getattr(node, "id", None)
        if name is None:
            self.fail(node, f"expected an axis by its name: {', '.join(self.named)}")
        if name not in self.named:
            hint = suggest(name, self.named) or f"; 'shapes' has {', '.join(self.named)}"
            self.fail(node, f"unknown axis '{name}'{hint}")
        return str(name)

    def read(self, node: ast.Subscript) -> Term:
        target, items = node.value, subscripts_of(node)
        if not isinstance(target, ast.Name):
            self.fail(
                node, "only a name takes subscripts; make this a step, and list it in 'shapes'"
            )
        is_to_come = target.id in self.steps and target.id not in self.names
        operand = None if is_to_come else self.with_axes(lambda: self.value(target))[0]
        if target.id not in self.shapes.tensors:
            self.fail(node, f"to take subscripts, '{target.id}' must be listed in 'shapes'")
        declared, axes = self.shapes.declaration(target.id), self.shapes.of(target.id).axes
        if len(items) != len(axes):
            count = f"{len(axes)} subscript{'s' * (len(axes) != 1)}"
            self.fail(node, f"{declared} takes {count}: {', '.join(map(shown, axes))}")
        reads = []
        for item, axis in zip(items, axes, strict=True):
            if is_group(item) != (axis == GROUP):
                self.fail(item, f"'...' must stand where {declared} has it")
            if is_group(item) or getattr(item, "id", None) == axis:
                self.seen |= {axis}
            else:
                reads.append((item, *self.subscript(item, axis)))
        # In x[t - 1, index], an index along t picks from the tensor as it is once shifted.
        picks = [each for each in reads if not each[2].uniform]
        shifts = [each for each in reads if each[2].uniform]
        used = {axis for _, subscript, _ in shifts for axis, _ in subscript.steps}
        is_nested = any(at.axes & used for _, _, at in picks)
        is_nested &= used.isdisjoint(subscript.axis for _, subscript, _ in picks)
        own = Axes(axes)
        for group in [shifts, picks] if is_nested else [reads]:
            moved = Axes(subscript.axis for _, subscript, _ in group)
            checked = [(self.with_own_axis(r, group, own - moved, moved), r[2]) for r in group]
            if operand is None or (operand.is_open and self.loop.axis in moved):
                operand = self.loop.state(target.id, checked, self.text.at.moved(node.col_offset))
            operand = self.graph.read(operand, checked)
            own = (own - moved) | used
        assert operand
        return operand

    def with_own_axis(
        self,
        read: tuple[ast.expr, Subscript, Term],
        reads: list[tuple[ast.expr, Subscript, Term]],
        kept: Axes,
        moved: Axes,
    ) -> Subscript:
        """With the axis first that only this subscript has. The gradient is solved for that one."""
        node, subscript, term = read
        used = [axis for axis, _ in subscript.steps]
        others = [each for each in reads if each is not read]
        elsewhere = kept.union(*(t.axes.union(dict(s.steps)) for _, s, t in others))
        own = sorted((a for a in used if a not in elsewhere), key=lambda a: a not in moved)
        if used and not own:
            self.fail(node, "this reads a diagonal: each subscript needs an axis that no other has")
        if clash := moved & (term.axes.union(used) - set(own[:1] if used else [subscript.axis])):
            self.fail(
                node,
                f"this subscript has {self.shapes.listed(clash)}, which the read replaces; "
                "give one of the two another name in 'shapes'",
            )
        steps = sorted(subscript.steps, key=lambda step: step[0] not in own[:1])
        return subscript._replace(steps=tuple(steps))

    def subscript(self, node: ast.expr, axis: str) -> tuple[Subscript, Term]:
        """With the index tensor, or with the offset."""
        if isinstance(node, ast.Name) and node.id in self.name_axes:
            shape = self.shapes.tensors.get(node.id)
            if shape is None or shape.positions_on != axis:
                if is_literal(axis):
                    self.fail(node, f"to pick on this axis, name it, as in 'p = {shown(axis)}'")
                self.fail(
                    node, f"an index on {axis} is an input that 'shapes' lists with 'in {axis}'"
                )
            return Subscript(axis), self.name(node)
        steps: dict[str, int] = {}
        offset = self.linear(node, 1, steps)
        self.seen |= set(steps)
        if not steps:
            self.check_constant(node, axis, offset)
        return Subscript(axis, tuple(steps.items())), offset

    def linear(self, node: ast.expr, sign: int, steps: dict[str, int]) -> Term:
        """Notes each axis's sign, and returns the rest."""
        apply = self.graph.apply
        if isinstance(node, ast.Name) and node.id in self.named:
            if node.id in steps:
                self.fail(node, f"a subscript can have {node.id} only once")
            steps[node.id] = sign
            return self.graph.constant(0)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self.linear(node.operand, -sign, steps)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            left = self.linear(node.left, sign, steps)
            right = self.linear(node.right, sign if isinstance(node.op, ast.Add) else -sign, steps)
            return right if left.is_constant(0) else apply("+", left, right)
        return apply("*", sign, self.whole(node))

    def whole(self, node: ast.expr) -> Term:
        """An integer that is the same at every position."""
        apply = self.graph.apply
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return self.value(node)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "len":
            return self.value(node)
        if isinstance(node, ast.BinOp) and type(node.op) in _ON_OFFSETS:
            return apply(_ON_OFFSETS[type(node.op)], self.whole(node.left), self.whole(node.right))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv):
            if (divisor := self.whole(node.right)).op != "constant" or divisor.amount <= 0:
                self.fail(node.right, "a subscript divides only by a positive number")
            ratio = apply("/", self.whole(node.left), divisor)
            is_known = ratio.op == "constant"
            return self.graph.constant(ratio.amount // 1) if is_known else apply("floor", ratio)
        if isinstance(node, ast.Slice):
            self.fail(node, "a formula has no slices; name the axis, or split it as in 'x[2 * h]'")
        if isinstance(node, ast.Name) and node.id in self.named:
            self.fail(node, f"a subscript cannot multiply {node.id}; a stride is a split axis")
        if isinstance(node, ast.Name) and self.name(node).op == "attribute":
            if self.entry.by_name[str(self.names[node.id].value)].kind in (Kind.INT, Kind.INT64):
                return self.value(node)
        self.fail(node, "a subscript is an index tensor alone, or a sum of axes and integers")

    def check_constant(self, node: ast.expr, axis: str, offset: Term) -> None:
        if offset.op != "constant":
            if offset is not self.last_of(axis):
                message = "a subscript with no axis is a number, an index tensor or"
                self.fail(node, f"{message} 'len({axis}) - 1'")
            self.read_at.setdefault(axis, 0)
            return
        position, size = int(offset.amount), self.shapes.fixed_size(axis)
        if position < 0:
            last = f"len({axis}) - 1" if size is None else size - 1
            self.fail(node, f"a subscript cannot be negative; the last position is {last}")
        if position >= (2**62 if size is None else size):
            self.fail(node, f"position {position} is beyond an axis of size {size or 'any'}")
        if size is None:
            self.read_at[axis] = max(position, self.read_at.get(axis, 0))

    def last_of(self, axis: str) -> Term:
        return self.graph.apply("+", self.graph.size([axis]), -1)

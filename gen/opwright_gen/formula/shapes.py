"""The key `shapes`: each tensor's axes, and how a call's sizes follow from its arguments."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Position, Text, suggest, text_at
from opwright_gen.formula.graph import GROUP
from opwright_gen.formula.syntax import syntax_tree
from opwright_gen.model import GRAD, Entry, Kind
from opwright_gen.spelling import python_name

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}
_CALL = "f("


class Shape(NamedTuple):
    # For each axis in memory, the formula's axes that make it up, the slowest first.
    dims: tuple[tuple[str, ...], ...]
    # For an index tensor, the axis that it holds positions on.
    positions_on: str | None = None

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis for dim in self.dims for axis in dim)


class Token(NamedTuple):
    """A "number", an "attribute" or a "size", or an operator on the two values before it."""

    kind: str
    value: int | str = 0


# An expression, in postfix order.
SizeRule = tuple[Token, ...]


@dataclass(frozen=True)
class Shapes:
    """Tensors, steps and attributes are under the names that Python gives them."""

    tensors: Mapping[str, Shape]
    rules: Mapping[str, SizeRule]

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """All of them, in an order that goes from slow to fast in memory, as far as one can."""
        order: list[str] = []
        for shape in sorted(self.tensors.values(), key=lambda each: -len(each.axes)):
            position = len(order)
            for axis in reversed(shape.axes):
                if axis not in order:
                    order.insert(position, axis)
                position = order.index(axis)
        # Segments that no tensor has lie as the elements that they are made from do.
        for shape in self.tensors.values():
            if shape.positions_on and shape.positions_on not in order and shape.axes:
                order.insert(order.index(shape.axes[-1]), shape.positions_on)
        return tuple(dict.fromkeys([*order, *self.rules]))

    @cached_property
    def attributes(self) -> tuple[str, ...]:
        tokens = (token for rule in self.rules.values() for token in rule)
        return tuple(dict.fromkeys(str(each.value) for each in tokens if each.kind == "attribute"))

    def of(self, name: str) -> Shape:
        return self.tensors[python_name(name)]

    def ordered(self, axes: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(axes, key=self.axes.index))

    def listed(self, axes: Iterable[str]) -> str:
        return ", ".join(map(shown, self.ordered(axes)))

    def declaration(self, name: str) -> str:
        dims = (" * ".join(map(shown, dim)) for dim in self.of(name).dims)
        return f"{python_name(name)}[{', '.join(dims)}]"

    def lengths(self, axes: Iterable[str]) -> Counter[SizeRule]:
        """The same for `j` as for `i`, where `j = i`."""
        return Counter(self.rules.get(axis, (Token("size", axis),)) for axis in axes)

    def fixed_size(self, axis: str) -> int | None:
        rule = self.rules.get(axis, ())
        return int(rule[0].value) if [token.kind for token in rule] == ["number"] else None


def is_literal(axis: str) -> bool:
    return axis[0].isdigit()


def shown(axis: str) -> str:
    """Primes tell two literal axes of one size apart."""
    return axis.rstrip("'")


def rule_text(rule: SizeRule) -> str:
    stack: list[str] = []
    for token in rule:
        if token.kind in _SYMBOLS.values():
            stack[-2:] = [f"({stack[-2]} {token.kind} {stack[-1]})"]
        else:
            stack.append(str(token.value))
    return ast.unparse(ast.parse(stack[0]))


def read_shapes(entry: Entry, inherited: Shapes | None = None) -> Shapes:
    """`inherited` is what a backward entry has from its forward."""
    assert entry.shapes is not None
    reader = _Reader(entry, entry.shapes, inherited or Shapes({}, {}))
    return reader.checked(reader.read())


def inherit(entry: Entry, forward: Entry, shapes: Shapes) -> Shapes:
    """The forward's shapes, under the names that its backward entry has for the same things."""
    line = entry.forward
    assert line
    args = forward.args if line.args is None else line.args
    outputs = line.outputs or forward.outputs
    pairs = [*zip(forward.args, args, strict=False), *zip(forward.outputs, outputs, strict=False)]
    renamed = {python_name(old.name): str(new.name) for old, new in pairs}  # type: ignore[attr-defined]
    own = {python_name(arg.name) for arg in entry.inputs}
    own |= {python_name(output.name) for output in entry.outputs}
    tensors = {}
    for old, shape in shapes.tensors.items():
        if old in renamed:
            tensors[python_name(renamed[old])] = shape
            tensors[renamed[old] + GRAD] = Shape(shape.dims)
    rules = {}
    for axis, rule in shapes.rules.items():
        names = {t: renamed.get(str(t.value), "") for t in rule if t.kind == "attribute"}
        if all(name in entry.by_name for name in names.values()):
            rules[axis] = tuple(
                Token(each.kind, python_name(names[each])) if each in names else each
                for each in rule
            )
    tensors = {name: shape for name, shape in tensors.items() if name in own}
    # Without the tensors that it is about, a rule may have nothing to go by.
    known = solvable(Shapes(tensors, rules), (python_name(arg.name) for arg in entry.inputs))
    rules = {axis: rule for axis, rule in rules.items() if _needs(rule) <= known}
    for name, shape in tensors.items():
        if shape.positions_on not in known:
            tensors[name] = shape._replace(positions_on=None)
    return Shapes(tensors, rules)


def _needs(rule: SizeRule) -> set[str]:
    return {str(token.value) for token in rule if token.kind == "size"}


def solvable(shapes: Shapes, inputs: Iterable[str]) -> set[str]:
    """The axes whose sizes follow from these tensors and the attributes."""
    dims = [dim for name in inputs if name in shapes.tensors for dim in shapes.tensors[name].dims]
    known: set[str] = set()
    while True:
        found = {axis for axis, rule in shapes.rules.items() if _needs(rule) <= known}
        found.update(axis for dim in dims if len(set(dim) - known) == 1 for axis in dim)
        if found <= known:
            return known
        known |= found


class _Reader:
    def __init__(self, entry: Entry, text: Text, inherited: Shapes) -> None:
        self.entry = entry
        self.text = text
        self.inherited = inherited
        self.inputs = [python_name(arg.name) for arg in entry.inputs]
        self.outputs = [python_name(output.name) for output in entry.outputs]
        self.steps = [python_name(name) for name, _ in entry.formula]
        self.arguments = {python_name(arg.name): arg for arg in entry.args}
        self.rules = dict(inherited.rules)
        # Where each axis is first written.
        self.places: dict[str, Position] = {}

    def at(self, node: ast.expr | ast.keyword) -> Position:
        return self.text.at.moved(node.col_offset - len(_CALL))

    def fail(self, node: ast.expr | ast.keyword, message: str) -> NoReturn:
        raise LocatedError(self.at(node), message)

    def read(self) -> Shapes:
        # `x[]` is no Python, and means what `x` does.
        text = re.sub(r"\[\s*\]", lambda empty: " " * len(empty[0]), self.text)
        wrapped = text_at(f"{_CALL}{text}\n)", self.text.at.moved(-len(_CALL)))
        try:
            call = syntax_tree(wrapped, "shapes")
        except LocatedError as error:
            hint = "; sizes such as 'g = groups' come last" * ("follows keyword" in error.message)
            raise LocatedError(error.at, error.message + hint) from None
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise LocatedError(self.text.at, "expected a list such as 'x[..., d], out[..., d]'")
        own: dict[str, Shape] = {}
        for node in call.args:
            name, shape = self.declaration(node)
            if name in own:
                self.fail(node, f"'shapes' lists '{name}' twice")
            if name in self.inherited.tensors and self.inherited.tensors[name] != shape:
                self.fail(node, f"the forward has {self.inherited.declaration(name)}; leave it out")
            own[name] = shape
        tensors = {**self.inherited.tensors, **own}
        named = {axis for shape in tensors.values() for axis in shape.axes}
        named |= {*self.rules, *(item.arg or "" for item in call.keywords)}
        for item in call.keywords:
            if item.arg is None:
                self.fail(item, "expected a size such as 'g = groups'")
            if sum(other.arg == item.arg for other in call.keywords) > 1:
                self.fail(item, f"'shapes' gives the size of '{item.arg}' twice")
            self.rules[self.axis_name(item.arg, item)] = self.rule(item.value, named)
        for axis in (each.positions_on for each in own.values()):
            if axis and axis not in named:
                raise LocatedError(
                    self.places[axis], f"unknown axis '{axis}'{suggest(axis, named)}"
                )
        return Shapes(tensors, self.rules)

    def declaration(self, node: ast.expr) -> tuple[str, Shape]:
        if isinstance(node, ast.Compare) and [type(each) for each in node.ops] == [ast.In]:
            name, shape = self.declaration(node.left)
            axis = node.comparators[0]
            if not isinstance(axis, ast.Name):
                self.fail(axis, "expected an axis's name after 'in'")
            if name not in self.inputs:
                self.fail(node, f"only an input can hold positions, and '{name}' is none")
            return name, shape._replace(positions_on=self.axis_name(axis.id, axis))
        target = node.value if isinstance(node, ast.Subscript) else node
        if not isinstance(target, ast.Name):
            self.fail(node, "expected a tensor with its axes, such as 'x[..., d]'")
        known = [*self.inputs, *self.outputs, *self.steps]
        if target.id not in known:
            message = f"'{target.id}' is not a tensor input, an output or a step"
            self.fail(target, message + suggest(target.id, known))
        taken: list[str] = []
        items = subscripts_of(node) if isinstance(node, ast.Subscript) else []
        return target.id, Shape(tuple(self.dim(item, taken) for item in items))

    def dim(self, node: ast.expr, taken: list[str], is_factor: bool = False) -> tuple[str, ...]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return self.dim(node.left, taken, True) + self.dim(node.right, taken, True)
        if isinstance(node, ast.Name):
            axis = self.axis_name(node.id, node)
        elif is_group(node) and not is_factor:
            axis = GROUP
            self.places.setdefault(axis, self.at(node))
        elif isinstance(node, ast.Constant) and type(node.value) is int:
            axis = str(node.value) + "'" * sum(shown(each) == str(node.value) for each in taken)
            self.rules[axis] = self.rule(node, set())
        else:
            self.fail(
                node,
                "an axis is a name, a number, a product of those, or '...'; "
                "give any other size a name at the end, as in 'm = n + 1'",
            )
        if axis in taken:
            cure = "" if axis == GROUP else f"; name the second apart, and add '{axis}2 = {axis}'"
            self.fail(node, f"a shape can have '{axis}' only once{cure}")
        taken.append(axis)
        return (axis,)

    def axis_name(self, name: str, node: ast.expr | ast.keyword) -> str:
        if name in self.arguments:
            is_size = self.arguments[name].kind in (Kind.INT, Kind.INT64)
            cure = f"; give the axis a name of its own, and add 'NAME = {name}'" * is_size
            self.fail(node, f"the axis '{name}' has the name of an argument{cure}")
        if name in self.outputs or name in self.steps:
            self.fail(node, f"the axis '{name}' has the name of an output or a step")
        self.places.setdefault(name, self.at(node))
        return name

    def rule(self, node: ast.expr, axes: set[str]) -> SizeRule:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            if node.value >= 2**63:
                self.fail(node, "this size does not fit 64 bits")
            return (Token("number", node.value),)
        if isinstance(node, ast.BinOp) and type(node.op) in _SYMBOLS:
            operands = self.rule(node.left, axes) + self.rule(node.right, axes)
            return (*operands, Token(_SYMBOLS[type(node.op)]))
        if not isinstance(node, ast.Name):
            message = "a size is made of integers, integer attributes and other sizes"
            self.fail(node, f"{message}, with + - * // and %")
        if node.id in axes:
            return (Token("size", node.id),)
        if node.id not in self.arguments:
            hint = suggest(node.id, [*axes, *self.arguments])
            self.fail(node, f"'{node.id}' is neither an axis nor an attribute{hint}")
        if (arg := self.arguments[node.id]).kind not in (Kind.INT, Kind.INT64):
            self.fail(node, f"a size needs an integer, but '{node.id}' is of type {arg.spelling}")
        return (Token("attribute", node.id),)

    def checked(self, shapes: Shapes) -> Shapes:
        at = self.text.at
        for name in (*self.inputs, *self.outputs):
            if name not in shapes.tensors:
                raise LocatedError(at, f"'shapes' must list '{name}' too, as in '{name}[..., d]'")
        if len(shapes.axes) > limits.AXES:
            raise LocatedError(at, f"'shapes' has more than the limit of {limits.AXES} axes")
        for name in self.arguments.keys() | self.steps:
            if name in shapes.axes:
                raise LocatedError(at, f"'{name}' is also an axis of the forward; rename one")
        known = solvable(shapes, self.inputs)
        for axis in shapes.axes:
            if axis in known:
                continue
            cure = f"add '{axis} = ...' with a number or an integer attribute"
            if axis == GROUP:
                cure = "no input has it"
            elif axis in shapes.rules:
                cure = "it depends on itself, or on another unknown size"
            elif not any(axis in shapes.tensors[name].axes for name in self.inputs):
                cure = f"no input has it, so {cure}{suggest(axis, known - {GROUP}, 0.5)}"
            message = f"the size of '{axis}' cannot be worked out: {cure}"
            raise LocatedError(self.places.get(axis, at), message)
        return shapes


def is_group(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def subscripts_of(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]

"""Gives each of a composite's expressions a type, and refuses what has none."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace

from opwright_gen.analyse.composite.steps import REPEATED, Owners, Value
from opwright_gen.analyse.composite.syntax import Lines
from opwright_gen.diagnostics import suggest
from opwright_gen.dtypes import DTYPES
from opwright_gen.model import ELEMENT_KIND, NUMBERS, Kind

_ARITHMETIC = {
    ast.Add: ("+", "add"),
    ast.Sub: ("-", "subtract"),
    ast.Mult: ("*", "multiply"),
    ast.Div: ("/", "divide"),
    ast.FloorDiv: ("//", "floor_divide"),
    ast.Mod: ("%", "remainder"),
    ast.Pow: ("**", "power"),
}
# What a tensor's other operators call.
_OPS = {
    ast.Pow: "elementwise_pow",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
}
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_MEMBERS = {
    "shape": Kind.INTS,
    "ndim": Kind.INT64,
    "size": Kind.INT64,
    "dtype": Kind.DTYPE,
    "place": Kind.PLACE,
}
_LITERALS = {bool: Kind.BOOL, int: Kind.INT64, float: Kind.FLOAT, str: Kind.STRING}
MEMBER_KIND = {**ELEMENT_KIND, Kind.TENSORS: Kind.TENSOR}
_LIST_KIND = {member: kind for kind, member in MEMBER_KIND.items()} | {Kind.INT: Kind.INTS}
WHOLE = (Kind.BOOL, Kind.INT, Kind.INT64)


def described(kind: Kind | None) -> str:
    return "several results" if kind is None else "int" if kind in WHOLE[1:] else kind.value


def owners_of(values: Sequence[Value]) -> Owners:
    return frozenset[object]().union(*(each.owners for each in values))


def widest(values: Sequence[Value]) -> Kind | None:
    """The type that holds them all, or else the first one's."""
    kinds = [each.kind for each in values if each.form != "absent"] or [Kind.TENSOR]
    if set(kinds) <= set(NUMBERS) and set(kinds) != {Kind.BOOL}:
        return next((each for each in (Kind.SCALAR, Kind.FLOAT) if each in kinds), Kind.INT64)
    # These are written as text, and an empty list is one of any type.
    telling = [each for each in kinds if each in (Kind.DTYPE, Kind.TENSORS, Kind.FLOATS)]
    return (telling or kinds)[0]


class Expressions:
    def __init__(
        self, lines: Lines, call: Callable[[ast.Call], Value], operator: Callable[..., Value]
    ) -> None:
        self.fail = lines.fail
        self._call = call
        self._operator = operator
        # Those that have a value on every way to this line.
        self.names: dict[str, Value] = {}

    def read(self, node: ast.expr) -> Value:
        """May give several results, which `value` refuses."""
        match node:
            case ast.Constant(value=None):
                return Value("absent", Kind.TENSOR)
            case ast.Constant(value=held) if type(held) in _LITERALS:
                return self._constant(node, held)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
                return self._constant(node, -number)
            case ast.Name(id=name) if name in self.names:
                return self.names[name]
            case ast.Name(id="inf" | "nan" as name):
                return self._constant(node, float(name))
            case ast.Name(id=name):
                self.fail(node, f"'{name}' has no value here{suggest(name, self.names)}")
            case ast.Attribute():
                return self._member(node)
            case ast.Call():
                return self._call(node)
            case ast.UnaryOp(ast.Not(), operand):
                return Value("operator", Kind.BOOL, (self.test(operand),), "!")
            case ast.UnaryOp(ast.USub(), operand):
                return self._negative(operand)
            case ast.UnaryOp(ast.Invert(), operand):
                return self._operator(node, "bitwise_not", self.expect(operand, Kind.TENSOR, "'~'"))
            case ast.BoolOp(logic, operands):
                sides = [self.expect(each, Kind.BOOL, "'and' or 'or'") for each in operands]
                symbol = "&&" if isinstance(logic, ast.And) else "||"
                return Value("operator", Kind.BOOL, tuple(sides), symbol)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.Compare():
                return self._comparisons(node)
            case ast.IfExp(test, body, orelse):
                sides = self._alike([body, orelse], "this conditional", keeps_integers=True)
                choice = (self.test(test), *sides)
                return Value("choice", sides[0].kind, choice, owners=owners_of(sides))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._list(node, items)
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node)
            case ast.Subscript():
                return self._subscript(node)
        self.fail(node, "a composite cannot hold this kind of expression")

    def value(self, node: ast.expr) -> Value:
        value = self.read(node)
        if value.kind is None:
            self.fail(node, "this gives several results; unpack them, as in 'a, b = ...'")
        return value

    def expect(self, node: ast.expr, kind: Kind, taker: str) -> Value:
        return self.convert(node, self.value(node), kind, taker)

    def convert(self, node: ast.expr, value: Value, kind: Kind | None, taker: str) -> Value:
        own = value.kind
        if own is kind:
            return value
        is_empty = value.form == "list" and not value.operands
        if kind in MEMBER_KIND and (is_empty or (value.form, kind) == ("absent", Kind.TENSORS)):
            return Value("list", kind)
        if value.form == "list" and kind in ELEMENT_KIND:
            items = (self.convert(node, v, ELEMENT_KIND[kind], taker) for v in value.operands)
            return Value("list", kind, tuple(items))
        if own and own in (Kind.INTS, Kind.FLOATS) and kind is Kind.SCALARS:
            member = Value("name", ELEMENT_KIND[own], (), "number")
            return Value(
                "each", kind, (value, self.convert(node, member, Kind.SCALAR, taker)), "number"
            )
        if own in WHOLE[1:] and kind is Kind.INTS:
            return Value("list", kind, (self.convert(node, value, Kind.INT64, taker),))
        if (value.form, own, kind) == ("choice", Kind.STRING, Kind.DTYPE):
            test, *names = value.operands
            dtypes = (self.convert(node, each, kind, taker) for each in names)
            return Value("choice", kind, (test, *dtypes))
        if (value.form, own, kind) == ("constant", Kind.STRING, Kind.DTYPE):
            if value.detail not in DTYPES:
                self.fail(node, f"unknown dtype '{value.detail}'{suggest(value.detail, DTYPES)}")
            return replace(value, kind=kind)
        loses = kind is Kind.BOOL or (own is Kind.FLOAT and kind in WHOLE)
        if own in NUMBERS and kind in NUMBERS and not loses:
            return Value("convert", kind, (value,), f"{taker} takes {described(kind)}")
        hint = "; make one with 'full_like'" * (own in NUMBERS and kind is Kind.TENSOR)
        found = "None" if value.form == "absent" else described(own)
        self.fail(node, f"{taker} takes {described(kind)}, not {found}{hint}")

    def test(self, node: ast.expr) -> Value:
        value = self.value(node)
        if value.kind is Kind.TENSOR:
            self.fail(node, "a test cannot read a tensor; call 'where', or write 'is not None'")
        if value.kind in MEMBER_KIND:
            value = Value("helper", Kind.INT64, (value,), "length")
        if value.kind in NUMBERS[1:]:
            return self._compare(node, "!=", value, self._constant(node, 0))
        return self.convert(node, value, Kind.BOOL, "a test")

    def _constant(self, node: ast.expr, held: object) -> Value:
        if isinstance(held, int) and not -(2**63) <= held < 2**63:
            self.fail(node, "this integer does not fit in 64 bits")
        return Value("constant", _LITERALS[type(held)], detail=held)

    def _alike(
        self, nodes: Sequence[ast.expr], taker: str, keeps_integers: bool = False
    ) -> list[Value]:
        values = [self.value(each) for each in nodes]
        kind = widest(values)
        if keeps_integers and kind is Kind.FLOAT and any(each.kind in WHOLE for each in values):
            kind = Kind.SCALAR
        return [self.convert(*pair, kind, taker) for pair in zip(nodes, values, strict=True)]

    def _member(self, node: ast.Attribute) -> Value:
        if node.attr == "is_floating":
            dtype = self.expect(node.value, Kind.DTYPE, "'.is_floating'")
            return Value("helper", Kind.BOOL, (dtype,), node.attr)
        if node.attr not in _MEMBERS:
            self.fail(node, f"a tensor here has only {', '.join(_MEMBERS)}; call ops by name")
        owner = self.expect(node.value, Kind.TENSOR, f"'.{node.attr}'")
        return Value("member", _MEMBERS[node.attr], (owner,), node.attr)

    def _negative(self, node: ast.expr) -> Value:
        value = self.value(node)
        if value.kind is Kind.TENSOR:
            return Value("operator", Kind.TENSOR, (value,), "-", frozenset([node]))
        return self.on_numbers(node, "multiply", self._constant(node, -1), value)

    def on_numbers(self, node: ast.expr, helper: str, *values: Value) -> Value:
        kind = widest([*values, self._constant(node, 0)])
        is_reciprocal = (
            values[-1].form == "constant" and values[-1].kind in NUMBERS and values[-1].detail < 0
        )
        if (helper, kind, is_reciprocal) == ("power", Kind.INT64, False):
            helper = "whole_power"
        if kind not in NUMBERS or helper in ("divide", "power"):
            kind = Kind.FLOAT
        if helper in ("floor_divide", "remainder"):
            kind = Kind.INT64
        operands = tuple(self.convert(node, each, kind, "this arithmetic") for each in values)
        return Value("helper", kind, operands, helper)

    def _arithmetic(self, node: ast.BinOp) -> Value:
        left, right = self.value(node.left), self.value(node.right)
        symbol, helper = _ARITHMETIC.get(type(node.op), ("", ""))
        if Kind.TENSOR in (left.kind, right.kind) and (op := _OPS.get(type(node.op))):
            has_exponent = symbol == "**" and right.kind in NUMBERS
            return self._operator(node, "pow" if has_exponent else op, left, right)
        if not symbol:
            self.fail(node, "a composite lacks this operator; for tensors, call the op by its name")
        if Kind.TENSOR in (left.kind, right.kind):
            return self._on_tensors(node, symbol, left, right)
        if symbol == "+" and left.kind in MEMBER_KIND:
            return self._joined(node, [left, right])
        if symbol == "*" and (left.kind in MEMBER_KIND or right.kind in MEMBER_KIND):
            items, count = (left, right) if left.kind in MEMBER_KIND else (right, left)
            operands = items, self.convert(node, count, Kind.INT64, "repeating a list")
            return Value("helper", items.kind, operands, "repeated", items.owners | {REPEATED})
        return self.on_numbers(node, helper, left, right)

    def _on_tensors(self, node: ast.expr, symbol: str, *sides: Value) -> Value:
        for each in sides:
            if each.form == "absent":
                self.fail(node, "None is not an operand; to test for it, write 'is None'")
        operands = tuple(
            each
            if each.kind is Kind.TENSOR
            else self.convert(node, each, Kind.SCALAR, f"'{symbol}'")
            for each in sides
        )
        return Value("operator", Kind.TENSOR, operands, symbol, frozenset([node]))

    def _comparisons(self, node: ast.Compare) -> Value:
        sides = [self.value(each) for each in (node.left, *node.comparators)]
        for shared in sides[1:-1]:
            self._expect_repeatable(node, shared)
        links = []
        for relation, left, right in zip(node.ops, sides, sides[1:], strict=False):
            if type(relation) in _RELATIONS:
                links.append(self._compare(node, _RELATIONS[type(relation)], left, right))
                continue
            if isinstance(relation, ast.In | ast.NotIn):
                link = self._contains(node, left, right)
            elif right.form == "absent" and left.kind in (Kind.TENSOR, Kind.TENSORS):
                link = Value("helper", Kind.BOOL, (left,), "is_none")
            else:
                self.fail(node, "'is' compares a tensor, or a list of them, with None")
            negated = isinstance(relation, ast.NotIn | ast.IsNot)
            links.append(Value("operator", Kind.BOOL, (link,), "!") if negated else link)
        if len(links) == 1:
            return links[0]
        chained = (self.convert(node, each, Kind.BOOL, "a chain of comparisons") for each in links)
        return Value("operator", Kind.BOOL, tuple(chained), "&&")

    def _expect_repeatable(self, node: ast.expr, value: Value) -> None:
        """For an operand that C++ will hold once for each comparison."""
        if value.form == "call" or (value.form == "operator" and value.detail in ("&&", "||")):
            self.fail(node, "give the operand that is compared several times a name")
        for each in value.operands:
            self._expect_repeatable(node, each)

    def _compare(self, node: ast.expr, symbol: str, *sides: Value) -> Value:
        if any(each.kind is Kind.TENSOR for each in sides):
            return self._on_tensors(node, symbol, *sides)
        kind = Kind.FLOAT if widest(sides) is Kind.SCALAR else widest(sides)
        if kind in (Kind.TENSORS, Kind.SCALARS) or (kind not in NUMBERS and symbol[0] in "<>"):
            self.fail(node, f"'{symbol}' does not compare {described(kind)}")
        if kind is Kind.INTS and any(each.kind is not kind for each in sides):
            self.fail(node, "a list can be compared only with a list")
        operands = tuple(self.convert(node, each, kind, "this comparison") for each in sides)
        return Value("operator", Kind.BOOL, operands, symbol)

    def _contains(self, node: ast.expr, item: Value, items: Value) -> Value:
        if items.form == "list" and items.operands:
            self._expect_repeatable(node, item)
            links = (self._compare(node, "==", item, each) for each in items.operands)
            tests = tuple(self.convert(node, each, Kind.BOOL, "'in'") for each in links)
            return Value("operator", Kind.BOOL, tests, "||") if len(tests) > 1 else tests[0]
        if items.kind is not Kind.INTS:
            self.fail(node, "'in' takes a list of integers, or one that is written out")
        operands = items, self.convert(node, item, Kind.INT64, "'in'")
        return Value("helper", Kind.BOOL, operands, "contains")

    def _list(self, node: ast.expr, items: list[ast.expr]) -> Value:
        if any(isinstance(each, ast.Starred) for each in items):
            parts = [
                self.value(each.value)
                if isinstance(each, ast.Starred)
                else self._list(node, [each])
                for each in items
            ]
            return self._joined(node, parts)
        members = self._alike(items, "this list")
        if not members:
            return Value("list", Kind.INTS)
        return Value("list", self._list_of(node, members[0]), tuple(members), None, _held(members))

    def _list_of(self, node: ast.expr, member: Value) -> Kind:
        if member.kind not in _LIST_KIND:
            self.fail(node, f"a list cannot hold {described(member.kind)}")
        return _LIST_KIND[member.kind]

    def _joined(self, node: ast.expr, parts: list[Value]) -> Value:
        for each in parts:
            if each.kind not in MEMBER_KIND:
                self.fail(node, f"only lists can be joined, not {described(each.kind)}")
        kind = widest(parts)
        operands = tuple(self.convert(node, each, kind, "joining lists") for each in parts)
        return Value("helper", kind, operands, "joined", _held(parts))

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp) -> Value:
        loop = node.generators[0]
        if not ast.unparse(loop.target).isascii():
            self.fail(loop.target, "a name must be in ASCII")
        if len(node.generators) > 1 or not isinstance(loop.target, ast.Name) or loop.is_async:
            self.fail(node, "a comprehension has one 'for', over one name")
        items, name, outer = self.value(loop.iter), loop.target.id, self.names
        if items.kind not in MEMBER_KIND:
            self.fail(loop.iter, f"'for' takes a list, not {described(items.kind)}")
        variable = Value("name", MEMBER_KIND[items.kind], (), name, items.owners)
        self.names = {**outer, name: variable}
        member, tests = self.value(node.elt), tuple(map(self.test, loop.ifs))
        self.names = outer
        # Memory that is made inside the loop is new each time round.
        is_new = member.owners <= set(ast.walk(node.elt))
        owners = member.owners if is_new else member.owners | {REPEATED}
        return Value("each", self._list_of(node, member), (items, member, *tests), name, owners)

    def _subscript(self, node: ast.Subscript) -> Value:
        items, index = self.value(node.value), node.slice
        if items.kind not in MEMBER_KIND:
            hint = "; call an op such as 'slice'" * (items.kind is Kind.TENSOR)
            self.fail(node, f"only a list takes a subscript here{hint}")
        if not isinstance(index, ast.Slice):
            operands = items, self.expect(index, Kind.INT64, "a subscript")
            return Value("helper", MEMBER_KIND[items.kind], operands, "at", items.owners)
        if index.step:
            self.fail(index.step, "a slice takes no step; write a comprehension over 'range'")
        start, end = (
            self.expect(bound, Kind.INT64, "a slice") if bound else self._constant(node, default)
            for bound, default in ((index.lower, 0), (index.upper, 2**63 - 1))
        )
        return Value("helper", items.kind, (items, start, end), "slice", items.owners)


def _held(members: Sequence[Value]) -> Owners:
    owners = owners_of(members)
    overlap = len(owners) < sum(len(each.owners) for each in members)
    return owners | {REPEATED} if overlap else owners

"""A composite's calls: of ops, and of Python's functions on numbers and lists."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from opwright_gen.analyse.composite.expressions import (
    MEMBER_KIND,
    Expressions,
    described,
    owners_of,
)
from opwright_gen.analyse.composite.steps import REPEATED, Owners, Value
from opwright_gen.analyse.composite.syntax import Lines
from opwright_gen.analyse.function import Function
from opwright_gen.diagnostics import suggest
from opwright_gen.model import GRAD, NUMBERS, Kind
from opwright_gen.spelling import python_name

# Takes a name, and whether it stands for an operator, which no op of the library can hide.
FindOp = Callable[[str, bool], Function | None]

_INT = Kind.INT64
# A function's parameters and result. Given a tensor, each name is an op's.
_BUILTINS: dict[str, list[tuple[tuple[Kind, ...], Kind]]] = {
    "range": [((_INT,) * count, Kind.INTS) for count in (1, 2, 3)],
    "normalize_axis": [((_INT, _INT), _INT)],
    "sum": [((Kind.INTS,), _INT)],
    "prod": [((Kind.INTS,), _INT)],
    "all": [((Kind.BOOLS,), Kind.BOOL)],
    "any": [((Kind.BOOLS,), Kind.BOOL)],
    "min": [((Kind.INTS,), _INT)],
    "max": [((Kind.INTS,), _INT)],
    "promote": [((Kind.DTYPE, Kind.DTYPE), Kind.DTYPE)],
    **{name: [((Kind.SCALAR,), _INT)] for name in ("floor", "ceil", "int")},
    "float": [],
    "abs": [],
    "len": [],
}
_ON_NUMBERS = {("abs", 1), ("min", 2), ("max", 2)}


class Calls:
    def __init__(self, lines: Lines, find_op: FindOp) -> None:
        self.fail = lines.fail
        self.find_op = find_op
        self.expressions = Expressions(lines, self.call, self.operator)
        # Each call of an op so far.
        self.made: list[tuple[ast.Call, Function]] = []

    def call(self, node: ast.Call) -> Value:
        if not isinstance(node.func, ast.Name):
            self.fail(node, "call an op by its name alone, as in 'reshape(x, shape)'")
        name = node.func.id
        given = [self.expressions.value(each) for each in node.args]
        if name in _BUILTINS and given and given[0].kind is not Kind.TENSOR and not node.keywords:
            return self._builtin(node, name, given)
        callee = self.find_op(name, False) or self._keyword_op(name)
        if callee is None and name == "detach" and len(given) == 1 and not node.keywords:
            source = self.expressions.convert(node, given[0], Kind.TENSOR, "'detach'")
            return Value("helper", Kind.TENSOR, (source,), "detached", source.owners)
        if callee is None:
            in_place = name.endswith("_") and self.find_op(name[:-1], False)
            hint = "; a composite cannot write in place" if in_place else ""
            is_derived = name.endswith(GRAD) and self.find_op(name[: -len(GRAD)], False)
            hint = "; steps call only a standard gradient that has an entry" if is_derived else hint
            self.fail(node, f"no op is called '{name}'{hint}")
        if callee.updates or callee.entry.mutates:
            self.fail(node, f"'{name}' writes to an input, which a composite cannot")
        if not callee.is_eager:
            self.fail(node, f"'{name}' has no eager code, as it lacks support_dygraph_mode")
        return self._made(node, callee, given)

    def operator(self, node: ast.expr, name: str, *given: Value) -> Value:
        callee = self.find_op(name, True)
        if callee is None:
            self.fail(node, f"no op is called '{name}'")
        call = ast.copy_location(ast.Call(ast.Name(name), [node] * len(given), []), node)
        # The call stands for the node, as the owner of its result.
        return replace(self._made(call, callee, list(given)), owners=frozenset([node]))

    def _made(self, node: ast.Call, callee: Function, given: list[Value]) -> Value:
        operands = self._arguments(node, callee, given)
        self.made.append((node, callee))
        kinds = result_kinds(callee)
        value = Value("call", kinds[0] if len(kinds) == 1 else None, operands, (callee, node))
        return replace(value, owners=result_owners(value)[0])

    def _keyword_op(self, name: str) -> Function | None:
        return self.find_op(name[:-1], False) if python_name(name[:-1]) == name else None

    def _builtin(self, node: ast.Call, name: str, given: list[Value]) -> Value:
        if (name, len(given)) in _ON_NUMBERS:
            return self.expressions.on_numbers(node, name, *given)
        if (name, len(given)) == ("len", 1):
            if given[0].kind not in MEMBER_KIND:
                self.fail(node, f"'len' takes a list, not {described(given[0].kind)}")
            return Value("helper", _INT, tuple(given), "length")
        if (name, len(given)) == ("float", 1):
            return self.expressions.convert(node, given[0], Kind.FLOAT, "'float'")
        hint = "; give it a list" * (name in ("min", "max"))
        for kinds, result in _BUILTINS[name]:
            if len(kinds) == len(given):
                triples = zip(node.args, given, kinds, strict=True)
                operands = (self.expressions.convert(*each, f"'{name}'") for each in triples)
                return Value(
                    "helper", result, tuple(operands), "truncate" if name == "int" else name
                )
        self.fail(node, f"'{name}' does not take {len(given)} arguments{hint}")

    def _arguments(self, node: ast.Call, callee: Function, given: list[Value]) -> tuple[Value, ...]:
        name = python_name(callee.name)
        params = {python_name(each.name): each for each in callee.entry.args}
        if len(given) > len(params):
            self.fail(node, f"'{name}' takes {len(params)} arguments, not {len(given)}")
        bound = dict(zip(params, zip(node.args, given, strict=True), strict=False))
        for keyword in node.keywords:
            key = keyword.arg or "**"
            if key not in params:
                self.fail(keyword, f"'{name}' has no argument '{key}'{suggest(key, params)}")
            if key in bound:
                self.fail(keyword, f"'{name}' is given '{key}' twice")
            bound[key] = keyword.value, self.expressions.value(keyword.value)
        operands = []
        entry = callee.entry
        takes_numbers = (
            bool(entry.formula) and entry.shapes is None and not (entry.lists or entry.is_backward)
        ) and any(
            value.kind is Kind.TENSOR and value.form != "absent" for _, value in bound.values()
        )
        for key, param in params.items():
            may_be_absent = param.is_tensor and param.name in callee.entry.optional
            if key in bound:
                argument, value = bound[key]
                if value.form == "absent" and not may_be_absent:
                    self.fail(argument, f"'{key}' of '{name}' cannot be None")
                taker = f"'{key}' of '{name}'"
                is_number = takes_numbers and param.is_tensor and value.kind in NUMBERS
                kind = Kind.SCALAR if is_number else param.kind
                operands.append(self.expressions.convert(argument, value, kind, taker))
            elif default := callee.defaults.get(param.name):
                operands.append(Value("constant", param.kind, detail=default.value))
            elif may_be_absent:
                operands.append(Value("list" if param.is_list else "absent", param.kind))
            else:
                self.fail(node, f"'{name}' needs its argument '{key}'")
        return tuple(operands)


def result_kinds(callee: Function) -> list[Kind]:
    return [Kind.TENSORS if each.is_list else Kind.TENSOR for each in callee.visible_outputs]


def result_owners(call: Value) -> list[Owners]:
    callee, node = call.detail
    entry = callee.entry
    if entry.invoke:
        # What it calls may give views, of anything.
        return [owners_of(call.operands) | {node, REPEATED}] * len(callee.visible_outputs)
    given = {arg.name: value for arg, value in zip(entry.args, call.operands, strict=True)}
    viewed = {output: given[name].owners for name, output in entry.view}
    return [
        viewed[output.name] | ({REPEATED} if output.is_list else set())
        if output.name in viewed
        else frozenset([(node, index) if index else node])
        for index, output in enumerate(callee.visible_outputs)
    ]

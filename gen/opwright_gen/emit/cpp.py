"""How C++ spells types, constants and expressions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from opwright_gen.dtypes import DTYPES
from opwright_gen.emit.text import cpp_string
from opwright_gen.model import ELEMENT_KIND, Constant, Entry, Expression, Kind
from opwright_gen.typing_rules import as_constant, kind_of

VALUE_TYPES = {
    Kind.TENSOR: "Tensor",
    Kind.TENSORS: "TensorList",
    Kind.BOOL: "bool",
    Kind.INT: "int",
    Kind.INT64: "int64_t",
    Kind.FLOAT: "double",
    Kind.STRING: "std::string",
    Kind.SCALAR: "Scalar",
    Kind.DTYPE: "DType",
    Kind.PLACE: "Place",
    Kind.BOOLS: "std::vector<bool>",
    Kind.INTS: "IntArray",
    Kind.FLOATS: "std::vector<double>",
    Kind.STRINGS: "std::vector<std::string>",
    Kind.SCALARS: "std::vector<Scalar>",
}
_BY_REFERENCE = (Kind.TENSOR, Kind.TENSORS, Kind.STRING, *ELEMENT_KIND)
PARAMETER_TYPES = {
    kind: f"const {name}&" if kind in _BY_REFERENCE else name for kind, name in VALUE_TYPES.items()
}
META_TYPES = PARAMETER_TYPES | {
    Kind.TENSOR: "const MetaTensor&",
    Kind.TENSORS: "const MetaTensorList&",
}


def pointer_type(is_list: bool) -> str:
    return "const TensorPointers&" if is_list else "Tensor*"


def meta_pointer_type(is_list: bool) -> str:
    return "MetaTensorList*" if is_list else "MetaTensor*"


def dtype(name: object) -> str:
    return f"DType::{DTYPES[str(name)].enumerator if name else 'undefined'}"


def number(value: float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return "INT64_MIN" if value == -(2**63) else str(value)
    if math.isnan(value):
        return '__builtin_nan("")'
    return repr(value).replace("inf", "__builtin_inf()")


def constant(value: Constant) -> str:
    """As an initialiser for its own type."""
    kind = value.kind
    held: Any = value.value
    if kind in ELEMENT_KIND:
        items = [constant(Constant(ELEMENT_KIND[kind], each)) for each in held]
        # Two bare literals in braces would make one string out of two pointers.
        if kind is Kind.STRINGS:
            items = [each if each.startswith("std::") else f"std::string({each})" for each in items]
        return "{" + ", ".join(items) + "}"
    if kind is Kind.STRING:
        literal = cpp_string(held)
        return f"std::string({literal}, {len(held.encode())})" if "\0" in held else literal
    if kind is Kind.DTYPE:
        return dtype(held)
    if kind is Kind.PLACE:
        return "Place::cpu()" if held else "Place()"
    return number(held)


def typed_constant(value: Constant) -> str:
    """With its type spelt out where overload resolution could mistake it."""
    text = constant(value)
    if value.kind in ELEMENT_KIND:
        return VALUE_TYPES[value.kind] + text
    if value.kind in (Kind.STRING, Kind.INT64):
        return f"{VALUE_TYPES[value.kind]}({text})"
    return text


def converted(text: str, source: Kind, target: Kind) -> str:
    if source is target or target is Kind.SCALAR:
        return text
    if source is Kind.SCALAR:
        return f"{text}.to<{VALUE_TYPES[target]}>()"
    return f"convert_number<{VALUE_TYPES[target]}>({text})"


def narrows(source: Kind, target: Kind) -> bool:
    """Whether some number of the one type is not a value of the other."""
    widths = {Kind.BOOL: 0, Kind.INT: 1, Kind.INT64: 2, Kind.FLOAT: 3, Kind.SCALAR: 3}
    return source in widths and widths[target] < widths[source]


def exactly(text: str, target: Kind, taker: str, name: str) -> str:
    what = f'"{taker} takes {name} as {target.value}"'
    return f"exactly<{VALUE_TYPES[target]}>({what}, {text})"


class Expressions:
    """Writes a size or an `invoke` argument so that no value makes it undefined behaviour."""

    def __init__(self, entry: Entry, names: Mapping[str, str], op: str, required: bool = False):
        """With `required`, the length of an optional list that is absent is an error."""
        self.entry = entry
        self.names = names
        self.op = op
        self.required = required
        # Divisions that must leave no remainder, as a real number is wanted of them.
        self.exact: list[Expression] = []

    def write(self, expression: Expression, kind: Kind) -> str:
        if not any(name in self.entry.by_name for name in expression.names()):
            if fixed := as_constant(expression, kind):
                return typed_constant(fixed) if kind is not Kind.INT64 else constant(fixed)
        return converted(self._natural(expression), kind_of(expression, self.entry), kind)

    def _natural(self, expression: Expression) -> str:
        symbol, operands = expression.operator, expression.operands
        if symbol == "name":
            return self.names[str(expression.value)]
        if symbol == "method":
            return self._method(str(expression.value), operands[0])
        if symbol == "[]":
            values, index = self.write(operands[0], Kind.INTS), self.write(operands[1], Kind.INT64)
            return f"element_at({self.op}, {values}, {index})"
        if symbol == "list":
            return "IntArray{" + ", ".join(self.write(each, Kind.INT64) for each in operands) + "}"
        kinds = [kind_of(each, self.entry) for each in operands]
        kind = Kind.FLOAT if Kind.FLOAT in kinds or Kind.SCALAR in kinds else Kind.INT64
        # Arithmetic on `int` attributes is done in 64 bits, where it cannot wrap to a likely size.
        widened = "int64_t({})" if symbol in ("+", "-", "*", "unary-") else "{}"
        parts = [
            widened.format(self._natural(each))
            if own is Kind.INT and kind is Kind.INT64
            else self.write(each, kind)
            for each, own in zip(operands, kinds, strict=True)
        ]
        if symbol == "?":
            return f"({parts[0]} ? {parts[1]} : {parts[2]})"
        if symbol == "/" and kind is Kind.INT64:
            whole = f"quotient({self.op}, {parts[0]}, {parts[1]})"
            if not any(each is expression for each in self.exact):
                return whole
            what = "\"write '1.0 * a / b' in 'invoke', as a / b is an integer\""
            return f"(exactly<int64_t>({what}, 1.0 * {parts[0]} / {parts[1]}), {whole})"
        if len(parts) == 1:
            return f"{symbol.removeprefix('unary')}({parts[0]})"
        return f"({parts[0]} {symbol} {parts[1]})"

    def _method(self, method: str, owner: Expression) -> str:
        text = self.write(owner, kind_of(owner, self.entry))
        if method != "size":
            return f"{text}.{'shape' if method == 'dims' else method}()"
        if self.required and owner.operator == "name" and owner.value in self.entry.optional:
            return f'length_of_required({self.op}, "{owner.value}", {text})'
        return f"int64_t({text}.size())"

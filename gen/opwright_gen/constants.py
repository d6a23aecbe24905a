"""Evaluates defaults and other constant C++ expressions."""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from typing import Any

from opwright_gen.diagnostics import LocatedError, suggest
from opwright_gen.dtypes import DTYPES
from opwright_gen.model import ELEMENT_KIND, NUMBERS, Constant, Expression, Kind

NAMED: dict[str, Any] = {
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "INT32_MAX": 2**31 - 1,
    "INT32_MIN": -(2**31),
    "INT64_MAX": 2**63 - 1,
    "INT64_MIN": -(2**63),
    "LLONG_MAX": 2**63 - 1,
    "FLT_MAX": (2 - 2**-23) * 2.0**127,
    "FLT_MIN": 2.0**-126,
    "FLT_EPSILON": 2.0**-23,
    "DBL_MAX": sys.float_info.max,
    "DBL_MIN": sys.float_info.min,
    "DBL_EPSILON": sys.float_info.epsilon,
    "INFINITY": math.inf,
    "NAN": math.nan,
    "M_PI": math.pi,
}
_DTYPES = {name.upper(): name for name in DTYPES} | {"UNDEFINED": None}
# Paddle has these, and opwright does not.
_OTHER_DTYPES = ("UINT16", "UINT32", "UINT64", "COMPLEX", "FLOAT8", "PSTRING")
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "unary-": operator.neg,
    "unary+": operator.pos,
}
_RANGES = {Kind.INT: 2**31, Kind.INT64: 2**63, Kind.SCALAR: 2**63}


class UnsupportedValueError(LocatedError):
    """A value that is right for Paddle, but that opwright has no counterpart of."""


def evaluate(expression: Expression, kind: Kind | None = None) -> Constant:
    """The value, as `kind` or as whichever kind its spelling has."""
    if expression.operator == "list":
        return _evaluate_list(expression, kind)
    if kind is Kind.INTS:
        return Constant(kind, (evaluate(expression, Kind.INT64).value,))
    natural = _evaluate_single(expression)
    # Some releases of Paddle quote a Scalar's default, to keep its digits.
    if kind is Kind.SCALAR and natural.kind is Kind.STRING:
        with contextlib.suppress(ValueError):
            return Constant(kind, float(str(natural.value)))
    return natural if kind is None else convert(natural, kind, expression)


def check_fraction_is_kept(division: Expression) -> None:
    """For a division of constants, where a real number is wanted."""
    a, b = (_number(operand) for operand in division.operands)
    if isinstance(a, int) and isinstance(b, int) and b and a % b:
        message = "this '/' is between integers, so it drops the fraction; write '1.0 * a / b'"
        raise LocatedError(division.at, message)


def _evaluate_list(expression: Expression, kind: Kind | None) -> Constant:
    items = expression.operands
    if kind is None:
        first = evaluate(items[0]).kind if items else Kind.INT64
        kind = next((each for each, of in ELEMENT_KIND.items() if of is first), Kind.INTS)
    if kind in (Kind.PLACE, Kind.DTYPE) and not items:
        return Constant(kind, None)
    if kind not in ELEMENT_KIND:
        raise LocatedError(expression.at, f"expected a value of type {kind.value}, not a list")
    return Constant(kind, tuple(evaluate(item, ELEMENT_KIND[kind]).value for item in items))


def _evaluate_single(expression: Expression) -> Constant:
    name = str(expression.value).removeprefix("phi::").removeprefix("paddle::")
    if expression.operator == "name" and name.startswith("DataType::"):
        name = name.removeprefix("DataType::")
        if name.startswith(_OTHER_DTYPES):
            raise UnsupportedValueError(expression.at, f"opwright has no dtype {name}")
        if name not in _DTYPES:
            raise LocatedError(expression.at, f"unknown dtype '{name}'{suggest(name, _DTYPES)}")
        return Constant(Kind.DTYPE, _DTYPES[name])
    if expression.operator == "name" and name.startswith("DataLayout::"):
        return Constant(Kind.STRING, name.removeprefix("DataLayout::").removeprefix("k"))
    if expression.operator == "call" and name.endswith("Place"):
        if name not in ("Place", "CPUPlace"):
            raise UnsupportedValueError(expression.at, f"opwright has no place {name}")
        return Constant(Kind.PLACE, "cpu" if name == "CPUPlace" else None)
    if expression.operator == "literal" and isinstance(expression.value, str):
        return Constant(Kind.STRING, expression.value)
    value = _number(expression)
    kind = {bool: Kind.BOOL, int: Kind.INT64, float: Kind.FLOAT}[type(value)]
    return Constant(kind, value)


def _number(expression: Expression) -> Any:
    symbol, value = expression.operator, expression.value
    if symbol == "literal" and not isinstance(value, str):
        return value
    if symbol == "name":
        if str(value) not in NAMED:
            hint = suggest(str(value), [*NAMED, "true", "false"]) or "; a string needs quotes"
            raise LocatedError(expression.at, f"unknown constant '{value}'{hint}")
        return NAMED[str(value)]
    if symbol != "/" and symbol not in _ARITHMETIC:
        raise LocatedError(expression.at, "expected a constant")
    operands = [_number(operand) for operand in expression.operands]
    try:
        if symbol == "<<" and operands[1] > 64:
            raise OverflowError
        if symbol != "/":
            return _ARITHMETIC[symbol](*operands)  # type: ignore[operator]
        a, b = operands
        if isinstance(a, float) or isinstance(b, float):
            return a / b
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    except (ArithmeticError, TypeError, ValueError):
        raise LocatedError(expression.at, f"this '{symbol}' has no value") from None


def convert(constant: Constant, kind: Kind, origin: Expression) -> Constant:
    value: Any = constant.value
    if constant.kind not in NUMBERS or kind not in NUMBERS:
        if constant.kind is kind:
            return constant
    elif isinstance(value, int) and abs(value) > sys.float_info.max:
        raise LocatedError(origin.at, "this number is too large")
    elif kind is Kind.FLOAT:
        return Constant(kind, float(value))
    elif kind is Kind.BOOL:
        if value in (0, 1):
            return Constant(kind, bool(value))
    elif kind is Kind.SCALAR and isinstance(value, bool | float):
        return Constant(kind, value)
    elif isinstance(value, int) or value.is_integer():
        if not -_RANGES[kind] <= value < _RANGES[kind]:
            raise LocatedError(origin.at, f"this number does not fit the type {kind.value}")
        return Constant(kind, int(value))
    raise LocatedError(origin.at, f"expected a value of type {kind.value}, but found {value!r}")

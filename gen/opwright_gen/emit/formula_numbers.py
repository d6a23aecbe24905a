"""How the numbers that a formula's attributes and literals give meet the elements' dtype."""

from __future__ import annotations

from collections.abc import Iterable

from opwright_gen.dtypes import DTYPES, FLOATS
from opwright_gen.emit.terms import Uniforms
from opwright_gen.formula.compile import Formula
from opwright_gen.formula.graph import COMPARISONS, Term, walk
from opwright_gen.model import Kind
from opwright_gen.spelling import python_name

VALUE = "value"
COMPARAND = "comparand"
_FLOAT32_RANGE = (2.0**-126, 3.4028234663852886e38)


def use_of(parent: Term, position: int) -> str:
    """What an operation does with one of its arguments: a comparand, or a C++ `UsedAs`."""
    if parent.op in COMPARISONS:
        return COMPARAND
    if parent.op in ("maximum", "minimum"):
        return "lower_limit" if parent.op == "maximum" else "upper_limit"
    if parent.op == "pow" and position == 1:
        return "exponent"
    test, number = parent.args[0], parent.args[position]
    if parent.op == "select" and test.op in ("<", "<=", ">", ">=") and number in test.args:
        # `low if x < low else x`, in any of its spellings.
        is_greater = (test.op[0] == "<") == (number is test.args[1])
        return "lower_limit" if is_greater == (position == 1) else "upper_limit"
    return VALUE


def fits_integers(constant: Term, dtypes: Iterable[str], use: str) -> bool:
    ranges = [DTYPES[each].range for each in dtypes if each not in FLOATS]
    if ranges:
        ranges.append((-(2**53), 2**53))  # a constant is written as a double
    is_negative_power = use == "exponent" and constant.amount < 0
    return not is_negative_power and all(low <= constant.amount <= high for low, high in ranges)


def is_beyond_float32(number: float) -> bool:
    low, high = _FLOAT32_RANGE
    return 0 < abs(number) < low or high < abs(number) < float("inf")


def maybe_beyond_float32(formula: Formula, uniforms: Uniforms) -> list[str]:
    """The numbers that meet elements and that float32 may not hold, as doubles."""
    if set(uniforms.dtypes).isdisjoint(FLOATS):
        return []

    def is_doubtful(term: Term) -> bool:
        if term.op == "constant":
            return is_beyond_float32(term.amount)
        if term.op == "attribute":
            kind = uniforms.signature.entry.by_name[str(term.value)].kind
            return kind in (Kind.FLOAT, Kind.SCALAR)
        return term.op not in ("number", "len")

    terms = walk((t for case in formula.cases for t in case.outputs), lambda term: term.uniform)
    numbers = (term for term in terms if term.uniform and not term.is_truth)
    return [uniforms.write(term).text for term in numbers if is_doubtful(term)]


def described(term: Term) -> str:
    """For an error about a number that does not fit."""
    names = [python_name(str(each.value)) for each in walk([term]) if each.op == "attribute"]
    if term.op == "attribute":
        return names[0]
    return f"a number made from {' and '.join(names)}" if names else "a number in the formula"

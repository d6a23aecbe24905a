"""The types of the expressions in list sizes and `invoke` arguments."""

from __future__ import annotations

from opwright_gen.constants import evaluate
from opwright_gen.diagnostics import LocatedError, suggest
from opwright_gen.model import ELEMENT_KIND, NUMBERS, Constant, Entry, Expression, Kind

_SIZED = {"size": Kind.INT64}
METHODS: dict[Kind, dict[str, Kind]] = {
    Kind.TENSOR: {
        "dims": Kind.INTS,
        "shape": Kind.INTS,
        "dtype": Kind.DTYPE,
        "place": Kind.PLACE,
        "numel": Kind.INT64,
    },
    Kind.TENSORS: _SIZED,
    **dict.fromkeys(ELEMENT_KIND, _SIZED),
}
_TRUTHS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||", "unary!")


def as_constant(expression: Expression, kind: Kind | None = None) -> Constant | None:
    """The expression's value, if it names no argument."""

    def is_fixed(node: Expression) -> bool:
        name = str(node.value)
        plain = node.operator == "name" and "::" not in name and not name.isupper()
        return not plain and node.operator != "method" and all(map(is_fixed, node.operands))

    return evaluate(expression, kind) if is_fixed(expression) else None


def kind_of(expression: Expression, entry: Entry) -> Kind:
    symbol, value, at = expression.operator, str(expression.value), expression.at
    if symbol == "name" and value in entry.by_name:
        return entry.by_name[value].kind
    if not any(name in entry.by_name for name in expression.names()):
        if constant := as_constant(expression):
            return constant.kind
    if symbol == "name":
        hint = suggest(value, entry.by_name)
        raise LocatedError(at, f"'{value}' is not an argument of '{entry.name}'{hint}")
    kinds = [kind_of(operand, entry) for operand in expression.operands]
    if symbol == "method":
        known = METHODS.get(kinds[0], {})
        if value not in known:
            raise LocatedError(at, f"a {kinds[0].value} has no '{value}()'{suggest(value, known)}")
        return known[value]
    if symbol == "[]" and kinds[0] is Kind.INTS and kinds[1] in (Kind.INT, Kind.INT64):
        return Kind.INT64
    if symbol == "list" and all(kind in (Kind.INT, Kind.INT64) for kind in kinds):
        return Kind.INTS
    if symbol in ("call", "[]", "list", "<<", ">>") or any(kind not in NUMBERS for kind in kinds):
        raise LocatedError(at, "only arithmetic on numbers, sizes and shapes is supported here")
    if symbol in _TRUTHS:
        return Kind.BOOL
    # A Scalar may hold a float, so arithmetic on one is not done in integers.
    is_real = Kind.FLOAT in kinds or Kind.SCALAR in kinds
    return Kind.FLOAT if is_real else Kind.INT64

"""The bit operators, which mean one thing for truths, one for integers and one for floats."""

from __future__ import annotations

from opwright_gen.formula.graph import Graph, Term, walk
from opwright_gen.model import Entry, Kind

_ON_TRUTHS = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "!=", "bitwise_not": "not"}
_MEANT = {
    "bitwise_and": "; join tests with 'and'",
    "bitwise_or": "; join tests with 'or'",
    "bitwise_xor": "; write a power as '**'",
    "bitwise_not": "; negate a test with 'not'",
}


def _are_tests(op: str, args: list[Term]) -> bool:
    return op in _ON_TRUTHS and all(arg.is_truth for arg in args)


def bit_fault(graph: Graph, entry: Entry, op: str, args: list[Term]) -> str | None:
    """Why the entry's formula cannot have the operation, if it cannot."""
    if op == "logical_right_shift" and all(arg.uniform for arg in args):
        return "needs a tensor, as a number has no width; write '>>'"
    if _are_tests(op, args) or not entry.computes_floats:
        return None

    def may_be_real(term: Term) -> bool:
        if term.op == "attribute":
            return entry.by_name[str(term.value)].kind is Kind.FLOAT
        # With named axes, floats are all that integer tensors can be read as.
        is_readable = term.is_exact or (graph.input_axes and op != "bitwise_xor")
        return term.op == "input" and not is_readable

    if op == "logical_right_shift" or any(map(may_be_real, walk(args))):
        return f"works on bits, so 'dtypes' must have no floats{_MEANT.get(op, '')}"
    return None


def bit_term(graph: Graph, entry: Entry, op: str, args: list[Term]) -> Term:
    f, a, b = graph.apply, args[0], args[-1]
    if _are_tests(op, args):
        return f(_ON_TRUTHS[op], *args)
    has_width = not (entry.computes_floats or (a.uniform and b.uniform))
    if op == "bitwise_not" and not has_width:
        return f("bitwise_xor", a, -1)
    if op == "bitwise_left_shift" and not has_width:
        return f("detach", f("*", a, f("pow", 2, b)))
    if op == "bitwise_right_shift" and not has_width:
        unit = f("pow", 2, b)
        # An attribute may have more digits than a float.
        return f("floor_divide", a, unit) if a.uniform else f("floor", f("/", a, unit))
    return f(op, *args)

"""The axes along which ranks may each compute a run of a formula, with no word between them.

An output that has the axis must need only its own run. One that lacks it must be the sum of what
the ranks compute.
"""

from __future__ import annotations

import enum

from opwright_gen.formula.compile import Formula
from opwright_gen.formula.graph import Term, walk
from opwright_gen.formula.shapes import Shapes
from opwright_gen.model import Entry


class _Share(enum.Enum):
    """What one rank has of a term."""

    OWN = "the true value, for its run"
    ADDEND = "one addend of the true value"
    WRONG = "neither"


def splitting_axes(entry: Entry, formula: Formula, shapes: Shapes) -> set[str]:
    fixed = set(shapes.rules)
    fixed.update(str(t.value) for rule in shapes.rules.values() for t in rule if t.kind == "size")
    for shape in shapes.tensors.values():
        fixed.update(axis for dim in shape.dims if len(dim) > 1 for axis in dim)
    terms = walk([*formula.outputs, *(check.worst for check in formula.checks)])
    for term in terms:
        if term.op in ("position", "len"):
            fixed.add(str(term.value))
        for subscript, _ in term.subscripts if term.op == "read" else term.targets:
            fixed.update([subscript.axis, *dict(subscript.steps)])

    def splits(axis: str) -> bool:
        shares: dict[Term, _Share] = {}
        for term in terms:
            shares[term] = _share_of(term, [shares[arg] for arg in term.args], axis)
        # Each rank checks its own indices.
        tested = (c.worst.args[0] if c.worst.op == "amax" else c.worst for c in formula.checks)
        if any(shares[term] is not _Share.OWN for term in tested):
            return False
        for output, term, cast in zip(entry.outputs, formula.outputs, formula.casts, strict=True):
            if axis in shapes.of(output.name).axes:
                if shares[term] is not _Share.OWN:
                    return False
            elif cast or not (shares[term] is _Share.ADDEND or term.is_constant(0)):
                return False
        return True

    return set(filter(splits, set(shapes.axes) - fixed))


def _share_of(term: Term, shares: list[_Share], axis: str) -> _Share:
    own, addend, wrong = _Share.OWN, _Share.ADDEND, _Share.WRONG
    if term.fold and axis in term.over:
        return addend if term.fold == "sum" and set(shares) == {own} else wrong
    if all(each is own for each in shares):
        return own
    if wrong in shares or axis in term.axes:
        return wrong
    adds = [s is addend or arg.is_constant(0) for s, arg in zip(shares, term.args, strict=True)]
    is_linear = (
        (term.op in ("+", "-", "neg", "sum", "detach") and all(adds))
        or (term.op == "*" and own in shares)
        or (term.op == "/" and shares[1] is own)
        or (term.op == "select" and shares[0] is own and all(adds[1:]))
    )
    return addend if is_linear else wrong

"""Finds where a value inside a formula may leave the dtype's range although the result would not.

A kernel watches such a formula's results, and the values whose overflow would not show in them,
and computes the elements that went wrong again in a wider type. Most formulas need no watching.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Set
from typing import NamedTuple

from opwright_gen.formula.graph import COMPARISONS, DIVISIONS, Graph, Term, walk


class Reach(NamedTuple):
    """How large and how small a term can be, as powers of the dtype's own limits."""

    up: float
    down: float


_MODERATE = Reach(0, 0)
# An attribute is taken to be moderate, but may push an extreme input over the edge.
_ATTRIBUTE = Reach(0.01, 0.01)
_INPUT = Reach(1, 1)
_BOUNDED = ("sin", "tan", "tanh", "asin", "atan", "atanh", "erf")
_DECAYING = ("decay", "sigmoid", "erfc", "normal_cdf", "normal_pdf")
_LOGARITHMS = ("log", "log2", "log10")
# These fall off as a power does.
_FADING = ("trigamma", "polygamma", "i0e", "i1e")
_SHRINKING = (*_LOGARITHMS, "log1p", "sqrt", "rsqrt", "asinh", "acosh", "pow", "atan2", "digamma")
_MAGNIFYING = (*_LOGARITHMS, "sqrt", "rsqrt", "pow", "lgamma")
_SCALING = ("*", "/", "neg", "abs", "detach", "recall")
# These can make a finite number of an infinity.
_HIDING = (*_BOUNDED, *_DECAYING, *COMPARISONS, "exp", "expm1", "minimum", "maximum")


class Risk(NamedTuple):
    exists: bool
    # Inner terms to watch, besides the results.
    hidden: frozenset[Term]
    # Terms that may underflow, and that a root, a power or a logarithm would then bring back.
    faint: tuple[Term, ...]
    # Terms that may be wrong, as something under them has overflowed.
    spoilt: frozenset[Term]


def overflow_risk(roots: Iterable[Term], gradients: Set[str]) -> Risk:
    """`gradients` names the incoming ones, which are taken to be moderate."""
    reach: dict[Term, Reach] = {}
    spoilt: set[Term] = set()
    hidden: set[Term] = set()
    faint: list[Term] = []
    for term in walk(roots, lambda each: each.uniform):
        if term.uniform:
            reach[term] = _MODERATE if term.op == "constant" else _ATTRIBUTE
        elif term.is_exact:
            reach[term] = _MODERATE
        elif term.op == "input":
            reach[term] = _MODERATE if term.value in gradients else _INPUT
        else:
            args = [reach[arg] for arg in term.args]
            reach[term] = _reach(term, args)
            if _needs_range(term, args, bool(gradients)) or spoilt.intersection(term.args):
                spoilt.add(term)
            if term.op in _MAGNIFYING and args[0].down > 1:
                faint.append(term.args[0])
            divisors = {"/": term.args[1:], "rsqrt": term.args, "pow": term.args[:1]}
            divisors |= dict.fromkeys(("atan2", *DIVISIONS, *_FADING), term.args)
            hidden.update(a for a in divisors.get(term.op, ()) if reach[a].up > 1 or a in spoilt)
            if term.op in _HIDING:
                hidden.update(spoilt.intersection(term.args))
    return Risk(
        bool(spoilt or faint), frozenset(hidden), tuple(dict.fromkeys(faint)), frozenset(spoilt)
    )


def magnified_sums(roots: Iterable[Term]) -> set[Term]:
    """Those that are under a root or a logarithm, or that divide, with nothing added to them."""
    found: set[Term] = set()
    for term in walk(roots):
        if term.op == "/" or term.op in _MAGNIFYING:
            scaled = walk([term.args[term.op == "/"]], lambda each: each.op not in _SCALING)
            found.update(each for each in scaled if each.fold == "sum")
    return found


def overflow_alarm(graph: Graph, root: Term, spoilt: Set[Term]) -> Term:
    """A term that is not finite where `root` is spoilt. An infinite mask does not show in it."""
    alarms: dict[Term, Term] = {}
    for term in walk([root], lambda each: each not in spoilt):
        culprits = [arg for arg in term.args if arg in spoilt]
        if term not in spoilt or term.is_truth:
            alarms[term] = graph.constant(0)
        elif term.op == "select":
            alarms[term] = graph.select(term.args[0], *(alarms[arg] for arg in term.args[1:]))
        else:
            alarms[term] = (
                alarms[culprits[0]] if term.op in ("+", "-") and len(culprits) == 1 else term
            )
    return alarms[root]


def underflow_alarm(graph: Graph, faint: Term) -> Term:
    """A term that overflows where `faint` underflows, but not where its factors make it zero."""
    f = graph.apply
    is_zero: dict[Term, Term] = {}
    for term in walk([faint], lambda each: each.uniform or each.is_truth):
        if term.is_truth:
            continue
        if term.uniform:
            is_zero[term] = f("==", term, 0)
        elif term.op == "select":
            is_zero[term] = graph.select(term.args[0], *(is_zero[a] for a in term.args[1:]))
        elif term.op in ("exp", *_DECAYING):
            is_zero[term] = graph.constant(False)
        elif term.op in ("*", "+", "-"):
            is_zero[term] = f("or" if term.op == "*" else "and", *(is_zero[a] for a in term.args))
        elif term.op in ("/", "neg", "abs", "sqrt", "pow"):
            is_zero[term] = is_zero[term.args[0]]
        else:
            is_zero[term] = f("==", term, 0)
    return f("/", 1, graph.select(is_zero[faint], 1, faint))


def _reach(term: Term, args: list[Reach]) -> Reach:
    op, a, b = term.op, args[0], args[-1]
    if term.is_truth:
        return _MODERATE
    if op == "*":
        return Reach(a.up + b.up, a.down + b.down)
    if op == "/":
        return Reach(a.up + b.down, a.down + b.up)
    if op in DIVISIONS:
        return Reach(b.up, a.down) if op == "remainder" else Reach(a.up + b.down, 0)
    if op in ("+", "-"):
        return Reach(max(a.up, b.up), min(a.down, b.down))
    if op in ("select", "minimum", "maximum"):
        return Reach(max(each.up for each in args), max(each.down for each in args))
    if op in ("neg", "detach", "abs", "floor", "ceil", "round", "trunc", "copysign"):
        return a
    if op in ("lgamma", "digamma"):
        return Reach(a.up + _ATTRIBUTE.up if op == "lgamma" else a.down, 0)
    if op in ("trigamma", "polygamma"):
        return Reach(2 * b.down, b.up) if op == "trigamma" else Reach(math.inf, math.inf)
    if op in ("i0e", "i1e"):
        return Reach(0, max(a.up / 2, a.down if op == "i1e" else 0))
    if op in ("sqrt", "rsqrt"):
        return Reach(a.up / 2, a.down / 2) if op == "sqrt" else Reach(a.down / 2, a.up / 2)
    if op in ("exp", "pow"):
        return Reach(0 if op == "exp" and _is_negative(term.args[0]) else math.inf, math.inf)
    if op in ("expm1", "sinh", "cosh", "i0", "i1"):
        return Reach(math.inf, 0 if op in ("cosh", "i0") else a.down)
    if op in _DECAYING:
        return Reach(0, math.inf)
    return Reach(0, a.down) if op in (*_BOUNDED, "log1p", "asinh", "erfinv") else _MODERATE


def _is_negative(term: Term) -> bool:
    """Recognises -abs(u), -u * u, and the smaller of u and -u."""
    if term.op == "neg":
        inner = term.args[0]
        return inner.op == "abs" or (inner.op == "*" and inner.args[0] is inner.args[1])
    if term.op != "select":
        return False
    test, a, b = term.args
    is_mirrored = (a.op == "neg" and a.args[0] is b) or (b.op == "neg" and b.args[0] is a)
    return is_mirrored and test.op == ">" and test.args[0] is b and test.args[1].is_constant(0)


def _base(term: Term) -> Term:
    """x, for a power of x that has been multiplied out."""
    if term.op != "*":
        return term
    a, b = term.args
    base = _base(a)
    return base if a is b or base is b else term


def _needs_range(term: Term, args: list[Reach], is_gradient: bool) -> bool:
    """Whether the operation could bring an operand from beyond the range back into it."""
    op, a, b = term.op, args[0], args[-1]
    if op == "*":
        shrinks = (a.up > 1 and b.down > 0) or (b.up > 1 and a.down > 0)
        return shrinks and _base(term) is term
    if op == "/":
        return b.up > 1 or b.down > 1 or (a.up > 1 and b.up > 0)
    if op in DIVISIONS:
        return a.up > 1 or b.up > 1 or b.down > 1
    if op in _FADING:
        return b.up > 1
    if op in ("+", "-") and is_gradient:
        # Nearly every gradient is a sum of products, which seldom cancel from beyond the range.
        return a.up > 1 and b.up > 1 and math.inf in (a.up, b.up)
    if op in ("+", "-", *COMPARISONS):
        return a.up > 1 and b.up > 1
    if op in (*_LOGARITHMS, "rsqrt") and a.down > 1:
        return True
    return op in _SHRINKING and (a.up > 1 or (op == "atan2" and b.up > 1))

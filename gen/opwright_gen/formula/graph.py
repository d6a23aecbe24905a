"""Formulas as graphs in which equal terms are one node.

Simplification here never changes a result: `x * 0` and `x + 0` are left alone, for the sake of NaN
and signed zeros. A constant is a float, unless it is an integer that no float holds.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from opwright_gen import limits

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
PREDICATES = ("isnan", "isinf", "isfinite")
_TRUTHS = (*COMPARISONS, *PREDICATES, "and", "or", "not", "absent", "matches", "idle")
_FOLDS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
    "sqrt": math.sqrt,
    "log": math.log,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "not": operator.not_,
}
_LARGEST_EXPANDED_POWER = 8
_EXACT_BITS = 128


def _fold(op: str, values: list[float]) -> float | None:
    """Arithmetic on whole numbers is exact. Infinities and NaNs are left to C++."""
    if all(abs(each) < 2**_EXACT_BITS and each == int(each) for each in values):
        whole = [int(each) for each in values]
        if op == "pow" and 0 <= whole[1] <= _EXACT_BITS and abs(whole[0] ** whole[1]) < 2**1000:
            return int(whole[0] ** whole[1])
        # Zero is left to floats, which know its sign.
        if op in ("+", "-", "*") and (exact := _FOLDS[op](*whole)):
            return exact
    try:
        return _FOLDS[op](*values) if op in _FOLDS else None
    except (ArithmeticError, ValueError):
        return None


class TooLargeError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Term:
    """A "constant", an "input", an "attribute", or an operation on other terms."""

    op: str
    args: tuple[Term, ...]
    value: object
    is_truth: bool
    # The same for every element, as it depends on no tensor's data.
    uniform: bool
    # Terms are numbered as they are made, so each comes after its arguments.
    index: int
    depth: int

    def is_constant(self, value: float) -> bool:
        return self.op == "constant" and self.value == value

    @property
    def amount(self) -> float:
        """A constant's value."""
        assert isinstance(self.value, int | float)
        return self.value


class Graph:
    def __init__(self) -> None:
        self._terms: dict[tuple[object, ...], Term] = {}
        self._steps = 0

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > limits.FORMULA_STEPS:
            raise TooLargeError

    def intern(self, op: str, args: tuple[Term, ...], value: object, is_truth: bool) -> Term:
        self.count_step()
        key = (op, args, repr(value), is_truth)
        if key not in self._terms:
            uniform = op != "input" and all(arg.uniform for arg in args)
            depth = 1 + max((arg.depth for arg in args), default=0)
            self._terms[key] = Term(op, args, value, is_truth, uniform, len(self._terms), depth)
        return self._terms[key]

    def constant(self, value: float) -> Term:
        is_truth = isinstance(value, bool)
        is_kept = is_truth or (isinstance(value, int) and float(value) != value)
        return self.intern("constant", (), value if is_kept else float(value), is_truth)

    def leaf(self, op: str, value: object, is_truth: bool = False) -> Term:
        return self.intern(op, (), value, is_truth)

    def number(self, term: Term | float) -> Term:
        if not isinstance(term, Term):
            return self.constant(term)
        if not term.is_truth:
            return term
        if term.op == "constant":
            return self.constant(1.0 if term.value else 0.0)
        return self.intern("number", (term,), None, False)

    def truth(self, term: Term) -> Term:
        return term if term.is_truth else self.apply("!=", term, 0)

    def select(self, test: Term, if_true: Term | float, if_false: Term | float) -> Term:
        test = self.truth(test)
        a, b = (
            each if isinstance(each, Term) else self.constant(each) for each in (if_true, if_false)
        )
        if a.is_truth != b.is_truth:
            a, b = self.number(a), self.number(b)
        if test.op == "constant" or a is b:
            return a if test.value else b
        if test.op == "not":
            return self.select(test.args[0], b, a)
        return self.intern("select", (test, a, b), None, a.is_truth)

    def apply(self, op: str, *operands: Term | float) -> Term:
        if op in ("and", "or", "not"):
            args = tuple(self.truth(each) for each in operands if isinstance(each, Term))
        else:
            args = tuple(map(self.number, operands))
        if all(arg.op == "constant" for arg in args):
            if (folded := _fold(op, [arg.amount for arg in args])) is not None:
                return self.constant(folded)
        return self._simplify(op, args) or self.intern(op, args, None, op in _TRUTHS)

    def _simplify(self, op: str, args: tuple[Term, ...]) -> Term | None:
        a, b = args[0], args[-1]
        if op in ("neg", "not") and a.op == op:
            return a.args[0]
        if op == "*":
            for factor, other in ((a, b), (b, a)):
                if factor.is_constant(1) or factor.is_constant(-1):
                    return other if factor.is_constant(1) else self.apply("neg", other)
        if op == "/" and b.is_constant(1):
            return a
        if op == "+" and a is b:
            return self.apply("*", 2, a)
        if op in ("+", "-") and b.op == "neg":
            return self.apply("-" if op == "+" else "+", a, b.args[0])
        if op in ("and", "or"):
            for known, other in ((a, b), (b, a)):
                if known.op == "constant":
                    return other if known.value == (op == "and") else known
        if op == "pow" and isinstance(b.value, float) and b.op == "constant":
            return self._constant_power(a, b.value)
        return None

    def _constant_power(self, base: Term, exponent: float) -> Term | None:
        if abs(exponent) == 0.5:
            return self.apply("sqrt" if exponent > 0 else "rsqrt", base)
        if exponent in (0, 1):
            return base if exponent else self.constant(1)
        if exponent == -1:
            return self.apply("/", 1, base)
        if exponent.is_integer() and abs(exponent) <= _LARGEST_EXPANDED_POWER:
            # Kept whole until it is differentiated, as n * x ** (n - 1) is the shorter derivative.
            return self.intern("power", (base,), int(exponent), False)
        return None

    def multiply_out(self, base: Term, exponent: int) -> Term:
        if exponent < 0:
            return self.multiply_out(self.apply("/", 1, base), -exponent)
        if exponent == 1:
            return base
        half = self.multiply_out(base, exponent // 2)
        square = self.apply("*", half, half)
        return self.apply("*", square, base) if exponent % 2 else square

    def rewrite(
        self, roots: Iterable[Term], replace: Callable[[Term, tuple[Term, ...]], Term | None]
    ) -> list[Term]:
        """Rebuilds terms from the bottom. `replace` gets each with its rebuilt arguments."""
        roots = list(roots)
        done: dict[Term, Term] = {}
        for term in walk(roots):
            args = tuple(done[arg] for arg in term.args)
            done[term] = replace(term, args) or self._rebuild(term, args)
        return [done[root] for root in roots]

    def _rebuild(self, term: Term, args: tuple[Term, ...]) -> Term:
        if args == term.args:
            return term
        if term.op == "select":
            return self.select(*args)
        return self.number(args[0]) if term.op == "number" else self.apply(term.op, *args)


def walk(roots: Iterable[Term], stop: Callable[[Term], bool] = lambda _: False) -> list[Term]:
    """Every term under `roots`, each after its arguments. It does not go below a `stop`."""
    order: list[Term] = []
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        term, expanded = stack.pop()
        if expanded:
            order.append(term)
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            if not stop(term):
                stack += [(arg, False) for arg in reversed(term.args)]
    return order

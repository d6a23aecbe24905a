"""Formulas as graphs in which equal terms are one node.

Simplification here never changes a result: `x * 0` and `x + 0` are left alone, for the sake of NaN
and signed zeros. A constant is a float, unless it is an integer that no float holds.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from opwright_gen import limits

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
PREDICATES = ("isnan", "isinf", "isfinite")
_TRUTHS = (*COMPARISONS, *PREDICATES, "and", "or", "not", "absent", "matches", "idle", "unused")
# The axis that stands for `...`.
GROUP = "..."
REDUCTIONS = ("sum", "mean", "amax", "amin", "logsumexp")
# An element of these comes from other positions than its own.
ACROSS = (*REDUCTIONS, "softmax", "softmax_by", "product", "read", "scatter", "scan")
# These vary from element to element, whatever their arguments are.
_VARYING = ("input", "position", "read", "scatter", "state", "loop")
DIVISIONS = ("remainder", "floor_divide")
BIT_OPERATORS = ("bitwise_and", "bitwise_or", "bitwise_xor")
# Floats have none of these, and the parser spells them otherwise.
SHIFTS = ("bitwise_left_shift", "bitwise_right_shift", "logical_right_shift")
# These keep positions exact.
_ON_POSITIONS = (
    *("+", "-", "*", "/", "neg", "abs", "minimum", "maximum", "floor", "ceil", "round", "trunc"),
    *("select", "power", "detach", "sum", "mean", "amax", "amin", "read", "scatter"),
    *DIVISIONS,
    *BIT_OPERATORS,
)
_NO_AXES = frozenset[str]()
_FOLDS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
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
_WHOLE_FOLDS: dict[str, Callable[..., int]] = {
    "remainder": operator.mod,
    "floor_divide": operator.floordiv,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_LARGEST_EXPANDED_POWER = 8
_EXACT_BITS = 128


def _fold(op: str, values: list[float]) -> float | None:
    """Arithmetic on whole numbers is exact. Infinities and NaNs are left to C++."""
    if all(abs(each) < 2**_EXACT_BITS and each == int(each) for each in values):
        whole = [int(each) for each in values]
        if op == "pow" and 0 <= whole[1] <= _EXACT_BITS and abs(whole[0] ** whole[1]) < 2**1000:
            return int(whole[0] ** whole[1])
        if op in _WHOLE_FOLDS and (whole[1] or op not in DIVISIONS):
            return _WHOLE_FOLDS[op](*whole)
        # Zero is left to floats, which know its sign.
        if op in ("+", "-", "*") and (exact := _FOLDS[op](*whole)):
            return exact
    try:
        return _FOLDS[op](*values) if op in _FOLDS else None
    except (ArithmeticError, ValueError):
        return None


class TooLargeError(Exception):
    pass


class Subscript(NamedTuple):
    """Where a read is on one axis: at an index, or at an offset plus these positions."""

    axis: str
    # Each an axis and its sign. No other subscript has the first.
    steps: tuple[tuple[str, int], ...] = ()


class Scatter(NamedTuple):
    """Its term's arguments are the operand, and an index for each axis in `onto`."""

    fold: str
    over: tuple[str, ...]
    onto: tuple[str, ...]


class State(NamedTuple):
    name: str
    axes: tuple[str, ...]


class Loop(NamedTuple):
    axis: str
    is_backwards: bool
    states: tuple[State, ...]


@dataclass(frozen=True, eq=False)
class Term:
    """A "constant", "input", "attribute", "position" or "len", or an operation on other terms.

    Some operations have no spelling in formulas: "recall" and "decay" (lower_axes.py), "gate" and
    "product" (reach.py), "state", "loop" and "scan" (loops.py), and the tests "idle" and "unused"
    of an incoming gradient.
    """

    op: str
    args: tuple[Term, ...]
    value: object
    is_truth: bool
    # The same for every element, as it depends on no tensor's data.
    uniform: bool
    # Terms are numbered as they are made, so each comes after its arguments.
    index: int
    depth: int
    # The named axes that it varies along.
    axes: frozenset[str] = _NO_AXES
    # Made of positions, and so computed in double whatever the kernel's dtype.
    is_exact: bool = False
    # Made from a recurrence's earlier positions, and so computed inside its loop.
    is_open: bool = False

    @property
    def over(self) -> tuple[str, ...]:
        """The axes that a reduction, a softmax or a scatter goes over."""
        assert isinstance(self.value, tuple)
        return self.value.over if isinstance(self.value, Scatter) else self.value

    @property
    def fold(self) -> str | None:
        """How it joins its operand's elements, if it is a sum or an extreme of any kind."""
        if isinstance(self.value, Scatter):
            return self.value.fold
        return self.op if self.op in ("sum", "amax", "amin") else None

    @property
    def targets(self) -> list[tuple[Subscript, Term]]:
        """Where a scatter puts each element, as a read of its result would say it."""
        onto = self.value.onto if isinstance(self.value, Scatter) else ()
        return list(zip(map(Subscript, onto), self.args[1:], strict=False))

    @property
    def loop(self) -> Loop:
        assert isinstance(self.value, Loop)
        return self.value

    @property
    def subscripts(self) -> list[tuple[Subscript, Term]]:
        """A read's, each with its index or its offset."""
        assert isinstance(self.value, tuple)
        return list(zip(self.value, self.args[1:], strict=True))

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
        # Each input's axes, if they are named, and the inputs that hold positions.
        self.input_axes: dict[str, frozenset[str]] = {}
        self.indices: set[str] = set()
        # Whether the author wrote `detach`. Ours only steady a sum, and change no derivative.
        self.is_detached_by_author = False
        # What the test `floating` gives in the formula being parsed, and whether one has read it.
        self.floating = True
        self.tests_floating = False

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > limits.FORMULA_STEPS:
            raise TooLargeError

    def restart_count(self) -> None:
        self._steps = 0

    def intern(self, op: str, args: tuple[Term, ...], value: object, is_truth: bool) -> Term:
        self.count_step()
        key = (op, args, repr(value), is_truth)
        if key not in self._terms:
            uniform = op not in _VARYING and all(a.uniform for a in args)
            depth = 1 + max((arg.depth for arg in args), default=0)
            term = Term(op, args, value, is_truth, uniform, len(self._terms), depth)
            if self.input_axes and not uniform:
                is_open = op == "state" or (op != "loop" and any(a.is_open for a in args))
                axes, is_exact = self._axes_of(term), self._is_exact(term)
                term = replace(term, axes=axes, is_exact=is_exact, is_open=is_open)
            self._terms[key] = term
        return self._terms[key]

    def _axes_of(self, term: Term) -> frozenset[str]:
        if term.op == "input":
            return self.input_axes[str(term.value)]
        if term.op == "position":
            return frozenset([str(term.value)])
        if term.op == "read":
            kept = term.args[0].axes.difference(each.axis for each, _ in term.subscripts)
            return kept.union(*(at.axes.union(dict(each.steps)) for each, at in term.subscripts))
        if isinstance(term.value, State):
            return frozenset(term.value.axes)
        if term.op == "scan" and isinstance(term.value, int):
            return frozenset(term.args[0].loop.states[term.value].axes)
        axes = _NO_AXES.union(*(arg.axes for arg in term.args))
        if isinstance(term.value, Scatter):
            return axes.difference(term.over).union(term.value.onto)
        return axes.difference(term.over) if term.op in (*REDUCTIONS, "product") else axes

    def _is_exact(self, term: Term) -> bool:
        if not term.args:
            return term.op == "position" or term.value in self.indices
        args = term.args[:1] if term.op in ("read", "scatter") else term.args[term.op == "select" :]
        numbers = [arg.is_exact for arg in args if not arg.uniform]
        return term.op in _ON_POSITIONS and bool(numbers) and all(numbers)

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

    def size(self, axes: Iterable[str]) -> Term:
        """The number of positions on these axes together."""
        count = self.constant(1)
        for axis in sorted(axes):
            count = self.apply("*", count, self.leaf("len", axis))
        return count

    def reduce(self, op: str, operand: Term, axes: Iterable[str]) -> Term:
        """Or a softmax. The operand is the same all along those of the axes that it lacks."""
        f, axes = self.apply, frozenset(axes)
        if op == "all":
            return f("not", self.reduce("any", f("not", operand), axes))
        if op == "any":
            operand = self.truth(operand)
            return f("!=", self.reduce("sum", operand, axes), 0) if axes else operand
        result = operand = self.number(operand)
        if own := axes & operand.axes:
            result = self.intern(op, (operand,), tuple(sorted(own)), False)
        if axes == own or op in ("amax", "amin") or (op == "sum" and operand.is_constant(0)):
            return result
        count = self.size(axes - own)
        if op == "softmax":
            return f("/", result if own else f("exp", f("-", operand, operand)), count)
        if op == "logsumexp":
            return f("+", result, f("log", count))
        if op == "sum":
            return self.select(f("==", count, 0), 0, f("*", result, count))
        return self.select(f("==", count, 0), math.nan, result)

    def read(self, operand: Term, subscripts: Iterable[tuple[Subscript, Term]]) -> Term:
        """The operand at other positions. It is zero outside its axes."""
        pairs = list(subscripts)
        if not pairs:
            return operand
        args = (operand, *(term for _, term in pairs))
        return self.intern("read", args, tuple(each for each, _ in pairs), operand.is_truth)

    def scatter(
        self, fold: str, operand: Term, over: Iterable[str], indices: Iterable[tuple[str, Term]]
    ) -> Term:
        """Folds each element into the place that the indices name. It skips a place outside."""
        onto, terms = zip(*indices, strict=True)
        value = Scatter(fold, tuple(sorted(over)), onto)
        return self.intern("scatter", (self.number(operand), *terms), value, False)

    def stand_in(self, term: Term) -> Term:
        """An input that is like the term, for a loop that reads the term from memory."""
        name = f"#{term.index}"
        self.input_axes[name] = term.axes
        if term.is_exact:
            self.indices.add(name)
        return self.leaf("input", name, term.is_truth)

    def gate(self, test: Term, term: Term) -> Term:
        """The term itself, through which a gradient passes only where the test holds."""
        return self.intern("gate", (test, term), None, False)

    def expect(self, value: Term, test: Term, message: str) -> Term:
        """A number made of attributes, which raises unless the test holds."""
        value, test = self.number(value), self.truth(test)
        if test.is_constant(True):
            return value
        return self.intern("expect", (value, test), message, False)

    def _simplify(self, op: str, args: tuple[Term, ...]) -> Term | None:
        a, b = args[0], args[-1]
        if op in ("neg", "not") and a.op == op:
            return a.args[0]
        if op == "*":
            for factor, other in ((a, b), (b, a)):
                if factor.is_constant(1) or factor.is_constant(-1):
                    return other if factor.is_constant(1) else self.apply("neg", other)
        if (op == "/" and b.is_constant(1)) or (op == "detach" and a.uniform):
            return a
        if op == "+" and a is b:
            return self.apply("*", 2, a)
        if op in ("+", "-") and b.op == "neg":
            return self.apply("-" if op == "+" else "+", a, b.args[0])
        if op in ("and", "or"):
            if a is b:
                return a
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
        self,
        roots: Iterable[Term],
        change: Callable[[Term, tuple[Term, ...]], Term | None],
        stop: Callable[[Term], bool] = lambda _: False,
    ) -> list[Term]:
        """Rebuilds terms from the bottom. `change` gets each with its rebuilt arguments."""
        roots = list(roots)
        done: dict[Term, Term] = {}
        for term in walk(roots, stop):
            args = term.args if stop(term) else tuple(done[arg] for arg in term.args)
            done[term] = change(term, args) or self.rebuild(term, args)
        return [done[root] for root in roots]

    def rebuild(self, term: Term, args: tuple[Term, ...]) -> Term:
        if args == term.args:
            return term
        if term.op == "select":
            return self.select(*args)
        if term.op in (*REDUCTIONS, "softmax"):
            return self.reduce(term.op, args[0], term.over)
        if term.value is not None:
            return self.intern(term.op, args, term.value, term.is_truth)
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

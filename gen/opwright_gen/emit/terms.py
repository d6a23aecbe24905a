"""Writes formula terms as C++ statements: a variable for each shared term, the rest in line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opwright_gen.dtypes import FLOATS
from opwright_gen.emit import cpp
from opwright_gen.emit.signature import Signature
from opwright_gen.emit.text import cpp_string
from opwright_gen.formula.graph import COMPARISONS, Term, walk
from opwright_gen.model import Kind
from opwright_gen.spelling import Scope, python_name

ATOM = 9
_UNARY = 8
_LEVELS = {"*": 5, "/": 5, "+": 4, "-": 4, **dict.fromkeys(COMPARISONS, 3)}
_LONGEST_IN_LINE = 56
_WIDE = "math::Wide"
_DOUBLE_INTEGERS = 2**53


class Code(NamedTuple):
    text: str
    # How tightly it binds.
    level: int = ATOM

    def within(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


def call(function: str, args: Iterable[Code]) -> Code:
    return Code(f"{function}({', '.join(arg.text for arg in args)})")


def operation(op: str, args: list[Code]) -> Code | None:
    """The operations that C++ has an operator for."""
    if op == "neg":
        return Code(f"-{args[0].within(ATOM)}", _UNARY)
    if op not in _LEVELS:
        return None
    level = _LEVELS[op]
    return Code(f"{args[0].within(level)} {op} {args[1].within(level + 1)}", level)


def works_exactly(term: Term) -> bool:
    """Whether it takes its operands as doubles, as some are positions."""
    return term.is_exact or (term.op in COMPARISONS and any(arg.is_exact for arg in term.args))


def scalar_operation(op: str, args: list[Code], number_type: str) -> Code:
    if op == "detach":
        return args[0]
    if op == "not":
        return Code(f"!{args[0].within(ATOM)}", _UNARY)
    if op == "unused":
        return Code(f"{args[0].within(4)} == 0", _LEVELS["=="])
    if op == "idle":
        return call("both", [Code(f"{args[0].within(4)} == 0"), call("math::isnan", args[1:])])
    names = {"select": "select_value", "and": "both", "or": "either", "number": number_type}
    return operation(op, args) or call(names.get(op, f"math::{op}"), args)


class Block:
    """The statements of one C++ scope."""

    def __init__(self, scope: Scope, roots: Iterable[Term], prefix: str = "t") -> None:
        roots = list(roots)
        self.prefix = prefix
        self.scope = scope.copy()
        self.lines: list[str] = []
        self.uses = Counter(arg for term in walk(roots) for arg in term.args) + Counter(roots)

    def name(self, code: Code, type_name: str) -> Code:
        if code.text.isidentifier():
            return code
        name = self.scope.fresh(f"{self.prefix}{len(self.lines) + 1}")
        self.lines.append(f"const {type_name} {name} = {code.text};")
        return Code(name)

    def settle(self, term: Term, code: Code, type_name: str) -> Code:
        is_worth_a_name = self.uses[term] > 1 or len(code.text) > _LONGEST_IN_LINE
        return self.name(code, type_name) if term.args and is_worth_a_name else code


class Uniforms:
    """Terms that depend only on attributes. They are worked out once.

    That is in double, but for arithmetic on integers that a double may not hold.
    """

    def __init__(self, signature: Signature, block: Block, dtypes: Sequence[str] = ()) -> None:
        """`dtypes` are those of the elements that they meet, if not all of the function's."""
        self.signature = signature
        self.block = block
        self.done: dict[Term, Code] = {}
        self.wide: set[Term] = set()
        self.dtypes = dtypes or signature.function.dtypes
        self.has_integers = not set(self.dtypes) <= set(FLOATS)

    def write(self, root: Term) -> Code:
        """As a double or a bool."""
        for term in walk([root], lambda each: each in self.done):
            if term not in self.done:
                self.done[term] = self._settle(term)
        return call("double", [self.done[root]]) if root in self.wide else self.done[root]

    def exact(self, term: Term) -> Code:
        """In a type that holds it without rounding."""
        if term.op == "attribute":
            return Code(self.signature.names[str(term.value)])
        if term.op == "constant" and isinstance(term.value, int):
            return Code(f"{term.value}.0L")
        self.write(term)
        return self.done[term]

    def _needs_width(self, term: Term) -> bool:
        if term.op == "constant":
            return self.has_integers and abs(term.amount) >= _DOUBLE_INTEGERS
        if term.op != "attribute":
            return term in self.wide
        kind = self.signature.entry.by_name[str(term.value)].kind
        return kind is Kind.INT64 or (self.has_integers and kind in (Kind.INT, Kind.SCALAR))

    def _settle(self, term: Term) -> Code:
        has_small_side = term.op in COMPARISONS and any(
            arg.op == "constant" and abs(arg.amount) < _DOUBLE_INTEGERS for arg in term.args
        )
        is_wide = not has_small_side and any(map(self._needs_width, term.args))
        args = [
            self._widened(a) if is_wide and not a.is_truth else self.write(a) for a in term.args
        ]
        if is_wide and not term.is_truth:
            self.wide.add(term)
        type_name = "bool" if term.is_truth else _WIDE if is_wide else "double"
        return self.block.settle(term, self._spell(term, args), type_name)

    def _widened(self, term: Term) -> Code:
        return self.done[term] if term in self.wide else call(_WIDE, [self.exact(term)])

    def _spell(self, term: Term, args: list[Code]) -> Code:
        names, value = self.signature.names, term.value
        if term.op == "constant":
            text = cpp.number(term.amount if term.is_truth else float(term.amount))
            return Code(text, _UNARY if text[0] == "-" else ATOM)
        if term.op == "len" and (shapes := self.signature.function.shapes):
            return Code(f"double({self.signature.sizes}[{shapes.axes.index(str(value))}])")
        if term.op == "absent":
            return Code(f"!{names[str(value)]}", _UNARY)
        if term.op == "matches" and isinstance(value, tuple):
            return Code(f"{names[value[0]]} == {cpp_string(value[1])}", _LEVELS["=="])
        if term.op == "attribute":
            kind = self.signature.entry.by_name[str(value)].kind
            return Code(
                cpp.converted(names[str(value)], kind, Kind.BOOL if term.is_truth else Kind.FLOAT)
            )
        if term.op == "expect":
            return call("math::expect", [*args, Code(cpp_string(str(value)))])
        return scalar_operation(term.op, args, "double")

    def condition(self, tests: Iterable[tuple[Term, bool]]) -> str:
        parts = (
            self.write(test).within(3) if result else f"!{self.write(test).within(ATOM)}"
            for test, result in tests
        )
        return " && ".join(parts)

    def refuse_absent(self, refusals: Iterable[tuple[str, Term]]) -> None:
        for name, test in refusals:
            condition = self.write(test).text
            self.block.lines.append(f'if ({condition}) refuse_absent("{python_name(name)}");')

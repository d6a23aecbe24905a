"""Tokens and expressions of the small C++-like language inside the dialect's values."""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from functools import cached_property
from typing import NoReturn, TypeVar

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Position, Text
from opwright_gen.model import Expression

_T = TypeVar("_T")

_TOKEN = re.compile(
    r"""[A-Za-z_][A-Za-z0-9_]*(?:::[A-Za-z_][A-Za-z0-9_]*)*
      | (?:0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[fFlLuU]*
      | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*'
      | ->|<<|>>|<=|>=|==|!=|&&|\|\| | \S""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|[0-7]{1,3}|.)")
_NAMED_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_LETTERS = frozenset(string.ascii_letters + "_")
BOOLS = {"true": True, "false": False, "True": True, "False": False}
_PRECEDENCE = {
    operator: level
    for level, operators in enumerate(("||", "&&", "== !=", "< <= > >=", "<< >>", "+ -", "* /"), 1)
    for operator in operators.split()
}


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) > 1 and code[0] in "xu":
        value = int(code[1:], 16)
        return "\ufffd" if 0xD800 <= value <= 0xDFFF else chr(value)
    if code[0] in "01234567":
        return chr(int(code, 8))
    return _NAMED_ESCAPES.get(code, code if code in "\"'\\?" else match[0])


def _is_word(token: str) -> bool:
    return token[:1] in _LETTERS


class _Word(Text):
    """A token whose position is worked out only if a finding asks for it."""

    scanner: Scanner
    place: int

    @cached_property
    def at(self) -> Position:  # type: ignore[override]
        return self.scanner.position(self.place)


class Scanner:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.tokens: list[str] = [*_TOKEN.findall(text), ""]
        self.index = 0

    @property
    def next(self) -> str:
        """The next token, which is empty at the end."""
        return self.tokens[self.index]

    @cached_property
    def _starts(self) -> list[int]:
        starts = [match.start() for match in _TOKEN.finditer(self.text)]
        return [*starts, max(len(self.text.rstrip()) - 1, 0)]

    def position(self, index: int) -> Position:
        return self.text.at.moved(self._starts[index])

    @property
    def at(self) -> Position:
        return self.position(self.index)

    def fail(self, expected: str) -> NoReturn:
        found = f"'{self.next}'" if self.next else "the end of the value"
        raise LocatedError(self.at, f"expected {expected}, but found {found}")

    def accept(self, token: str) -> bool:
        if self.tokens[self.index] != token:
            return False
        self.index += 1
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"'{token}'")

    def finish(self, result: _T) -> _T:
        if self.next:
            self.fail("the end of the value")
        return result

    def word(self, what: str, qualified: bool = False) -> Text:
        token = self.tokens[self.index]
        if token[:1] not in _LETTERS or ("::" in token and not qualified):
            self.fail(what)
        if len(token) > limits.NAME_CHARACTERS:
            limit = limits.NAME_CHARACTERS
            raise LocatedError(self.at, f"this name is longer than the limit of {limit} characters")
        word = _Word(token)
        word.scanner = self
        word.place = self.index
        self.index += 1
        return word

    def separated(self, item: Callable[[], _T], closer: str) -> tuple[_T, ...]:
        """Items with commas between them, up to and including `closer`."""
        items = []
        tokens = self.tokens
        while tokens[self.index] != closer:
            items.append(item())
            if tokens[self.index] == ",":
                self.index += 1
            elif tokens[self.index] != closer:
                self.fail(f"',' or '{closer}'" if closer else "','")
        if closer:
            self.index += 1
        return tuple(items)

    def expression(self, depth: int = 0) -> Expression:
        test = self._binary(1, depth)
        if not self.accept("?"):
            return test
        if_true = self.expression(depth + 1)
        self.expect(":")
        return Expression("?", None, (test, if_true, self.expression(depth + 1)), test.at)

    def _binary(self, lowest: int, depth: int) -> Expression:
        left = self._operand(depth)
        while _PRECEDENCE.get(self.next, 0) >= lowest:
            operator, at = self.next, self.at
            self.index += 1
            depth += 1
            right = self._binary(_PRECEDENCE[operator] + 1, depth)
            left = Expression(operator, None, (left, right), at)
        return left

    def _operand(self, depth: int) -> Expression:
        at = self.at
        if depth > limits.EXPRESSION_DEPTH:
            limit = limits.EXPRESSION_DEPTH
            raise LocatedError(at, f"this expression is nested deeper than the limit of {limit}")
        if self.next in ("-", "+", "!"):
            operator = self.next
            self.index += 1
            return Expression(f"unary{operator}", None, (self._operand(depth + 1),), at)
        value = self._primary(depth)
        while self.next in (".", "[", "->") and self.tokens[self.index + 1] != "Tensor":
            depth += 1
            if self.accept("["):
                value = Expression("[]", None, (value, self.expression(depth)), at)
                self.expect("]")
                continue
            self.index += 1
            method = self.word("a method's name")
            self.expect("(")
            self.expect(")")
            value = Expression("method", method, (value,), method.at)
            if depth > limits.EXPRESSION_DEPTH:
                self.fail("a shorter chain of calls")
        return value

    def _primary(self, depth: int) -> Expression:
        token, at = self.next, self.at
        if self.accept("("):
            inner = self.expression(depth + 1)
            self.expect(")")
            return inner
        if token in ("{", "["):
            self.index += 1
            items = self.separated(lambda: self.expression(depth + 1), "}" if token == "{" else "]")
            return Expression("list", None, items, at)
        if _is_word(token) and token not in BOOLS:
            name = self.word("a name", qualified=True)
            if not self.accept("("):
                return Expression("name", name, (), at)
            args = self.separated(lambda: self.expression(depth + 1), ")")
            return Expression("call", name, args, at)
        value = self._literal(token)
        self.index += 1
        return Expression("literal", value, (), at)

    def _literal(self, token: str) -> object:
        if token in BOOLS:
            return BOOLS[token]
        if len(token) > 1 and token[0] in "\"'":
            return _ESCAPE.sub(_unescape, token[1:-1])
        if not re.match(r"\.?[0-9]", token) or len(token) > 400:
            self.fail("a value")
        if token[:2].lower() == "0x":
            return int(re.sub("[lLuU].*", "", token), 16)
        digits = token.rstrip("fFlLuU")
        if not digits.isdigit() or "f" in token.lower():
            return float(digits)
        return int(digits, 8 if re.fullmatch("0[0-7]+", digits) else 10)

"""Parses a composite's text, and finds each node's place in the YAML."""

from __future__ import annotations

import ast
import re
import warnings
from typing import NoReturn

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Text


class Lines:
    def __init__(self, text: Text) -> None:
        self.text = text
        self._lines = text.split("\n")
        if odd := re.search(r"[\0\r\f]", text):
            raise LocatedError(text.at.moved(odd.start()), f"a composite cannot hold {odd[0]!r}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text)
        except SyntaxError as error:
            hint = "; start the value with '|' to keep its lines" * ("\n" not in text.strip())
            offset = self._start(error.lineno or 1) + (error.offset or 1) - 1
            at = text.at.moved(max(0, min(offset, len(text.rstrip()) - 1)))
            raise LocatedError(at, f"invalid composite: {error.msg}{hint}") from None
        except (RecursionError, MemoryError, ValueError):
            raise LocatedError(text.at, "this composite is nested too deeply") from None
        self.statements = tree.body
        level: list[ast.AST] = [tree]
        for _ in range(limits.EXPRESSION_DEPTH):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            message = f"this composite is deeper than the limit of {limits.EXPRESSION_DEPTH}"
            raise LocatedError(text.at, message)

    def _start(self, number: int) -> int:
        return sum(len(line) + 1 for line in self._lines[: number - 1])

    def fail(self, node: ast.expr | ast.stmt | ast.keyword, message: str) -> NoReturn:
        # Python counts columns in bytes.
        before = self._lines[node.lineno - 1].encode()[: node.col_offset].decode(errors="ignore")
        raise LocatedError(self.text.at.moved(self._start(node.lineno) + len(before)), message)

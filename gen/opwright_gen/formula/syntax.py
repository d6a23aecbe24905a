"""Python's syntax, which formulas and `shapes` are written in."""

from __future__ import annotations

import ast
import functools
import re
import warnings

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Position, Text


# A formula is read again for each call of its op.
@functools.lru_cache(maxsize=1024)
def syntax_tree(text: Text, key: str = "formula") -> ast.expr:
    """Parses on one line, so that a node's column is its offset in the text."""
    flat = re.sub(r"\s", " ", re.sub(r"#.*", lambda comment: " " * len(comment[0]), text))
    if odd := re.search(r"[^ -~]", flat):
        raise LocatedError(text.at.moved(odd.start()), f"a formula cannot hold {odd[0]!r}")
    if not flat.strip():
        raise LocatedError(text.at, "the formula is empty")
    indent = len(flat) - len(flat.lstrip())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(flat.lstrip(), mode="eval").body
    except SyntaxError as error:
        offset = min(indent + (error.offset or len(flat)), len(flat.rstrip())) - 1
        word = re.search(rf"\b(lambda|from|global|pass{'|in' * (key == 'formula')})\b", flat)
        hint = f"; write the name '{word[0]}' as '{word[0]}_'" if word else ""
        if "?" in flat:
            hint = "; write a conditional as 'a if test else b'"
        raise LocatedError(text.at.moved(offset), f"invalid {key}: {error.msg}{hint}") from None
    except (RecursionError, MemoryError, ValueError):
        raise LocatedError(text.at, "this formula is nested too deeply") from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.FORMULA_DEPTH):
        for node in level:
            if isinstance(node, ast.expr | ast.keyword):
                node.col_offset += indent
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise too_deep(text.at)


def too_deep(at: Position) -> LocatedError:
    return LocatedError(at, f"this formula is deeper than the limit of {limits.FORMULA_DEPTH}")

"""Laying out generated text, and keeping users' text inert inside it."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterable

WIDTH = 100


def wrap(head: str, items: Iterable[str], tail: str) -> str:
    """`head`, the items with commas between them, and `tail`, in lines that fit."""
    items = list(items)
    line = f"{head}{', '.join(items)}{tail}"
    if len(line) <= WIDTH or not items:
        return line
    indent = " " * (len(head) - len(head.lstrip()) + 4)
    pieces = [item + "," for item in items]
    pieces[-1] = items[-1] + tail
    line = head + pieces[0]
    lines = []
    if len(line) > WIDTH:
        lines, line = [head], indent + pieces[0]
    for piece in pieces[1:]:
        if len(line) + len(piece) < WIDTH:
            line = f"{line} {piece}"
        else:
            lines.append(line)
            line = indent + piece
    lines.append(line)
    return "\n".join(lines)


def braced(items: list[str]) -> list[str]:
    """The items as one braced list, which `wrap` may break anywhere."""
    if len(items) < 2:
        return ["{" + "".join(items) + "}"]
    return ["{" + items[0], *items[1:-1], items[-1] + "}"]


def comment(text: str) -> str:
    """C++ line comments that no text can escape from."""
    plain = text
    if not text.isprintable():
        plain = "".join(each if each.isprintable() or each == "\n" else " " for each in text)
    lines = [
        line
        for paragraph in plain.split("\n")
        for line in (
            [paragraph] if len(paragraph) < WIDTH - 3 else textwrap.wrap(paragraph, WIDTH - 3)
        )
    ]
    # A backslash at the end, or its trigraph, would join the next line to the comment.
    safe = (line + " ." if line.rstrip().endswith(("\\", "??/")) else line for line in lines)
    return "\n".join(f"// {line}".rstrip() for line in safe)


_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


@functools.cache
def cpp_string(text: str) -> str:
    escaped = "".join(
        _ESCAPES.get(each, each)
        if " " <= each <= "~" or each in _ESCAPES
        else "".join(f"\\{byte:03o}" for byte in each.encode(errors="replace"))
        for each in text
    )
    return '"' + escaped.replace("??", "?\\?").replace("\\??", "\\?\\?") + '"'

"""Laying out generated text, and keeping users' text inert inside it."""

from __future__ import annotations

import functools
import re
import textwrap
from collections.abc import Iterable

WIDTH = 100
# A NUL, which no literal holds unescaped, stands for each space at which `wrap` may break a line.
COMMA = ",\0"


def wrap(head: str, items: Iterable[str], tail: str) -> str:
    """`head`, the items with commas between them, and `tail`, in lines that fit."""
    listed = COMMA.join(items)
    rest = f"{head}{listed}{tail}"
    if len(rest) <= WIDTH or not listed:
        return rest.replace("\0", " ")
    indent = " " * (len(head) - len(head.lstrip()) + 4)
    done = ""
    if "\0" not in rest[: WIDTH + 1]:
        done, rest = f"{head}\n", indent + listed + tail
    while len(rest) > WIDTH and "\0" in rest:
        end = max(rest.rfind("\0", 0, WIDTH + 1), rest.find("\0"))
        done, rest = f"{done}{rest[:end]}\n", indent + rest[end + 1 :]
    return (done + rest).replace("\0", " ")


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
_UNSAFE = re.compile(r'[^ -~]|["\\]')


def _escape(match: re.Match[str]) -> str:
    octal = "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="replace"))
    return _ESCAPES.get(match[0], octal)


@functools.cache
def cpp_string(text: str) -> str:
    escaped = _UNSAFE.sub(_escape, text)
    return '"' + escaped.replace("??", "?\\?").replace("\\??", "\\?\\?") + '"'

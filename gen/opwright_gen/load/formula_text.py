"""Finds what YAML's own syntax has taken from a formula, or put into it."""

from __future__ import annotations

import re
from collections.abc import Collection

from opwright_gen.diagnostics import LocatedError, Text
from opwright_gen.load.keys import KEYS
from opwright_gen.load.tree import Scalar, lost_anchor
from opwright_gen.model import Pairs


def check(steps: Pairs, outputs: Collection[str]) -> None:
    for name, text in steps:
        check_scalar(text)
        if name in KEYS and name not in outputs:
            if not any(re.search(rf"\b{name}\b", other) for _, other in steps):
                message = f"no output uses the step '{name}'; as a key, it does not belong"
                raise LocatedError(name.at, f"{message} under 'formula'")


def check_scalar(text: Text) -> None:
    if isinstance(text, Scalar):
        if text.idle_anchor:
            raise lost_anchor(text.idle_anchor)
        if text.is_folded:
            _check_comments(text)


def _check_comments(text: Text) -> None:
    """A comment runs to the end of its line, so it must not have had lines joined to it."""
    for comment in re.finditer(r"#.*\S", text):
        at = text.at.moved(comment.start())
        if text.at.moved(comment.end() - 1).locate()[0] > at.locate()[0]:
            message = "YAML joins these lines, so this comment would hide the rest of the formula"
            raise LocatedError(at, f"{message}; start the value with '|'")

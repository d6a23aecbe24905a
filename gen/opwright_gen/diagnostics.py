"""Source positions, and findings that print like a compiler's."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_SHOWN_COLUMNS = 160
_LONGEST_MESSAGE = 600


class Source:
    """One file's text."""

    def __init__(self, path: str, text: str = "") -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        return LINE_BREAK.split(self.text)

    def at_offset(self, offset: int) -> Position:
        before = LINE_BREAK.split(self.text[:offset])
        return Position(self, len(before) - 1, len(before[-1]))


class Position:
    """Where a YAML scalar starts, and how far into its value something lies."""

    __slots__ = ("column", "line", "offset", "source", "value")

    def __init__(
        self, source: Source, line: int = 0, column: int = 0, value: str = "", offset: int = 0
    ) -> None:
        self.source = source
        self.line = line
        self.column = column
        self.value = value
        self.offset = offset

    def moved(self, by: int) -> Position:
        return Position(self.source, self.line, self.column, self.value, self.offset + by)

    def locate(self) -> tuple[int, int]:
        """The 0-based line and column, through any folding and quoting of the scalar."""
        wanted = "".join(self.value[: self.offset].split()) + self.value[self.offset :].lstrip()[:1]
        found = (self.line, self.column)
        matched = 0
        for number in range(self.line, len(self.source.lines) if wanted else 0):
            line = self.source.lines[number]
            start = self.column if number == self.line else 0
            if number == self.line and line[start : start + 1] in ("|", ">"):
                continue
            for column in range(start, len(line)):
                if line[column] == wanted[matched]:
                    matched += 1
                    if matched == len(wanted):
                        return number, column
        return found

    def __str__(self) -> str:
        line, column = self.locate()
        return f"{self.source.path}:{line + 1}:{column + 1}"


class Text(str):
    """A string that knows where it was written."""

    at: Position


def text_at(value: str, at: Position) -> Text:
    text = Text(value)
    text.at = at
    return text


class CommandError(Exception):
    """A mistake that is not in any file."""


class LocatedError(Exception):
    """A mistake that ends the reading of one value."""

    def __init__(self, at: Position, message: str) -> None:
        super().__init__(message)
        self.at = at
        self.message = message


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message, if `name` is close to a known one."""
    by_lower = {each.lower(): each for each in sorted(known)}
    close = difflib.get_close_matches(name[:200].lower(), by_lower, n=1, cutoff=cutoff)
    return f"; did you mean '{by_lower[close[0]]}'?" if close else ""


def is_misspelling(written: str, meant: str) -> bool:
    """Whether they are the same, but for case, separators or a slip or two of the fingers."""
    a, b = (re.sub(r"[\W_]", "", each[:200].lower()) for each in (written, meant))
    if a == b or difflib.SequenceMatcher(None, a, b).ratio() >= 0.8:
        return True
    # In a short word, one slip is too large a share.
    slips = [(ours, theirs) for ours, theirs in zip(a, b, strict=False) if ours != theirs]
    is_swap = len(slips) == 2 and slips[0] == slips[1][::-1]
    return len(a) == len(b) > 2 and (len(slips) == 1 or is_swap)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


@dataclass(frozen=True)
class Finding:
    at: Position
    severity: str
    message: str

    def __str__(self) -> str:
        number, column = self.at.locate()
        message = self.message
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[: _LONGEST_MESSAGE // 2]} ... {message[-_LONGEST_MESSAGE // 2 :]}"
        head = f"{self.at}: {self.severity}: {_printable(message)}"
        lines = self.at.source.lines
        if not self.at.source.text:
            return head
        line = lines[number] if number < len(lines) else ""
        start = max(0, column - _SHOWN_COLUMNS // 2) if column > _SHOWN_COLUMNS - 20 else 0
        shown = _printable(line[start : start + _SHOWN_COLUMNS])
        return f"{head}\n{shown}\n{' ' * (column - start)}^"


class Report:
    """Every finding of one run."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.errors = 0

    def error(self, at: Position, message: str) -> None:
        self.findings.append(Finding(at, "error", message))
        self.errors += 1

    def warn(self, at: Position, message: str) -> None:
        self.findings.append(Finding(at, "warning", message))

    def adopt(self, other: Report, demote_with: str | None = None) -> None:
        """Takes another report's findings. With `demote_with`, its errors become warnings."""
        for finding in other.findings:
            if finding.severity == "error" and demote_with is None:
                self.error(finding.at, finding.message)
            else:
                note = demote_with if finding.severity == "error" and demote_with else ""
                if finding.message.endswith("?"):
                    note = note.removeprefix(";")
                self.warn(finding.at, finding.message + note)

    def make_strict(self) -> None:
        self.findings = [replace(finding, severity="error") for finding in self.findings]
        self.errors = len(self.findings)

    def in_order(self) -> list[Finding]:
        unique = {
            (each.at.source.path, each.at.locate(), each.message): each for each in self.findings
        }
        return [unique[key] for key in sorted(unique)]

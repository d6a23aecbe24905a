"""YAML as a tree with positions, in which every scalar stays text.

It is built from the parser's events, so that limits apply before the work is done, and so that
an argument named `y` or `no` never becomes a boolean.
"""

from __future__ import annotations

import re
from typing import Any, TypeAlias

import yaml

from opwright_gen import limits
from opwright_gen.diagnostics import LocatedError, Position, Report, Source, Text, text_at

NULLS = ("", "~", "null")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAB_INDENT = re.compile(r"[ -]*\t")


class Sequence(list["Node"]):
    at: Position


class Mapping(dict[str, "Node"]):
    at: Position

    def key(self, name: str) -> Text:
        return next(key for key in self.located_keys() if key == name)

    def located_keys(self) -> list[Text]:
        return [key for key in self if isinstance(key, Text)]


Node: TypeAlias = Text | Sequence | Mapping


def parse(source: Source, report: Report) -> list[Node]:
    """The file's documents. None of them if it is not YAML."""
    builder = _Builder(source, report)
    try:
        for event in yaml.parse(source.text, Loader=_LOADER):
            builder.take(event)
    except LocatedError as error:
        report.error(error.at, error.message)
        return []
    except (yaml.YAMLError, ValueError) as error:
        _report_syntax(error, source, report)
        return []
    return builder.documents


def _report_syntax(error: Exception, source: Source, report: Report) -> None:
    mark = getattr(error, "problem_mark", None)
    line, column = (mark.line, mark.column) if mark else (0, 0)
    tabs = [(n, tab) for n, text in enumerate(source.lines) if (tab := _TAB_INDENT.match(text))]
    if any(number == line for number, _ in tabs):
        for number, tab in tabs:
            if number >= line and source.lines[number].strip():
                at = Position(source, number, tab.end() - 1)
                report.error(at, "a tab cannot indent YAML; use spaces")
        if source.lines[line].strip():
            return
    problem = getattr(error, "problem", None) or str(error)
    if context := getattr(error, "context", None):
        start = getattr(error, "context_mark", None)
        problem += f" ({context}{f' from line {start.line + 1}' if start else ''})"
    if "mapping values" in problem:
        problem += "; check the indentation, or quote a value that holds ': '"
    if line < len(source.lines) and source.lines[line].startswith("```"):
        problem = "this is a Markdown fence; remove it"
    report.error(Position(source, line, column), f"invalid YAML: {problem}")


class _Builder:
    def __init__(self, source: Source, report: Report) -> None:
        self.source = source
        self.report = report
        self.documents: list[Node] = []
        # Each open collection, with its anchor and the key that awaits a value.
        self.open: list[list[Any]] = []
        self.anchors: dict[str, Node] = {}
        self.alias_nodes = 0
        self.alias_characters = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        mark = event.start_mark
        if kind is yaml.ScalarEvent:
            at = Position(self.source, mark.line, mark.column, event.value)
            if len(event.value) > limits.VALUE_CHARACTERS:
                limit = limits.VALUE_CHARACTERS
                raise LocatedError(at, f"this value is longer than the limit of {limit} characters")
            self.add(text_at(event.value, at), event.anchor)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            node = Mapping() if kind is yaml.MappingStartEvent else Sequence()
            node.at = Position(self.source, mark.line, mark.column)
            self.check_depth(len(self.open) + 1, node.at)
            self.open.append([node, event.anchor, None])
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            finished, anchor, _ = self.open.pop()
            if isinstance(finished, Mapping) and "<<" in finished:
                self.merge(finished)
            self.add(finished, anchor)
        elif kind is yaml.AliasEvent:
            at = Position(self.source, mark.line, mark.column)
            if event.anchor not in self.anchors:
                raise LocatedError(at, f"the alias '*{event.anchor}' has no finished anchor above")
            self.count_expansion(self.anchors[event.anchor], len(self.open), at)
            self.add(self.anchors[event.anchor], None)

    def add(self, node: Node, anchor: str | None) -> None:
        if anchor:
            self.anchors[anchor] = node
        if not self.open:
            self.documents.append(node)
            return
        top = self.open[-1]
        parent, _, key = top
        if isinstance(parent, Sequence):
            parent.append(node)
        elif key is None:
            if not isinstance(node, Text):
                raise LocatedError(node.at, "a key must be a plain word")
            top[2] = node
        else:
            if key in parent:
                first = parent.key(key).at.line + 1
                self.report.error(key.at, f"duplicate key '{key}'; the first is on line {first}")
            parent.setdefault(key, node)
            top[2] = None

    def merge(self, mapping: Mapping) -> None:
        merged = mapping.pop(mapping.key("<<"))
        for other in merged if isinstance(merged, Sequence) else [merged]:
            if not isinstance(other, Mapping):
                raise LocatedError(other.at, "'<<' can only merge a map")
            for key, value in other.items():
                mapping.setdefault(key, value)

    def check_depth(self, depth: int, at: Position) -> None:
        if depth > limits.YAML_DEPTH:
            raise LocatedError(at, f"this is nested deeper than the limit of {limits.YAML_DEPTH}")

    def count_expansion(self, node: Node, depth: int, at: Position) -> None:
        level: list[Node] = [node]
        while level:
            self.alias_nodes += len(level)
            self.alias_characters += sum(len(each) for each in level if isinstance(each, Text))
            below = sum(len(each) for each in level if not isinstance(each, Text))
            if (
                self.alias_nodes + below > limits.ALIAS_NODES
                or self.alias_characters > limits.ALIAS_CHARACTERS
            ):
                raise LocatedError(
                    at,
                    f"aliases expand past the limit of {limits.ALIAS_NODES} values "
                    f"or {limits.ALIAS_CHARACTERS >> 20} MiB",
                )
            self.check_depth(depth, at)
            depth += 1
            level = [
                child
                for each in level
                if not isinstance(each, Text)
                for child in (each.values() if isinstance(each, Mapping) else each)
            ]

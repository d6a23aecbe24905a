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
_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|seq|map|bool|int|float|null)")


class Sequence(list["Node"]):
    at: Position


class Scalar(Text):
    """A value, with what YAML has taken from its text."""

    # Whether line breaks have become spaces.
    is_folded = False
    # An anchor that no alias names.
    idle_anchor: Text | None = None


class Mapping(dict[str, "Node"]):
    at: Position
    is_flow = False
    # Keys that are given again, each with its later value.
    repeats: tuple[tuple[Text, Node], ...] = ()

    def key(self, name: str) -> Text:
        return next(key for key in self.located_keys() if key == name)

    def located_keys(self) -> list[Text]:
        return [key for key in self if isinstance(key, Text)]


Node: TypeAlias = Text | Sequence | Mapping


def parse(source: Source, report: Report) -> list[Node]:
    """The file's documents. None of them if it is not YAML."""
    builder = _Builder(source)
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


def lost_anchor(anchor: Text) -> LocatedError:
    message = f"YAML reads '&{anchor}' as an anchor, and drops it; remove the '&'"
    return LocatedError(anchor.at, message)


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
    def __init__(self, source: Source) -> None:
        self.source = source
        self.documents: list[Node] = []
        # Each open collection, with its anchor and the key that awaits a value.
        self.open: list[list[Any]] = []
        self.anchors: dict[str, Node] = {}
        self.alias_nodes = 0
        self.alias_characters = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        mark = event.start_mark
        if (tag := getattr(event, "tag", None)) and not _PLAIN_TAG.fullmatch(tag):
            raise LocatedError(
                Position(self.source, mark.line, mark.column),
                "YAML reads a leading '!' as a tag, and drops it; "
                "write 'not' in a formula, and quote any other value",
            )
        if kind is yaml.ScalarEvent:
            self.add(self.scalar(event), event.anchor)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            node = Mapping() if kind is yaml.MappingStartEvent else Sequence()
            node.at = Position(self.source, mark.line, mark.column)
            if isinstance(node, Mapping) and event.flow_style:
                node.is_flow = True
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
            named = self.anchors[event.anchor]
            if isinstance(named, Scalar):
                named.idle_anchor = None
            self.count_expansion(named, len(self.open), at)
            self.add(named, None)

    def scalar(self, event: Any) -> Scalar:
        mark = event.start_mark
        text = Scalar(event.value)
        text.at = Position(self.source, mark.line, mark.column, event.value)
        if len(text) > limits.VALUE_CHARACTERS:
            limit = limits.VALUE_CHARACTERS
            message = f"this value is longer than the limit of {limit} characters"
            raise LocatedError(text.at, message)
        if event.end_mark.line > mark.line and event.style != "|":
            text.is_folded = True
        if event.anchor:
            text.idle_anchor = text_at(event.anchor, Position(self.source, mark.line, mark.column))
            if not text:
                raise lost_anchor(text.idle_anchor)
        return text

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
                parent.repeats += ((key, node),)
            parent.setdefault(key, node)
            top[2] = None

    def merge(self, mapping: Mapping) -> None:
        for key, _ in mapping.repeats:
            if key == "<<":
                raise LocatedError(key.at, "duplicate key '<<'; merge several as '<< : [*a, *b]'")
        merged = mapping.pop(mapping.key("<<"))
        for other in merged if isinstance(merged, Sequence) else [merged]:
            if not isinstance(other, Mapping):
                raise LocatedError(other.at, "'<<' can only merge a map")
            mapping.repeats += tuple(each for each in other.repeats if each[0] not in mapping)
            for name, value in other.items():
                mapping.setdefault(name, value)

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

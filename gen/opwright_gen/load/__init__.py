"""From files to model entries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from opwright_gen.diagnostics import Report, Text
from opwright_gen.load import files, tree
from opwright_gen.load.entries import Draft, is_compiler_table, read_entry


@dataclass
class Loaded:
    drafts: list[Draft] = field(default_factory=list)
    primitives: list[Text] = field(default_factory=list)
    complete: bool = True


def load(paths: Iterable[str], report: Report) -> Loaded:
    loaded = Loaded()
    for path in files.find(paths, report):
        found = Report()
        source = files.read(path, found)
        documents = tree.parse(source, found) if source else []
        report.adopt(found)
        loaded.complete &= bool(documents) or not found.errors
        for document in documents:
            _load_document(document, path, loaded, report)
    return loaded


def _load_document(document: tree.Node, path: str, loaded: Loaded, report: Report) -> None:
    if isinstance(document, Text) and document in tree.NULLS:
        return
    if not isinstance(document, tree.Sequence):
        report.error(document.at, "expected a list of entries, each starting with '- op : NAME'")
        return
    names = [item for item in document if isinstance(item, Text) and item.isidentifier()]
    if len(names) == len(document):
        if files.is_primitive_list(path):
            loaded.primitives += names
        return
    if is_compiler_table(document):
        report.warn(document.at, "this file declares no op, only notes on ops; it is skipped")
        return
    family, lenient = files.family_of(path), files.is_lenient(path)
    sort = "static-graph" if files.precedence(path) else "legacy"
    for item in document:
        draft = read_entry(item, family, may_repeat_itself=lenient)
        draft.excuse = f"; this {sort} entry is left out" if lenient else None
        loaded.drafts.append(draft)

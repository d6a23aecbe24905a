"""From files to model entries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from opwright_gen.diagnostics import Report, Text
from opwright_gen.load import files, keys, tree
from opwright_gen.load.entries import entry_key, is_compiler_table, read_entry
from opwright_gen.model import Entry


@dataclass
class Loaded:
    entries: list[Entry] = field(default_factory=list)
    primitives: list[Text] = field(default_factory=list)
    # Entries with errors. What refers to one is not reported too.
    broken: set[str] = field(default_factory=set)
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
        found = Report()
        entry = read_entry(item, family, found)
        if isinstance(item, tree.Mapping):
            keys.check_repeated(item, found, may_repeat_itself=lenient)
        report.adopt(found, f"; this {sort} entry is left out" if lenient else None)
        if entry and not found.errors:
            loaded.entries.append(entry)
        elif isinstance(item, tree.Mapping) and (key := entry_key(item)):
            loaded.broken.add(family.prefix + str(item[key]))

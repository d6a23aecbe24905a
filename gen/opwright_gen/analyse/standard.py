"""The standard ops, as other libraries see them. Their YAML is read only if something needs it."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from pathlib import Path

from opwright_gen.analyse import on_values
from opwright_gen.diagnostics import Report, Text
from opwright_gen.formula.parse import Callee
from opwright_gen.load import files, tree
from opwright_gen.load.entries import entry_key, read_entry
from opwright_gen.model import Constant, Entry, Family, Kind

LIBRARY = "opwright"

# An infer_meta function: its name, its parameters, and which of its outputs are lists.
MetaSignature = tuple[str, tuple[Kind, ...], tuple[bool, ...]]


def _like_inputs(name: str, count: int) -> MetaSignature:
    return name, (Kind.TENSOR,) * count, (False,) * count


# Those that belong to no op. src/ops/common/generic_infer_meta.cc defines them.
GENERIC_INFER_META = (
    _like_inputs(on_values.LIKE_INPUT, 1),
    _like_inputs("GeneralUnaryGradInferMeta", 1),
    _like_inputs("GeneralBinaryGradInferMeta", 2),
    _like_inputs("GeneralTernaryGradInferMeta", 3),
    _like_inputs("GeneralQuaternaryGradInferMeta", 4),
    _like_inputs("GeneralQuinaryGradInferMeta", 5),
    ("UnchangedMultiInferMeta", (Kind.TENSORS,), (True,)),
    ("ElementwiseInferMeta", (Kind.TENSOR, Kind.TENSOR), (False,)),
    # With the other functions for sparse values, in src/ops/sparse_values.
    _like_inputs(on_values.TRUTHS, 1),
)


def chosen_params(
    entry: Entry, params: tuple[Text | Constant, ...] | None
) -> list[Text | Constant]:
    return [arg.name for arg in entry.args] if params is None else list(params)


def meta_signature(entry: Entry) -> MetaSignature:
    assert entry.infer_meta
    kinds = tuple(
        each.kind if isinstance(each, Constant) else entry.by_name[each].kind
        for each in chosen_params(entry, entry.infer_meta.params)
    )
    return str(entry.infer_meta.name), kinds, tuple(output.is_list for output in entry.outputs)


def generic_params(entry: Entry) -> list[str]:
    """What its infer_meta is given, if that is one which only copies or broadcasts shapes."""
    if entry.formula or not entry.infer_meta or meta_signature(entry) not in GENERIC_INFER_META:
        return []
    return [str(each) for each in chosen_params(entry, entry.infer_meta.params)]


def folders() -> list[str]:
    """The folder of the standard YAML: beside this package if installed, else in the checkout."""
    root = Path(__file__).parents[2]
    places = (root / LIBRARY / "yaml", root.parent / "yaml")
    return [str(folder) for folder in places if folder.is_dir()][:1]


class StandardOps:
    """Indexes the files at the first question, and reads only the entries that answer it."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry | None] = {}

    @cached_property
    def _items(self) -> dict[str, tuple[tree.Mapping, Family]]:
        items, report = {}, Report()
        for path in files.find(folders(), report):
            source, family = files.read(path, report), files.family_of(path)
            for document in tree.parse(source, report) if source else ():
                for item in document:
                    if isinstance(item, tree.Mapping) and (key := entry_key(item)):
                        items[family.prefix + str(item[key])] = item, family
        return items

    @cached_property
    def _users_of_infer_meta(self) -> dict[str, list[str]]:
        users = defaultdict(list)
        for name, (item, _) in self._items.items():
            section = item.get("infer_meta")
            if isinstance(section, tree.Mapping) and "formula" not in item:
                users[str(section.get("func"))].append(name)
        return users

    def entry(self, name: str | None) -> Entry | None:
        if name is None or name not in self._items:
            return None
        if name not in self._entries:
            entry = read_entry(*self._items[name]).entry
            if entry and entry.on_values and (dense := self.callee(entry.on_values)):
                entry = on_values.expand(entry, dense, self.callee)[0]
            self._entries[name] = entry
        return self._entries[name]

    def callee(self, name: str, is_builtin: bool = False) -> Callee | None:
        entry = None if is_builtin else self.entry(name)
        return Callee(entry, self.entry(entry.backward)) if entry else None

    def has_infer_meta(self, signature: MetaSignature) -> bool:
        if signature in GENERIC_INFER_META:
            return True
        users = map(self.entry, self._users_of_infer_meta.get(signature[0], ()))
        return any(each and meta_signature(each) == signature for each in users)

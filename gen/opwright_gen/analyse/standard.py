"""The standard ops, as other libraries see them. Their YAML is read only if something needs it."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

from opwright_gen.diagnostics import Report, Text
from opwright_gen.load import load
from opwright_gen.model import Constant, Entry, Kind

LIBRARY = "opwright"

# An infer_meta function: its name, its parameters, and which of its outputs are lists.
MetaSignature = tuple[str, tuple[Kind, ...], tuple[bool, ...]]


def _like_inputs(name: str, count: int) -> MetaSignature:
    return name, (Kind.TENSOR,) * count, (False,) * count


# Those that belong to no op. src/infer_meta/generic.cc defines them.
GENERIC_INFER_META = (
    _like_inputs("UnchangedInferMeta", 1),
    _like_inputs("GeneralUnaryGradInferMeta", 1),
    _like_inputs("GeneralBinaryGradInferMeta", 2),
    _like_inputs("GeneralTernaryGradInferMeta", 3),
    _like_inputs("GeneralQuaternaryGradInferMeta", 4),
    _like_inputs("GeneralQuinaryGradInferMeta", 5),
    ("UnchangedMultiInferMeta", (Kind.TENSORS,), (True,)),
    ("ElementwiseInferMeta", (Kind.TENSOR, Kind.TENSOR), (False,)),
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


def folders() -> list[str]:
    """The folder of the standard YAML: beside this package if installed, else in the checkout."""
    root = Path(__file__).parents[2]
    places = (root / LIBRARY / "yaml", root.parent / "yaml")
    return [str(folder) for folder in places if folder.is_dir()][:1]


class StandardOps:
    @cached_property
    def entries(self) -> dict[str, Entry]:
        return {entry.full_name: entry for entry in load(folders(), Report()).entries}

    @cached_property
    def _infer_metas(self) -> set[MetaSignature]:
        used = (each for each in self.entries.values() if each.infer_meta and not each.formula)
        return set(map(meta_signature, used))

    def has_infer_meta(self, signature: MetaSignature) -> bool:
        return signature in GENERIC_INFER_META or signature in self._infer_metas

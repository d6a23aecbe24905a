"""Reads one YAML map as an entry. A mistake in one key does not hide those in the others."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from opwright_gen.constants import UnsupportedValueError
from opwright_gen.diagnostics import LocatedError, Report, Text, suggest, text_at
from opwright_gen.load import formula_text, keys, signatures
from opwright_gen.load.keys import BACKWARD_ONLY, KEYS, NAME_LISTS, SUBKEYS, SWITCHES
from opwright_gen.load.tree import NULLS, Mapping, Node, Sequence
from opwright_gen.model import Entry, Family, InferMeta, Kernel, Output, Pairs, Parameter

_T = TypeVar("_T")

# Early releases of Paddle said `api`.
_FORWARD_KEYS = ("op", "api")
_BACKWARD_KEYS = ("backward_op", "backward_api")
# Marks of the files in which Paddle maps old names, versions, Python aliases and oneDNN settings.
_TABLE_KEYS = {
    *("inputs", "outputs", "attrs", "extra", "scalar", "int_array", "version"),
    *("args_alias", "args_mapper", "pre_process", "extra_args", "data_format_tensors"),
}
_AUTOCAST_POLICIES = ("low", "float32", "inputs")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass
class Draft:
    """An entry as it was read. Its findings are held back, as checking decides what they weigh."""

    found: Report
    name: str | None = None
    entry: Entry | None = None
    # False if the value of some key could not be read.
    complete: bool = False
    # In a lenient file, what an error says in place of stopping the run.
    excuse: str | None = None


def entry_key(item: Mapping) -> str | None:
    return next((key for key in (*_FORWARD_KEYS, *_BACKWARD_KEYS) if key in item), None)


def is_compiler_table(document: Node) -> bool:
    used = {key for item in document if isinstance(item, Mapping) for key in item}
    return bool(used & _TABLE_KEYS) and not used & {"args", "output", "kernel", "formula"}


def read_entry(item: Node, family: Family, may_repeat_itself: bool = False) -> Draft:
    found = Report()
    if not isinstance(item, Mapping):
        found.error(item.at, "expected an entry that starts with 'op : NAME'")
        return Draft(found)
    keys.check_repeated(item, found, may_repeat_itself)
    key = entry_key(item)
    if key is None:
        hints = (suggest(each, ("op", "backward_op"), 0.5) for each in item if each not in KEYS)
        hint = next((each for each in hints if each), "")
        found.error(item.at, f"this entry has neither 'op' nor 'backward_op'{hint}")
        return Draft(found)
    reader = _Reader(item, key, found)
    entry = reader.read(family)
    return Draft(found, family.prefix + str(item[key]), entry, not reader.unreadable)


def _text(node: Node) -> Text:
    if not isinstance(node, Text):
        found = "a list" if isinstance(node, Sequence) else "a map"
        raise LocatedError(node.at, f"expected text, but found {found}")
    return node


def _joined(node: Node, parse: Callable[[Text], tuple[_T, ...]]) -> tuple[_T, ...]:
    """A comma string, or the same items as a YAML list."""
    if not isinstance(node, Sequence):
        return parse(_text(node))
    return tuple(each for item in node for each in parse(_text(item)))


def _shapes(node: Node) -> Text:
    if not isinstance(node, Text):
        raise LocatedError(node.at, "write 'shapes' as one text, such as 'x[..., d], out[..., d]'")
    formula_text.check_scalar(node)
    return node


def _steps(node: Node) -> Text:
    if not isinstance(node, Text):
        raise LocatedError(node.at, "write 'composite : |', and then lines such as 'out = ...'")
    formula_text.check_scalar(node)
    return node


def _holds_steps(node: Node | None) -> bool:
    """Steps assign to a gradient's outputs, where the name of a C++ rule is one call."""
    if not isinstance(node, Text):
        return False
    is_call = re.match(r"\s*(?!(if|assert|for)\b)\w+\s*\(", node)
    return node == "auto" or ("=" in node and not is_call)


def _switch(node: Node) -> bool:
    text = _text(node)
    if text.lower() not in _TRUTHS:
        raise LocatedError(text.at, f"expected true or false, but found '{text}'")
    return _TRUTHS[text.lower()]


def _autocast(text: Text) -> str:
    if text not in _AUTOCAST_POLICIES:
        known = ", ".join(_AUTOCAST_POLICIES)
        raise LocatedError(text.at, f"expected one of {known}, but found '{text}'")
    return str(text)


class _Reader:
    def __init__(self, item: Mapping, key: str, report: Report) -> None:
        self.item = item
        self.key = key
        self.report = report
        self.unreadable: set[str] = set()

    def value(self, mapping: Mapping, key: str, parse: Callable[[Node], _T]) -> _T | None:
        node = mapping.get(key)
        if node is None or (isinstance(node, Text) and node in NULLS):
            return None
        try:
            return parse(node)
        except LocatedError as error:
            # Without its `param`, a function would be given other arguments.
            if isinstance(error, UnsupportedValueError) and key != "param":
                self.report.warn(error.at, f"{error.message}, so '{key}' is ignored")
            else:
                self.report.error(error.at, error.message)
                self.unreadable.add(key)
        return None

    def listed(
        self, mapping: Mapping, key: str, parse: Callable[[Text], tuple[_T, ...]]
    ) -> tuple[_T, ...] | None:
        if key not in mapping:
            return None
        return self.value(mapping, key, lambda node: _joined(node, parse))

    def require(self, key: str, value: object, example: str) -> None:
        if value is None and key not in self.unreadable:
            at = self.item.key(key if key in self.item else self.key).at
            self.report.error(at, f"this entry needs '{key}', such as '{key} : {example}'")

    def section(self, node: Node, key: str) -> Mapping:
        if not isinstance(node, Mapping):
            raise LocatedError(node.at, f"expected keys under '{key}', such as '{SUBKEYS[key][0]}'")
        keys.check_unknown(node, SUBKEYS[key], key, self.report)
        if key != "data_transform" and "func" not in node:
            raise LocatedError(self.item.key(key).at, f"'{key}' needs 'func'")
        return node

    def infer_meta(self, node: Node) -> InferMeta | None:
        # A formula or an `invoke` has no function here, but may name a rule.
        if isinstance(node, Mapping) and list(node) == ["spmd_rule"]:
            return None
        section = self.section(node, "infer_meta")
        params = self.listed(section, "param", signatures.params)
        return InferMeta(signatures.name(_text(section["func"]), qualified=True), params)

    def kernel(self, node: Node) -> Kernel:
        section = self.section(node, "kernel")
        params = self.listed(section, "param", signatures.params)
        data_type, backend, layout = (
            self.listed(section, key, signatures.candidates) or ()
            for key in ("data_type", "backend", "layout")
        )
        names = _joined(section["func"], signatures.kernel_names)
        if not names:
            raise LocatedError(section["func"].at, "expected a kernel's name")
        return Kernel(
            names,
            params,
            data_type,
            tuple(each for each in backend if isinstance(each, Text)),
            tuple(each for each in layout if isinstance(each, Text)),
        )

    def arguments(self, node: Node) -> tuple[Parameter, ...]:
        if not isinstance(node, Sequence):
            return signatures.arguments(_text(node), self.report)
        bracketed = (text_at(f"({_text(item)})", item.at.moved(-1)) for item in node)
        return tuple(each for text in bracketed for each in signatures.arguments(text, self.report))

    def formula(self, node: Node, outputs: tuple[Output, ...]) -> Pairs:
        if isinstance(node, Mapping) and node:
            steps = tuple((signatures.name(key), _text(node[key])) for key in node.located_keys())
        elif len(outputs) > 1:
            raise LocatedError(node.at, "with several outputs, 'formula' maps each name to its own")
        else:
            steps = tuple((output.name, _text(node)) for output in outputs)
        formula_text.check(steps, [output.name for output in outputs])
        return steps

    def steps_function(self, node: Node) -> Text:
        return signatures.name(_text(self.section(node, "composite")["func"]))

    def check_beside_on_values(self, family: Family) -> None:
        if family is not Family.SPARSE or self.key in _BACKWARD_KEYS:
            message = "'on_values' belongs to an 'op' in a file whose name starts with 'sparse_'"
            self.report.error(self.item.key("on_values").at, message)
            return
        for key in self.item.located_keys():
            if key in KEYS and key not in (self.key, "on_values", "doc", "args"):
                message = f"'{key}' cannot stand beside 'on_values'; only 'doc' and 'args' can"
                self.report.error(key.at, message)

    def read(self, family: Family) -> Entry | None:
        item, report = self.item, self.report
        is_backward = self.key in _BACKWARD_KEYS
        keys.check_unknown(item, (*KEYS, self.key), "", report)
        if not is_backward and "backward_op" in item:
            report.error(item.key("backward_op").at, "a new entry starts with '- '")
        # Beside one of these, an op's `composite` could only be a gradient's rule.
        has_code = any(key in item for key in ("kernel", "invoke", "formula", "view"))
        for key in () if is_backward else (*BACKWARD_ONLY, *["composite"] * has_code):
            if key not in item:
                continue
            at, message = item.key(key).at, f"'{key}' belongs in a backward_op"
            if "invoke" in item and "backward" not in item:
                report.error(at, f"{message}; here the gradient would be that of the invoked op")
            else:
                report.warn(at, f"{message}; it is ignored")

        def single(key: str, parse: Callable[[Text], _T]) -> _T | None:
            return self.value(item, key, lambda node: parse(_text(node))) if key in item else None

        name = single(self.key, signatures.name)
        args = self.value(item, "args", self.arguments)
        outputs = signatures.numbered(self.listed(item, "output", signatures.outputs) or ()) or None
        self.require(self.key, name, "NAME")
        doc = single("doc", lambda text: text.strip()) or ""
        if "on_values" in item:
            dense = single("on_values", signatures.name)
            self.require("on_values", dense, "sin")
            self.check_beside_on_values(family)
            if not (name and dense):
                return None
            # Analysis fills in the rest.
            return Entry(name, family, args or (), (), doc=doc, on_values=dense)
        self.require("args", args, "(Tensor x)")
        self.require("output", outputs, "Tensor(out)")
        fields: dict[str, Any] = {
            "doc": doc,
            "backward": single("backward", signatures.name),
            "infer_meta": self.value(item, "infer_meta", self.infer_meta),
            "kernel": self.value(item, "kernel", self.kernel),
            "invoke": single("invoke", signatures.invocation),
            "formula": self.value(item, "formula", lambda node: self.formula(node, outputs or ())),
            "shapes": self.value(item, "shapes", _shapes),
            "inplace": self.listed(item, "inplace", signatures.pairs),
            "autocast": single("autocast", _autocast),
            "view": self.listed(item, "view", signatures.pairs),
        }
        if isinstance(section := item.get("infer_meta"), Mapping):
            fields["spmd_rule"] = self.value(section, "spmd_rule", lambda n: _text(n).strip())
        if is_backward:
            fields["forward"] = single(
                "forward", lambda text: signatures.forward_line(text, report)
            )
            self.require("forward", fields["forward"], "NAME (Tensor x) -> Tensor(out)")
            fields["read_only_for"] = self.listed(item, "read_only_for", signatures.pairs)
            has_steps = _holds_steps(item.get("composite"))
            fields["steps"] = self.value(item, "composite", _steps) if has_steps else None
            for key in ("output_grads",) if has_steps else ("composite", "output_grads"):
                fields[key] = single(key, lambda text: signatures.rule(text, report))
        elif (
            not has_code and isinstance(steps := item.get("composite"), Mapping) and "func" in steps
        ):
            fields["steps"] = self.value(item, "composite", self.steps_function)
            fields["steps_by_hand"] = True
        elif not has_code:
            fields["steps"] = self.value(item, "composite", _steps)
        for key in item:
            if key in NAME_LISTS:
                fields[str(key)] = self.listed(item, key, signatures.names)
            elif key in SWITCHES:
                fields[str(key)] = self.value(item, key, _switch)
        transform = self.value(item, "data_transform", lambda n: self.section(n, "data_transform"))
        for key in SUBKEYS["data_transform"] if transform else ():
            fields[key] = transform and self.listed(transform, key, signatures.names)
        if name is None or args is None or outputs is None:
            return None
        return Entry(name, family, args, outputs, **{k: v for k, v in fields.items() if v})

"""How Python spells types, defaults and documentation, for descriptors and stubs."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from opwright_gen.analyse.function import Function, Variant
from opwright_gen.model import ELEMENT_KIND, Constant, Kind, Output, Parameter
from opwright_gen.spelling import python_name

_TYPES = {
    Kind.TENSOR: "Tensor",
    Kind.TENSORS: "Sequence[Tensor]",
    Kind.BOOL: "bool",
    Kind.INT: "int",
    Kind.INT64: "int",
    Kind.FLOAT: "float",
    Kind.STRING: "str",
    Kind.SCALAR: "float",
    Kind.DTYPE: "DTypeLike | None",
    Kind.PLACE: "str | None",
    Kind.BOOLS: "Sequence[bool]",
    Kind.INTS: "Sequence[int] | int",
    Kind.FLOATS: "Sequence[float]",
    Kind.STRINGS: "Sequence[str]",
    Kind.SCALARS: "Sequence[float]",
}
# What stubs name. An op may be called the same, and then hides it.
STUB_NAMES = {
    **{name: f"_builtins.{name}" for name in ("bool", "int", "float", "str", "list", "tuple")},
    "Tensor": "_opwright.Tensor",
    "Sequence": "_abc.Sequence",
    "DTypeLike": "_dtypes.DTypeLike",
    "opwright": "_opwright",
}


def annotation(arg: Parameter, function: Function) -> str:
    optional = arg.is_tensor and arg.name in function.entry.optional
    return _TYPES[arg.kind] + " | None" * optional


def literal(value: Constant) -> str:
    """An expression that opwright.schema evaluates, with `inf`, `nan` and `opwright` known."""
    held: Any = value.value
    if value.kind in ELEMENT_KIND:
        items = [literal(Constant(ELEMENT_KIND[value.kind], each)) for each in held]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    return f"opwright.{held}" if value.kind is Kind.DTYPE and held else ascii(held)


def doc(function: Function, variant: Variant) -> str:
    entry = function.entry
    parts = [entry.doc] if entry.doc else []
    if function.forward and not entry.doc:
        parts.append(f"The gradient of `{function.forward.name}`.")
    if function.fault:
        parts.append(f"It is left out, and raises: {function.fault}")
    if variant.in_place:
        parts.append(f"Writes to {', '.join(f'`{name}`' for name, _ in entry.inplace)} in place.")
    outputs = returned(function, variant)
    if len(outputs) > 1:
        parts.append(f"Returns ({', '.join(output.name for output in outputs)}).")
    return ("\n\n" if "\n" in entry.doc else " ").join(parts)


def returned(function: Function, variant: Variant) -> tuple[Output, ...]:
    return function.entry.outputs if variant.intermediates else function.visible_outputs


def docstring(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() else ascii(match[0])[1:-1]

    escaped = re.sub(r"[^ -~\n]", escape, text.replace("\\", "\\\\").replace('"', '\\"'))
    lines = escaped.split("\n")
    body = "\n".join([lines[0], *(f"    {line}".rstrip() for line in lines[1:])])
    return f'    """{body}"""'


class Stubs:
    def __init__(self, op_names: Collection[str]) -> None:
        self.hidden = {name: other for name, other in STUB_NAMES.items() if name in op_names}

    def spelt(self, text: str) -> str:
        if not self.hidden:
            return text
        words = text.replace("[", " [ ").replace("]", " ] ").replace(",", " ,").split(" ")
        text = " ".join(self.hidden.get(word, word) for word in words)
        return text.replace(" [ ", "[").replace(" ] ", "]").replace(" ,", ",")

    def parameters(self, function: Function) -> list[str]:
        parameters = [
            f"{python_name(arg.name)}: {self.spelt(annotation(arg, function))}"
            + (f" = {default}" if default else "")
            for arg, default in zip(function.entry.args, self.defaults(function), strict=True)
        ]
        if not function.is_gradient:
            return parameters
        into = ["into: _Into = None"] * self.takes_into(function)
        return [*parameters, "*", "needs: _Needs = None", *into]

    def takes_into(self, function: Function) -> bool:
        return function.is_gradient and "into" not in function.entry.by_name

    def defaults(self, function: Function) -> list[str | None]:
        texts = []
        # Python cannot say that a default comes before a required argument, so it is left out.
        may_default = True
        for arg in reversed(function.entry.args):
            default = function.defaults.get(arg.name)
            text = literal(default) if default else "None"
            if default and default.kind is not Kind.STRING and ("inf" in text or "nan" in text):
                text = "..."
            if default and default.kind is Kind.DTYPE:
                text = text.replace("opwright", self.hidden.get("opwright", "opwright"))
            may_default &= bool(default) or (arg.is_tensor and arg.name in function.entry.optional)
            texts.append(text if may_default else None)
        return texts[::-1]

    def result(self, function: Function, variant: Variant) -> str:
        def spell(output: Output) -> str:
            if function.is_gradient:
                return "list[_Gradient]" if output.is_list else "_Gradient"
            if output.is_list:
                return "list[Tensor]"
            return "Tensor | None" if output.name in function.entry.optional else "Tensor"

        types = [spell(output) for output in returned(function, variant)]
        return self.spelt(types[0] if len(types) == 1 else f"tuple[{', '.join(types)}]")

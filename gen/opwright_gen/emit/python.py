"""How Python spells types, defaults and documentation, for descriptors, bindings and stubs."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from opwright_gen.analyse.function import Function, Variant
from opwright_gen.analyse.leniency import leniency_of
from opwright_gen.emit.text import braced, cpp_string
from opwright_gen.model import ELEMENT_KIND, Constant, Kind, Output, Parameter
from opwright_gen.spelling import cpp_name, python_name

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
# A tensor may stand for these.
_OR_TENSORS = {
    **{
        kind: f"{_TYPES[kind]} | Tensor" for kind in (Kind.INT, Kind.INT64, Kind.FLOAT, Kind.SCALAR)
    },
    Kind.INTS: "Sequence[int | Tensor] | int | Tensor",
    Kind.FLOATS: "Sequence[float | Tensor] | Tensor",
    Kind.SCALARS: "Sequence[float | Tensor] | Tensor",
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
    """An expression that the runtime evaluates, with `inf`, `nan` and `opwright` known."""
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


def has_sizes(function: Function) -> bool:
    lists = any(each.is_list for each in function.entry.outputs)
    return function.is_gradient and lists and not function.fault


def binding(function: Function, variant: Variant) -> list[str]:
    """The fields of its `Binding`, in detail/python_bridge.h."""
    name, leniency = cpp_name(variant.name), leniency_of(function, variant)
    positions = {str(arg.name): index for index, arg in enumerate(function.entry.args)}
    allowed = {
        "numbers": leniency.numbers and bin(sum(1 << positions[n] for n in leniency.numbers)),
        "axes": leniency.axes and str(positions[leniency.axes]),
        "switch_for_all": leniency.switch_for_all and str(positions[leniency.switch_for_all]),
        "aliased": leniency.aliased and str(positions[leniency.aliased]),
        "aliases": leniency.aliases and f"{{{', '.join(map(cpp_string, leniency.aliases))}}}",
    }
    named = [f".{field} = {value}" for field, value in allowed.items() if value]
    sizes = [f"callable<sizes::{name}>"] * has_sizes(function)
    fields = [f"&descriptors::{name}", f"callable<ops::{name}>", cpp_string(doc(function, variant))]
    return fields + (braced(named) + sizes if named or sizes else [])


def docstring(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() else ascii(match[0])[1:-1]

    escaped = re.sub(r"[^ -~\n]", escape, text.replace("\\", "\\\\").replace('"', '\\"'))
    lines = escaped.split("\n")
    body = "\n".join([lines[0], *(f"    {line}".rstrip() for line in lines[1:])])
    return f'    """{body}"""'


class Stubs:
    """Signatures with the declared types."""

    def __init__(self, op_names: Collection[str]) -> None:
        self.hidden = {name: other for name, other in STUB_NAMES.items() if name in op_names}

    def spelt(self, text: str) -> str:
        if not self.hidden:
            return text
        words = text.replace("[", " [ ").replace("]", " ] ").replace(",", " ,").split(" ")
        text = " ".join(self.hidden.get(word, word) for word in words)
        return text.replace(" [ ", "[").replace(" ] ", "]").replace(" ,", ",")

    def parameters(self, function: Function, variant: Variant | None = None) -> list[str]:
        variant = variant or function.variants[0]
        parameters = [
            f"{python_name(arg.name)}: {self.spelt(self.type_of(arg, function, variant))}"
            + (f" = {default}" if default else "")
            for arg, default in zip(function.entry.args, self.defaults(function), strict=True)
        ]
        keywords = [f"{name}: {self.spelt('bool')} = ..." for name in self.aliases(function)]
        keywords += ["needs: _Needs = None"] * function.is_gradient
        keywords += ["into: _Into = None"] * self.takes_into(function)
        return [*parameters, "*", *keywords] if keywords else parameters

    def type_of(self, arg: Parameter, function: Function, variant: Variant) -> str:
        return annotation(arg, function)

    def aliases(self, function: Function) -> tuple[str, ...]:
        return ()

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


class LenientStubs(Stubs):
    """Signatures with every type that a call may pass."""

    def type_of(self, arg: Parameter, function: Function, variant: Variant) -> str:
        leniency = leniency_of(function, variant)
        text = _OR_TENSORS.get(arg.kind) or annotation(arg, function)
        return (
            text
            + " | float" * (arg.name in leniency.numbers)
            + " | None" * (arg.name == leniency.axes)
        )


class ModuleStubs(LenientStubs):
    """With every keyword too."""

    def aliases(self, function: Function) -> tuple[str, ...]:
        return leniency_of(function, function.variants[0]).aliases

    def defaults(self, function: Function) -> list[str | None]:
        texts = super().defaults(function)
        # An attribute may be given under its other name, and Python then wants defaults after it.
        names = [str(arg.name) for arg in function.entry.args]
        aliased = leniency_of(function, function.variants[0]).aliased
        start = names.index(aliased) if aliased else len(names)
        return [*texts[:start], *(text or "..." for text in texts[start:])]

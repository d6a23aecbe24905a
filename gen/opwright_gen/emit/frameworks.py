"""A library's module for one framework: a typed function for each op that the framework can run."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from opwright_gen.analyse.function import Function, Variant
from opwright_gen.analyse.leniency import leniency_of
from opwright_gen.emit import python
from opwright_gen.model import ELEMENT_KIND, Constant, Kind
from opwright_gen.spelling import python_name


class Framework(NamedTuple):
    name: str
    title: str
    tensor: str
    can_write: bool


FRAMEWORKS = (
    Framework("torch", "torch", "Tensor", can_write=True),
    Framework("jax", "JAX", "Array", can_write=False),
    Framework("paddle", "Paddle", "Tensor", can_write=False),
)


def is_sparse(function: Function) -> bool:
    """A gradient function with no kernel of its own takes after its forward."""
    if kernel := function.entry.kernel:
        layouts = ({*(each.input_layouts or ()), *each.output_layouts} for each in kernel.names)
        return all(each - {"dense"} for each in layouts)
    return not function.formula and function.forward is not None and is_sparse(function.forward)


class _Signatures(python.LenientStubs):
    """Unlike a stub's, these run."""

    def __init__(self, op_names: Collection[str], can_write: bool) -> None:
        super().__init__(op_names)
        self.can_write = can_write

    def takes_into(self, function: Function) -> bool:
        return self.can_write and super().takes_into(function)

    def defaults(self, function: Function) -> list[str | None]:
        texts = super().defaults(function)
        for position, arg in enumerate(function.entry.args):
            if default := function.defaults.get(arg.name):
                texts[position] = _literal(default)
            elif any(texts[:position]):
                texts[position] = texts[position] or "_REQUIRED"
        return texts


def _literal(value: Constant) -> str:
    if value.kind in ELEMENT_KIND and isinstance(value.value, tuple | list):
        items = [_literal(Constant(ELEMENT_KIND[value.kind], each)) for each in value.value]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    text = ascii(value.value)
    is_number = value.kind not in (Kind.STRING, Kind.DTYPE, Kind.PLACE)
    return text.replace("inf", "_math.inf").replace("nan", "_math.nan") if is_number else text


class FrameworkModule:
    def __init__(self, framework: Framework, functions: Iterable[Function]) -> None:
        self.variants = [
            (function, variant)
            for function in functions
            for variant in function.variants
            if not is_sparse(function)
            if framework.can_write or not (variant.in_place or function.entry.mutates)
        ]
        names = {python_name(variant.name) for _, variant in self.variants}
        self.exported = [f'"{python_name(variant.name)}"' for _, variant in self.variants]
        self.stubs = _Signatures(names, framework.can_write)
        self.stubs.hidden["DTypeLike"] = "_typing.Any"
        self.imports = [("Sequence", "collections.abc")] * ("Sequence" not in names)
        self.stubs.hidden["Tensor"] = f"_{framework.name}.{framework.tensor}"
        if framework.tensor not in names:
            self.imports.append((framework.tensor, framework.name))
            self.stubs.hidden["Tensor"] = framework.tensor
        arguments = {arg.name for function, _ in self.variants for arg in function.entry.args}
        self.has_aliases = any(self.aliasing(*each) for each in self.variants)
        self.table = "_functions"
        while self.table in arguments:
            self.table += "_"

    def summary(self, function: Function, variant: Variant) -> str:
        """For an entry with no `doc`."""
        steps = [f"{name} = {' '.join(text.split())}" for name, text in function.entry.formula]
        return "\n".join(steps) or f"The op `{python_name(variant.name)}`."

    def aliasing(self, function: Function, variant: Variant) -> list[str]:
        """The arguments of its decorator, if it needs one."""
        leniency = leniency_of(function, variant)
        return [f'"{name}"' for name in (leniency.aliased, *leniency.aliases) if name]

    def arguments(self, function: Function, variant: Variant) -> list[str]:
        _, axes, switch, _, _ = leniency_of(function, variant)
        for_all = {axes: "0", switch: "True"} if switch else {axes: "()"}
        groups = (function.entry.inputs, function.entry.attributes)
        texts = []
        for group in groups:
            names = [
                f"{for_all[arg.name]} if {axes} is None else {arg.name}"
                if arg.name in for_all
                else python_name(arg.name)
                for arg in group
            ] or [""]
            names[0] = f"({names[0]}"
            names[-1] += f"{',' * (len(group) == 1)})"
            texts += names
        return [
            *texts,
            *["needs"] * function.is_gradient,
            *["into"] * self.stubs.takes_into(function),
        ]

"""The calls inside an API function: to infer_meta, a kernel, a rule, or what `invoke` names."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from opwright_gen.analyse.invoking import output_index
from opwright_gen.analyse.standard import chosen_params
from opwright_gen.diagnostics import Text
from opwright_gen.dtypes import DTYPES
from opwright_gen.emit import cpp
from opwright_gen.emit.signature import Signature
from opwright_gen.emit.text import braced
from opwright_gen.model import Constant, Family, KernelName, Kind
from opwright_gen.spelling import cpp_name
from opwright_gen.typing_rules import kind_of


class Table(NamedTuple):
    """One kernel's slots."""

    variable: str
    name: str
    function: str
    layouts: list[str]


class LocalList(NamedTuple):
    """A variable that holds a list output, in a function that returns it."""

    position: int
    name: str
    size: str
    # The variable with its members' addresses.
    pointers: str


def meta_of(name: str, kind: Kind) -> str:
    if kind is Kind.TENSORS:
        return f"metas_of({name})"
    return f"{name}.meta()" if kind is Kind.TENSOR else name


def _moved(names: list[str]) -> list[str]:
    moved = [f"std::move({name})" for name in names]
    return moved if len(moved) == 1 else braced(moved)


class Calls(Signature):
    @cached_property
    def pointer_names(self) -> list[str]:
        pairs = zip(self.entry.outputs, self.outputs, strict=True)
        return [
            self.scope.fresh(f"{name}_pointers") if each.is_list else "" for each, name in pairs
        ]

    @property
    def single_outputs(self) -> list[str]:
        return [name for name, p in zip(self.outputs, self.pointer_names, strict=True) if not p]

    def local_lists(self, op: str) -> list[LocalList]:
        lists = []
        for index, output in enumerate(self.entry.outputs):
            if output.is_list:
                required = self.function.is_gradient or output.name not in self.entry.optional
                size = self.size(index, op, required)
                lists.append(LocalList(index, self.outputs[index], size, self.pointer_names[index]))
        return lists

    def addresses(self) -> list[str]:
        """Where the outputs go: a gradient's own parameters, or a forward function's variables."""
        return self.outputs if self.function.is_gradient else self.local_addresses

    @cached_property
    def local_addresses(self) -> list[str]:
        return [p or f"&{name}" for name, p in zip(self.outputs, self.pointer_names, strict=True)]

    @property
    def recorded_outputs(self) -> list[str]:
        pairs = zip(self.entry.outputs, self.outputs, strict=True)
        return [f"pointers_to({name})" if each.is_list else f"&{name}" for each, name in pairs]

    @property
    def table_addresses(self) -> list[str]:
        return [f"&tables::{table.variable}" for table in self.tables]

    @property
    def returned(self) -> list[str]:
        return self.outputs if len(self.outputs) == 1 else _moved(self.outputs)

    @property
    def returned_visible(self) -> list[str]:
        pairs = zip(self.entry.outputs, self.outputs, strict=True)
        return _moved([name for output, name in pairs if output in self.function.visible_outputs])

    def call_arguments(self, op: str) -> list[str]:
        """What a Call is built from."""
        kernel = self.entry.kernel
        request = []
        for field, kind, choices in (
            ("dtype", Kind.DTYPE, kernel.data_type if kernel else ()),
            ("place", Kind.PLACE, kernel.backend if kernel else ()),
        ):
            values = [
                self._value(choice, self.names.__getitem__)
                for choice in choices
                if isinstance(choice, Constant) or self.entry.by_name[choice].kind is kind
            ]
            # Where tensors are among the choices, they stand in for an attribute that is not set.
            earlier = values[:-1] if len(values) == len(choices) else []
            tests = (
                f"{each} != {'DType::undefined' if field == 'dtype' else 'Place()'} ? {each} : "
                for each in earlier
            )
            if values:
                request.append(f".{field} = {''.join(tests)}{values[len(earlier)]}")
        return [op, *self.inputs, *braced(self.addresses()), *(braced(request) if request else ())]

    def _value(self, param: Text | Constant, spell: Callable[[str], str]) -> str:
        return cpp.typed_constant(param) if isinstance(param, Constant) else spell(param)

    def meta_arguments(self, op: str) -> list[str]:
        assert self.entry.infer_meta
        args = [
            self._value(each, lambda name: meta_of(self.names[name], self.entry.by_name[name].kind))
            for each in chosen_params(self.entry, self.entry.infer_meta.params)
        ]
        for index, output in enumerate(self.entry.outputs):
            if not output.is_list:
                args.append(f"call.meta({index})")
                continue
            is_gradient = self.function.is_gradient
            size = self.size(index, op, False) if is_gradient else f"{self.outputs[index]}.size()"
            args.append(f"call.meta_list({index}, {size})")
        return args

    def _prepared(self, name: str) -> str:
        arg = self.entry.by_name[name]
        if not arg.is_tensor:
            return self.names[name]
        is_whole_list = arg.is_list and not self.function.is_over_lists
        method = "mutable_" * (name in self.entry.mutates) + "input" + "_list" * is_whole_list
        return f"call.{method}({self.args.index(self.names[name])})"

    def _prepared_outputs(self) -> list[str]:
        if self.function.is_over_lists:
            return [f"call.output({index})" for index in range(len(self.outputs))]
        return [
            address if output.is_list or not self.function.is_gradient else f"call.output({index})"
            for index, (output, address) in enumerate(
                zip(self.entry.outputs, self.addresses(), strict=True)
            )
        ]

    @property
    def kernel_arguments(self) -> list[str]:
        params = chosen_params(self.entry, self.entry.kernel.params if self.entry.kernel else None)
        args = [self._value(each, self._prepared) for each in params]
        return ["call.context()", *args, *self._prepared_outputs()]

    @property
    def may_be_plain(self) -> bool:
        """Whether it is an elementwise formula whose tensors can all have one floating dtype."""
        formula = self.function.formula
        if (
            formula is None
            or formula.conditions
            or any(formula.casts)
            or not self.entry.inputs
            or self.entry.lists
            or not self.tables
        ):
            return False
        return self.function.is_elementwise and not any(each.is_truth for each in formula.outputs)

    def plain_operands(self, op: str) -> list[str]:
        inputs = [f"&{self.names[arg.name]}" for arg in self.entry.inputs]
        return [op, f"tables::{self.name}", *braced(inputs), *braced(self.addresses())]

    @property
    def plain_kernel_arguments(self) -> list[str]:
        return ["Context()", *self.args, *self.addresses()]

    def rule_arguments(self) -> list[str]:
        return [self._prepared(arg.name) for arg in self.entry.args] + self._prepared_outputs()

    @property
    def rule_name(self) -> str:
        if self.entry.composite:
            return f"composite::{cpp_name(self.entry.composite.name)}"
        return f"{'composites' if self.entry.steps else 'formula_rules'}::{self.name}"

    def invocation(self, layer: str, op: str) -> tuple[str, list[str]]:
        """The function that `invoke` calls from `layer`, and its arguments."""
        invoke, target = self.entry.invoke, self.function.invoked
        assert invoke
        writer = cpp.Expressions(self.entry, self.names, op)
        if target is None:
            args = []
            for arg in invoke.args:
                index, kind = output_index(arg, self.entry), Kind.TENSOR
                text = (
                    writer.write(arg, kind := kind_of(arg, self.entry))
                    if index is None
                    else self.addresses()[index]
                )
                args.append(
                    f"int64_t({text})" if kind is Kind.INT64 and text not in self.args else text
                )
            return f"manual::{cpp_name(invoke.name)}", args
        params = target.entry.args
        args = []
        for arg, param in zip(invoke.args, params, strict=False):
            writer.exact = arg.divisions() if param.takes_fractions else []
            is_fixed = not any(name in self.names for name in arg.names())
            kind = param.kind if is_fixed else kind_of(arg, self.entry)
            # As in C++, any number but zero is true.
            if cpp.narrows(kind, param.kind) and param.kind is not Kind.BOOL:
                args.append(
                    cpp.exactly(writer.write(arg, kind), param.kind, target.name, param.name)
                )
            else:
                args.append(writer.write(arg, param.kind))
        args += [cpp.typed_constant(target.defaults[param.name]) for param in params[len(args) :]]
        return f"{'::opwright::' * target.is_standard}{layer}::{cpp_name(target.name)}", args

    def call_on_values(self) -> tuple[str, list[str]]:
        """The dense function that an `on_values` kernel calls, and its arguments."""
        entry, dense = self.entry, self.function.dense
        assert entry.on_values and entry.infer_meta and dense
        args = []
        for arg in entry.args:
            name = self.names[arg.name]
            if arg.name in entry.no_need_buffer:
                continue
            if arg.name in (entry.infer_meta.params or ()):
                name += ".values()"
            elif arg.is_tensor:
                name = f"opwright::detail::values_like(ctx, {name}, *{self.outputs[0]})"
            args.append(name)
        return f"{'::opwright::' * dense.is_standard}api::{cpp_name(entry.on_values)}", args

    @cached_property
    def results(self) -> list[str]:
        """Variables for what an invoked function returns, beside a gradient's pointers."""
        return [self.scope.fresh(f"{name}_value") for name in self.outputs]

    @cached_property
    def tables(self) -> list[Table]:
        if self.function.fault:
            return []
        if self.function.formula:
            return [Table(self.name, self.function.name, f"formulas::{self.name}", [])]
        names = self.entry.kernel.names if self.entry.kernel else ()
        return [
            Table(
                self.name if index == 0 else f"{self.function.name}__{index}",
                each.name,
                f"kernels::{cpp_name(each.name)}",
                [f"Layout::{layout}" for layout in self._layouts(each)],
            )
            for index, each in enumerate(names)
        ]

    def _layouts(self, kernel: KernelName) -> list[str]:
        entry = self.entry
        if kernel.input_layouts is None:
            count = len(entry.inputs) + len(entry.outputs)
            return ["strings"] * count if entry.family is Family.STRINGS else []
        layouts = list(kernel.input_layouts)
        if len(layouts) != len(entry.inputs):
            assert entry.kernel and entry.kernel.params is not None
            inputs = [arg.name for arg in entry.inputs]
            passed = dict.fromkeys(each for each in entry.kernel.params if each in inputs)
            given = dict(zip(passed, layouts, strict=True))
            layouts = [given.get(name, "dense") for name in inputs]
        layouts += kernel.output_layouts
        return layouts if set(layouts) - {"dense"} else []

    @cached_property
    def element_types(self) -> dict[str, str]:
        """What the kernel is instantiated with, for each dtype."""
        function = self.function
        if function.formula and function.formula.is_logical and not function.integers_differ:
            return dict.fromkeys(function.dtypes, "bool")
        types = {dtype: DTYPES[dtype].element_type for dtype in function.dtypes}
        if not function.native_16bit:
            types |= {dtype: "float" for dtype in types if dtype.endswith("float16")}
        return types

    @property
    def context(self) -> str:
        return self.kernel_params[0].rpartition(" ")[2]

    def slots(self, table: Table) -> list[str]:
        pairs = self.element_types.items()
        return braced(
            [f"{{{cpp.dtype(dtype)}, {table.function}<{name}>}}" for dtype, name in pairs]
        )

"""One function's C++ names and parameter lists, in each calling convention.

Declarations and calls come from the same lists here, so they cannot disagree.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from opwright_gen.analyse.function import Function, Variant
from opwright_gen.analyse.invoking import output_index
from opwright_gen.analyse.standard import chosen_params
from opwright_gen.diagnostics import Text
from opwright_gen.emit import cpp, python
from opwright_gen.emit.text import braced, comment, wrap
from opwright_gen.model import Constant, Kind, Output
from opwright_gen.spelling import Scope, cpp_name, cpp_namespace, python_name
from opwright_gen.typing_rules import kind_of


def result_type(outputs: Sequence[Output]) -> str:
    types = ["TensorList" if output.is_list else "Tensor" for output in outputs]
    return types[0] if len(types) == 1 else f"std::tuple<{', '.join(types)}>"


class Signature:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.entry = entry = function.entry
        self.name = cpp_name(function.name)
        self.scope = Scope()
        self.names = {str(arg.name): self.scope.fresh(arg.name) for arg in entry.args}
        self.outputs = [self.scope.fresh(output.name) for output in entry.outputs]
        self.args = list(self.names.values())
        if function.shapes:
            # The variables for a call's Sizes, and for a rule's recorded::Axes.
            self.sizes, self.axes = self.scope.fresh("sizes"), self.scope.fresh("axes")
        self.inputs = braced(self.args[: len(entry.inputs)])
        self.params = [f"{cpp.PARAMETER_TYPES[a.kind]} {self.names[a.name]}" for a in entry.args]
        self.output_params = [
            f"{cpp.pointer_type(output.is_list)} {name}"
            for output, name in zip(entry.outputs, self.outputs, strict=True)
        ]
        self.pointer_params = self.params + self.output_params
        self.pointer_args = self.args + self.outputs
        self.result = result_type(entry.outputs)
        self.op = f"descriptors::{self.name}"
        self.has_list_output = any(output.is_list for output in entry.outputs)

    @property
    def result_name(self) -> str:
        """The result's type, short enough to leave room on a line."""
        fits = len(self.result) < 36
        return self.result if fits else f"ResultOf<{cpp_name(self.full_variants[0].name)}>"

    def size_attributes(self, names: Mapping[str, str]) -> list[str]:
        """The attributes that `shapes` reads, as a braced list."""
        assert self.function.shapes
        spelt = {python_name(name): text for name, text in names.items()}
        return braced([spelt[name] for name in self.function.shapes.attributes])

    @property
    def sizes_arguments(self) -> list[str]:
        return [self.op, *self.inputs, *self.size_attributes(self.names)]

    @property
    def full_variants(self) -> list[Variant]:
        return [variant for variant in self.function.variants if variant.name == variant.full]

    @cached_property
    def schema(self) -> str:
        """The signature as the YAML has it, less the defaults, as a comment."""
        optional = self.entry.optional
        args = [
            f"{a.spelling}{'?' * (a.is_tensor and a.name in optional)} {a.name}"
            for a in self.entry.args
        ]
        outputs = [str(output.name) + "[]" * output.is_list for output in self.entry.outputs]
        items = [*args[:-1], f"{''.join(args[-1:])}) -> {outputs[0]}", *outputs[1:]]
        return wrap(f"// {self.function.name}(", items, "").replace("\n  ", "\n//")

    def doc(self, variant: Variant) -> str:
        text = python.doc(self.function, variant)
        return comment(text) + "\n" if text else ""

    @cached_property
    def params_with_defaults(self) -> list[str]:
        params = list(self.params)
        for index in reversed(range(len(params))):
            default = self.function.defaults.get(self.entry.args[index].name)
            if default is None:
                break
            params[index] += f" = {cpp.constant(default)}"
        return params

    def result_of(self, variant: Variant) -> str:
        outputs = python.returned(self.function, variant)
        return self.result if len(outputs) == len(self.outputs) else result_type(outputs)

    def head(self, variant: Variant, tail: str, defaults: bool = False) -> str:
        """The declaration of a form that returns its outputs."""
        params = self.params_with_defaults if defaults else self.params
        mark = "[[nodiscard]] " if defaults and self.function.is_gradient else ""
        return wrap(
            f"{mark}{self.result_of(variant)} {cpp_name(variant.name)}(", params, f"){tail}"
        )

    def pointer_head(self, tail: str, name: str | None = None) -> str:
        return wrap(f"void {name or self.name}(", self.pointer_params, f"){tail}")

    def size(self, index: int, op: str, required: bool) -> str:
        """A list output's length. With `required`, an absent list that it needs is an error."""
        output = self.entry.outputs[index]
        # As with a single tensor, a derived gradient for an absent list is absent.
        function = self.function
        required &= not (function.reruns or (function.is_over_lists and function.is_gradient))
        if output.size:
            writer = cpp.Expressions(self.entry, self.names, op, required)
            size = writer.write(output.size, Kind.INT64)
        elif (name := output.name.removesuffix("_grad")) not in self.names:
            # Only a node knows this length, and it passes that many pointers.
            pointers = f"{self.outputs[index]}.size()"
            return f'refuse_length({op}, "{output.name}")' if required else pointers
        else:
            size = f"{self.names[name]}.size()"
            if required and name in self.entry.optional:
                size = f'length_of_required({op}, "{name}", {self.names[name]})'
        return f'list_size({op}, "{output.name}", {size})'

    def _listed(
        self, params: tuple[Text | Constant, ...] | None, types: dict[Kind, str]
    ) -> list[str]:
        if params is None and not self.entry.mutates:
            return [f"{types[a.kind]} {n}" for a, n in zip(self.entry.args, self.args, strict=True)]
        scope = self.scope.copy()
        seen: set[str] = set()
        listed = []
        for each in chosen_params(self.entry, params):
            if isinstance(each, Constant):
                listed.append(f"{types[each.kind]} {scope.fresh('value')}")
                continue
            kind = self.entry.by_name[each].kind
            mutable = types is cpp.PARAMETER_TYPES and each in self.entry.mutates
            name = scope.fresh(each) if each in seen else self.names[each]
            listed.append(
                f"{types[kind].removeprefix('const ') if mutable else types[kind]} {name}"
            )
            seen.add(each)
        return listed

    @cached_property
    def formula_params(self) -> list[str]:
        """Those of a formula's kernel and rule, which take one member in the place of each list."""
        kinds = (Kind.TENSOR if arg.is_list else arg.kind for arg in self.entry.args)
        params = [f"{cpp.PARAMETER_TYPES[k]} {n}" for k, n in zip(kinds, self.args, strict=True)]
        return params + [f"{cpp.pointer_type(False)} {name}" for name in self.outputs]

    @cached_property
    def kernel_params(self) -> list[str]:
        if self.function.formula:
            return ["const Context& ctx", *self.formula_params]
        params = self._listed(
            self.entry.kernel.params if self.entry.kernel else None, cpp.PARAMETER_TYPES
        )
        return ["const Context& ctx", *params, *self.output_params]

    @cached_property
    def kernel_types(self) -> list[str]:
        return [param.rpartition(" ")[0] for param in self.kernel_params]

    @cached_property
    def meta_params(self) -> list[str]:
        assert self.entry.infer_meta
        return self._listed(self.entry.infer_meta.params, cpp.META_TYPES) + [
            f"{cpp.meta_pointer_type(output.is_list)} {name}"
            for output, name in zip(self.entry.outputs, self.outputs, strict=True)
        ]

    @property
    def meta_names(self) -> list[str]:
        return [param.rpartition(" ")[2] for param in self.meta_params]

    @cached_property
    def meta_name(self) -> str:
        assert self.entry.infer_meta
        *namespaces, name = self.entry.infer_meta.name.split("::")
        return "::".join([*map(cpp_namespace, namespaces), cpp_name(name)])

    @cached_property
    def invoke_writes_outputs(self) -> bool:
        assert self.entry.invoke
        return any(output_index(arg, self.entry) is not None for arg in self.entry.invoke.args)

    @cached_property
    def manual_params(self) -> list[str]:
        assert self.entry.invoke
        scope = Scope()
        params = []
        for arg in self.entry.invoke.args:
            index = output_index(arg, self.entry)
            if index is None:
                spelt = cpp.PARAMETER_TYPES[kind_of(arg, self.entry)]
            else:
                spelt = cpp.pointer_type(self.entry.outputs[index].is_list)
            is_named = arg.operator == "name" and "::" not in str(arg.value)
            params.append(f"{spelt} {scope.fresh(str(arg.value) if is_named else 'value')}")
        return params

    @property
    def manual_result(self) -> str:
        return "void" if self.invoke_writes_outputs else self.result

    def manual_head(self) -> str:
        """The declaration of the hand-written function that `invoke` names."""
        assert self.entry.invoke
        name = cpp_name(self.entry.invoke.name)
        return wrap(f"{self.manual_result} {name}(", self.manual_params, ");")

    def output_grads_head(self) -> str:
        """The declaration of the rule that `output_grads` names."""
        rule, forward = self.entry.output_grads, self.function.forward
        assert rule and forward
        lists = {str(output.name): output.is_list for output in self.entry.outputs}
        scope = Scope()
        params = []
        for name in (str(arg.value) for arg in rule.args):
            role = self.function.extra_roles.get(name)
            spelt = (
                cpp.PARAMETER_TYPES[forward.kind_of(role)]
                if role
                else cpp.pointer_type(lists[name])
            )
            params.append(f"{spelt} {scope.fresh(name)}")
        return wrap(f"void {cpp_name(rule.name)}(", params, ");")

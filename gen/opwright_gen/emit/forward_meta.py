"""The shapes of the forward's outputs, as far as the arguments of its gradient tell them."""

from __future__ import annotations

from typing import NamedTuple

from opwright_gen.analyse.function import Function, Origin, Role
from opwright_gen.analyse.standard import chosen_params, generic_params
from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls, meta_of
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.text import braced, wrap
from opwright_gen.model import Constant, Kind
from opwright_gen.spelling import python_name


class Inferred(NamedTuple):
    """A variable for each of the forward's outputs, and the lines that set them."""

    names: list[str]
    lines: list[str]


def _broadcasts(function: Function) -> bool:
    entry = function.entry
    return function.is_elementwise or len(generic_params(entry)) > len(entry.outputs)


class ForwardMeta:
    def __init__(self, calls: Calls, forward: Calls) -> None:
        assert calls.function.match
        self.calls = calls
        self.forward = forward
        self.match = calls.function.match
        self.scope = calls.scope.copy()
        # The forward's arguments that this call has, in the forward's types.
        self.known: dict[str, str] = {}
        for (origin, position), name in self.match.names.items():
            if origin is Origin.INPUT:
                self.known[forward.entry.inputs[position].name] = calls.names[name]
            elif origin is Origin.ATTRIBUTE:
                arg, own = forward.entry.attributes[position], calls.entry.by_name[name]
                text = cpp.converted(calls.names[name], own.kind, arg.kind)
                self.known[arg.name] = (
                    text if own.kind is arg.kind else f"{cpp.VALUE_TYPES[arg.kind]}({text})"
                )

    @property
    def is_whole(self) -> bool:
        return len(self.known) == len(self.forward.entry.args)

    def from_arguments(self, indent: str) -> Inferred | None:
        function = self.forward.function
        if function.composite and not function.is_gradient:
            return self._from_steps(indent) if self.is_whole else None
        if self.forward.function.is_elementwise:
            tensors = [self.known.get(arg.name, "") for arg in self.forward.entry.inputs]
            return self._broadcast(self.forward.op, tensors, indent) if all(tensors) else None
        return self._run(self.known, indent)

    def from_stand_ins(self, indent: str) -> Inferred | None:
        """The same, with what has the shape of an input in the place of one that is not taken."""
        if _broadcasts(self.forward.function):
            tensors = [self.calls.names[arg.name] for arg in self.calls.entry.inputs]
            seen = [each for each in tensors if each not in self.unseen]
            return self._broadcast(self.calls.op, seen, indent)
        return self._run(self._stand_ins() | self.known, indent)

    @property
    def unseen(self) -> list[str]:
        """The saved inputs that the forward's infer_meta is not given."""
        entry = self.forward.entry
        if entry.formula or not entry.infer_meta:
            return []
        params = chosen_params(entry, entry.infer_meta.params)
        names = (arg.name for arg in entry.inputs if arg.name not in params)
        return [self.known[name] for name in names if name in self.known]

    def _stand_ins(self) -> dict[str, str]:
        entry, found = self.calls.entry, {}
        for index, name in enumerate(generic_params(self.forward.entry)):
            found[name] = self.match.names.get(Role(Origin.GRADIENT, index), "")
        if not entry.invoke and len(entry.outputs) == len(own := generic_params(entry)):
            for target, name in zip(self.match.targets, own, strict=True):
                found.setdefault(self.forward.entry.inputs[target].name, name)
        return {
            name: self.calls.names[stand_in]
            for name, stand_in in found.items()
            if stand_in and stand_in not in entry.optional
        }

    def _broadcast(self, op: str, tensors: list[str], indent: str) -> Inferred | None:
        """`op` is the descriptor whose inputs the tensors are."""
        count = len(self.forward.entry.outputs)
        # A gradient's output that has an input to be shaped like is checked against that.
        if any(gradient_source(self.forward.function, index) for index in range(count)):
            return None
        name = self.scope.fresh("expected")
        head, args = f"MetaTensor {name} = broadcast_meta(", braced(tensors)
        if self.forward.function.is_over_lists:
            head, args = f"MetaTensorList {name} = member_metas(", [op, *args]
        return Inferred([name] * count, [wrap(f"{indent}const {head}", args, ");")])

    def _from_steps(self, indent: str) -> Inferred:
        entry, name = self.forward.entry, self.scope.fresh("expected")
        args = [f"composites::{self.forward.name}", *(self.known[arg.name] for arg in entry.args)]
        names = [
            f"steps::meta_of({name if len(entry.outputs) == 1 else f'std::get<{index}>({name})'})"
            for index in range(len(entry.outputs))
        ]
        return Inferred(names, [wrap(f"{indent}const auto {name} = steps::infer(", args, ");")])

    def _from_shapes(self, known: dict[str, str], indent: str) -> Inferred | None:
        forward, shapes = self.forward, self.forward.function.shapes
        assert shapes
        inputs = [known.get(arg.name, "") for arg in forward.entry.inputs]
        if not all(inputs) or not set(shapes.attributes) <= set(map(python_name, known)):
            return None
        name = self.scope.fresh("expected")
        args = [forward.op, *braced(inputs), *forward.size_attributes(known)]
        metas = [f"{name}.output_meta({index})" for index in range(len(forward.outputs))]
        return Inferred(metas, [wrap(f"{indent}const Sizes {name}(", args, ");")])

    def _run(self, known: dict[str, str], indent: str) -> Inferred | None:
        forward, known = self.forward, dict(known)
        entry = forward.entry
        if forward.function.shapes and not forward.function.fault:
            return self._from_shapes(known, indent)
        if entry.infer_meta is None or forward.function.fault:
            return None
        for arg in entry.attributes:
            # A dtype does not change a shape.
            if arg.kind is Kind.DTYPE:
                default = forward.function.defaults.get(arg.name, Constant(Kind.DTYPE, "float32"))
                known.setdefault(arg.name, cpp.constant(default))
        params = chosen_params(entry, entry.infer_meta.params)
        sized_by = [name for each in entry.outputs if each.size for name in each.size.names()]
        needed = [each for each in params + sized_by if each in entry.by_name]
        if any(each not in known for each in needed) or any(
            o.is_list and not o.size for o in entry.outputs
        ):
            return None
        names = [self.scope.fresh(f"{output.name}_meta") for output in entry.outputs]
        singles = [
            name for name, each in zip(names, entry.outputs, strict=True) if not each.is_list
        ]
        lines = [wrap(f"{indent}MetaTensor ", singles, ";")] if singles else []
        for name, output in zip(names, entry.outputs, strict=True):
            if output.size:
                op = self.calls.op
                size = cpp.Expressions(entry, known, op).write(output.size, Kind.INT64)
                lines.append(
                    f'{indent}MetaTensorList {name}(list_size({op}, "{output.name}", {size}));'
                )
        args = [
            cpp.typed_constant(each)
            if isinstance(each, Constant)
            else meta_of(known[each], entry.by_name[each].kind)
            for each in params
        ]
        head = f"{indent}infer_meta::{forward.meta_name}("
        return Inferred(names, [*lines, wrap(head, args + [f"&{name}" for name in names], ");")])

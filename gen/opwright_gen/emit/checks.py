"""The statements that check a direct call of a gradient function.

An incoming gradient is checked against the saved output, else against the forward's infer_meta run
on the saved inputs, else against the input that a gradient's own output is shaped like.
"""

from __future__ import annotations

from opwright_gen.analyse.function import Origin, Role
from opwright_gen.analyse.standard import chosen_params
from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls, meta_of
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.text import braced, wrap
from opwright_gen.model import Constant, Kind
from opwright_gen.spelling import python_name


class Checks:
    def __init__(self, calls: Calls, forward: Calls) -> None:
        function = calls.function
        assert function.match
        self.calls = calls
        self.forward = forward
        self.taken = function.match.names
        self.scope = calls.scope.copy()
        self.statements: list[str] = []
        # The gradients that only the entry's own infer_meta can check.
        self.unchecked: list[str] = []
        # The forward's arguments that this call has, in the forward's types.
        self.known: dict[str, str] = {}
        for (origin, position), name in self.taken.items():
            if origin is Origin.INPUT:
                self.known[forward.entry.inputs[position].name] = calls.names[name]
            elif origin is Origin.ATTRIBUTE:
                arg, own = forward.entry.attributes[position], calls.entry.by_name[name]
                text = cpp.converted(calls.names[name], own.kind, arg.kind)
                self.known[arg.name] = (
                    text if own.kind is arg.kind else f"{cpp.VALUE_TYPES[arg.kind]}({text})"
                )
        self._write()

    def _write(self) -> None:
        calls, function = self.calls, self.calls.function
        assert function.match
        # Attributes that the forward lacks, which may change what the shapes should be.
        extra = [arg for arg in calls.entry.attributes if arg.name not in function.match.roles]
        if function.formula:
            for arg in extra:
                if not function.formula.uses(arg.name):
                    self._refuse_unless_default(arg.name)
            extra = []
        if self.forward.function.is_gradient and len(self.known) == len(self.forward.entry.args):
            args = [self.known[arg.name] for arg in self.forward.entry.args]
            self.statements.append(wrap(f"    checks::{self.forward.name}(", args, ");"))

        inferred, lines = self._run_forward_meta("      " if extra else "    ")
        for index, output in enumerate(self.forward.entry.outputs):
            kind = Kind.TENSORS if output.is_list else Kind.TENSOR
            saved = self.taken.get(Role(Origin.OUTPUT, index))
            gradient = self.taken.get(Role(Origin.GRADIENT, index))
            like = saved or self._input_of_gradient(index)
            if saved and inferred:
                lines.append(self._expect("saved", saved, inferred[index], bool(extra)))
            if gradient and like:
                self.statements.append(
                    self._expect("gradient", gradient, meta_of(calls.names[like], kind))
                )
            elif gradient:
                if inferred:
                    lines.append(self._expect("gradient", gradient, inferred[index], bool(extra)))
                if not inferred or extra:
                    self.unchecked.append(gradient)
                    self.statements.append(self._expect("gradient", gradient, None))
        if not any("expect_" in line for line in lines):
            return
        if extra:
            tests = " && ".join(self._is_default(arg.name) for arg in extra)
            lines = [f"    if ({tests}) {{", *lines, "    }"]
        self.statements[:0] = lines

    def _input_of_gradient(self, index: int) -> str | None:
        source = gradient_source(self.forward.function, index)
        if source is None:
            return None
        position = self.forward.entry.inputs.index(self.forward.entry.by_name[source])
        return self.taken.get(Role(Origin.INPUT, position))

    def _expect(self, what: str, name: str, meta: str | None, nested: bool = False) -> str:
        args = [f'"{python_name(name)}"', self.calls.names[name], *([meta] if meta else [])]
        return wrap(f"{'  ' * nested}    expect_{what}(", args, ");")

    def _is_default(self, name: str) -> str:
        default, own = self.calls.function.defaults[name], self.calls.names[name]
        if default.kind is Kind.SCALARS:
            return f"{own}.empty()"
        own += ".to<double>()" * (default.kind is Kind.SCALAR)
        return f"{own} == {cpp.typed_constant(default)}"

    def _refuse_unless_default(self, name: str) -> None:
        message = f'"{python_name(name)} has no effect here, so only its default is supported"'
        self.statements.append(f"    if (!({self._is_default(name)})) {{")
        self.statements += [f"      throw NotImplementedError({message});", "    }"]

    def _run_forward_meta(self, indent: str) -> tuple[list[str], list[str]]:
        """A variable for each of the forward's outputs, and the lines that set them."""
        forward, known = self.forward, dict(self.known)
        entry = forward.entry
        if forward.function.formula:
            tensors = [known.get(arg.name, "") for arg in entry.inputs]
            # A gradient's output that has an input to be shaped like is checked against that.
            shaped = (gradient_source(forward.function, i) for i in range(len(entry.outputs)))
            if any(shaped) or not all(tensors):
                return [], []
            name = self.scope.fresh("expected")
            line = wrap(f"{indent}const MetaTensor {name} = broadcast_meta(", braced(tensors), ");")
            return [name] * len(entry.outputs), [line]
        if entry.infer_meta is None or forward.function.fault:
            return [], []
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
            return [], []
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
        return names, [*lines, wrap(head, args + [f"&{name}" for name in names], ");")]

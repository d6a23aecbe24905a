"""A composite op's steps as C++, and the gradient that runs them again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opwright_gen.analyse.composite.expressions import MEMBER_KIND
from opwright_gen.analyse.composite.steps import Assign, Branch, Raise, Step, Value
from opwright_gen.analyse.function import Origin, Role
from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.text import COMMA, braced, cpp_string, wrap
from opwright_gen.model import Constant, Kind
from opwright_gen.spelling import cpp_name, python_name

_METHODS = {"ndim": "rank", "size": "numel"}
# A helper or an operator that is given one of these as a literal could take it for another type.
_CAST_LITERALS = (Kind.INT64, Kind.STRING)


def _type(kind: Kind | None) -> str:
    assert kind
    return cpp.VALUE_TYPES[kind]


class CompositeBody:
    def __init__(self, calls: Calls) -> None:
        assert calls.function.composite
        self.calls = calls
        self.entry = calls.entry
        self.composite = calls.function.composite
        self.scope = calls.scope.copy()
        self.names = {python_name(name): text for name, text in calls.names.items()}
        self.outputs = {
            python_name(output.name): text
            for output, text in zip(calls.entry.outputs, calls.outputs, strict=True)
        }
        self.required = {
            self.names[python_name(arg.name)]
            for arg in self.entry.inputs
            if arg.name not in self.entry.optional
        }
        self.declared: set[str] = set()

    def lines(self) -> list[str]:
        lines = []
        constants = list(map(python_name, self.entry.zero_grad))
        # An argument is constant, so one that is assigned to gets a variable.
        for name, given in list(self.names.items()):
            if name in constants or name in self.composite.variables:
                start = f"steps::detached({given})" if name in constants else given
                self.names[name] = self.outputs.get(name) or self.scope.fresh(name)
                self.declared.add(name)
                lines.append(f"  auto {self.names[name]} = {start};")
        for name in self.composite.variables:
            if name not in self.names:
                self.names[name] = self.outputs.get(name) or self.scope.fresh(name)
        for step in self.composite.steps:
            if not isinstance(step, Assign) or step.unpacks:
                lines += [f"  {self._declaration(name)}{{}};" for name in self._undeclared([step])]
            lines += self._step(step, "  ")
        results = []
        for index, output in enumerate(self.entry.outputs):
            name = python_name(output.name)
            text = self.names[name]
            if output.size:
                size = self.calls.size(index, self.calls.op, required=False)
                lines.append(wrap("  steps::expect_length(", [f'"{name}"', text, size], ");"))
            if output.name not in self.entry.optional:
                lines.append(f'  steps::expect_output("{name}", {text});')
            results.append(
                f"steps::{'copied' if name in self.composite.copied else 'packed'}({text})"
            )
        lines = [line.replace(" \n", "\n") for line in lines]
        return [*lines, wrap("  return ", braced(results) if len(results) > 1 else results, ";")]

    def _declaration(self, name: str) -> str:
        self.declared.add(name)
        return f"{_type(self.composite.variables[name])} {self.names[name]}"

    def _undeclared(self, steps: Sequence[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Branch):
                yield from self._undeclared([*step.then, *step.otherwise])
            elif isinstance(step, Assign):
                yield from (name for name in step.targets if name and name not in self.declared)

    def _step(self, step: Step, indent: str) -> list[str]:
        if isinstance(step, Raise):
            return [wrap(f"{indent}throw {step.error}(", map(self._shown, step.parts), ");")]
        if isinstance(step, Branch):
            lines = [wrap(f"{indent}if (", [self._value(step.test, bare=True)], ") {")]
            lines += [line for each in step.then for line in self._step(each, indent + "  ")]
            lines += [f"{indent}}} else {{"] * bool(step.otherwise)
            lines += [line for each in step.otherwise for line in self._step(each, indent + "  ")]
            return [*lines, f"{indent}}}"]
        value = self._value(step.value, bare=True)
        if step.unpacks:
            targets = [self.names[name] if name else "std::ignore" for name in step.targets]
            if step.value.kind:
                value = f"steps::unpacked<{len(targets)}>({value})"
            return [wrap(f"{indent}std::tie({', '.join(targets)}) = ", [value], ";")]
        if (name := step.targets[0]) is None:
            return [wrap(f"{indent}(void)(", [value], ");")]
        target = self.names[name] if name in self.declared else self._declaration(name)
        return [wrap(f"{indent}{target} = ", [value], ";")]

    def _shown(self, part: Value) -> str:
        if (part.form, part.kind) == ("constant", Kind.STRING):
            return cpp_string(part.detail)
        text = self._value(part, bare=True)
        return f"steps::shown({text})" if part.kind in (Kind.BOOL, Kind.SCALAR) else text

    def _value(self, value: Value, bare: bool = False) -> str:
        """With `bare`, it stands alone, and needs neither brackets nor a literal's type."""
        form, kind, detail = value.form, value.kind, value.detail
        if form == "name":
            return self.names[detail]
        if form == "absent":
            return "Tensor()"
        if form == "constant":
            assert kind
            if (kind, detail) == (Kind.INT64, 2**63 - 1):
                return "INT64_MAX"
            is_plain = bare and kind in _CAST_LITERALS
            return (cpp.constant if is_plain else cpp.typed_constant)(Constant(kind, detail))
        if form == "convert":
            return self._converted(value, bare)
        if form == "each":
            return self._comprehension(value, f"each<{_type(kind)}>")
        if form == "helper" and detail in ("all", "any") and value.operands[0].form == "each":
            return self._comprehension(value.operands[0], f"{detail}_of")
        if form == "member":
            owner = self._value(value.operands[0])
            owner = owner if owner in self.required else f'steps::present({owner}, "{detail}")'
            return f"{owner}.{_METHODS.get(detail, detail)}()"
        if form == "call":
            callee = detail[0]
            args = COMMA.join(self._value(each, bare=True) for each in value.operands)
            return f"{'::opwright::' * callee.is_standard}ops::{cpp_name(callee.name)}({args})"
        if form == "list":
            items = (self._value(each, bare=kind is not Kind.STRINGS) for each in value.operands)
            return f"{_type(kind)}{{{COMMA.join(items)}}}"
        # Only arithmetic has a helper for each type of number.
        is_typed = form == "choice" or kind in (Kind.FLOAT, Kind.SCALAR)
        parts = [
            self._value(each, each.kind is Kind.INT64 and each.form != "choice" and not is_typed)
            for each in value.operands
        ]
        if form == "helper":
            return f"steps::{detail}({COMMA.join(parts)})"
        if form == "choice":
            text = f"{parts[0]} ? {parts[1]} : {parts[2]}"
        else:
            text = f" {detail} ".join(parts) if len(parts) > 1 else detail + parts[0]
        return text if bare else f"({text})"

    def _converted(self, value: Value, bare: bool) -> str:
        source, kind = value.operands[0], value.kind
        assert source.kind and kind
        text = self._value(source, bare=True)
        if source.form == "constant" and (kind is not Kind.INT or abs(source.detail) < 2**31):
            if kind is Kind.SCALAR:
                return f"Scalar({text})"
            number = float(source.detail) if kind is Kind.FLOAT else int(source.detail)
            return self._value(Value("constant", kind, detail=number), bare)
        if cpp.narrows(source.kind, kind):
            return f"exactly<{_type(kind)}>({cpp_string(value.detail)}, {text})"
        if source.kind is Kind.SCALAR:
            return f"{self._value(source)}.to<double>()"
        return f"{_type(kind)}({text})"

    def _comprehension(self, value: Value, helper: str) -> str:
        items, member, *tests = value.operands
        assert items.kind
        listed, outer = self._value(items, bare=True), self.names
        self.names = {**outer, value.detail: self.scope.fresh(value.detail.strip("_") or "unused")}
        head = f"[&]({cpp.PARAMETER_TYPES[MEMBER_KIND[items.kind]]} {self.names[value.detail]})"
        bodies = [self._value(member, bare=True)]
        bodies += [" && ".join(map(self._value, tests))] if tests else []
        self.names = outer
        functions = COMMA.join(f"{head} {{ return {each}; }}" for each in bodies)
        return f"steps::{helper}({listed}{COMMA}{functions})"


def rerun_lines(gradient: Calls, forward: Calls) -> list[str]:
    match, entry = gradient.function.match, forward.entry
    assert match
    scope = gradient.scope.copy()
    rerun = scope.fresh("rerun")
    args = []
    for position in range(len(entry.inputs)):
        given = gradient.names[match.names[Role(Origin.INPUT, position)]]
        if position in match.targets:
            given = f"{rerun}.track({given}, {gradient.outputs[match.targets.index(position)]})"
        args.append(given)
    for position in range(len(entry.attributes)):
        args.append(gradient.names[match.names[Role(Origin.ATTRIBUTE, position)]])
    results = [scope.fresh(output.name) for output in entry.outputs]
    bound = results[0] if len(results) == 1 else f"[{', '.join(results)}]"
    lines = [
        wrap(f"    steps::Rerun {rerun}(", gradient.inputs, ");"),
        wrap(f"    const auto {bound} = composites::{forward.name}(", args, ");"),
    ]
    for position, result in enumerate(results):
        if seed := match.names.get(Role(Origin.GRADIENT, position)):
            parts = [f'"{python_name(seed)}"', gradient.names[seed], result]
            lines.append(wrap(f"    {rerun}.seed(", parts, ");"))
    return [*lines, f"    {rerun}.finish();"]

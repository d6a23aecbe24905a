"""A composite op's steps as C++, and the gradient that runs them again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from opwright_gen.analyse.composite.expressions import MEMBER_KIND
from opwright_gen.analyse.composite.steps import Assign, Branch, Loop, Raise, Step, Value
from opwright_gen.analyse.composite.uses import Needs, Outputs, assigned, direct_writes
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


def _op_name(call: Value) -> str:
    callee = call.detail[0]
    return f"{'::opwright::' * callee.is_standard}ops::{cpp_name(callee.name)}"


def writing_steps(calls: Calls) -> list[Assign]:
    """The steps that an in-place variant which records nothing runs in place."""
    entry, composite = calls.entry, calls.function.composite
    if not composite or entry.is_backward or not len(entry.inplace) == len(entry.outputs) == 1:
        return []
    target, output = map(python_name, entry.inplace[0])
    is_itself = target not in composite.variables and entry.inplace[0][0] not in entry.zero_grad
    return list(direct_writes(composite.steps, target, output)) if is_itself else []


class CompositeBody:
    def __init__(self, calls: Calls, in_place: bool = False) -> None:
        assert calls.function.composite
        self.writes = [each.value for each in writing_steps(calls)] if in_place else []
        self.calls = calls
        self.entry = calls.entry
        self.composite = calls.function.composite
        self.scope = calls.scope.copy()
        self.names = {python_name(name): text for name, text in calls.names.items()}
        names = [python_name(output.name) for output in self.entry.outputs]
        self.is_gradient = calls.function.is_gradient
        # A gradient's outputs are pointers, so their values need other names.
        self.pointers = dict(zip(names, calls.outputs, strict=True))
        results = [self.scope.fresh(f"{name}_value") for name in names if self.is_gradient]
        self.outputs = dict(zip(names, results or calls.outputs, strict=True))
        self.needs = Needs(self.composite.steps, names)
        # One of these outputs is wanted wherever the line that is being written runs.
        self.certain = self.needs.everything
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
        for test, steps in self._runs(self.composite.steps):
            for step in steps:
                if test or not isinstance(step, Assign) or step.unpacks:
                    undeclared = (name for name in assigned([step]) if name not in self.declared)
                    lines += [f"  {self._declaration(name)}{{}};" for name in undeclared]
                lines += [] if test else self._step(step, "  ")
            lines += self._block(steps, "  ") if test else []
        lines += self._stores() if self.is_gradient else self._return()
        return [line.replace(" \n", "\n") for line in lines]

    def _stores(self) -> list[str]:
        lines = []
        for output, (name, pointer) in zip(self.entry.outputs, self.pointers.items(), strict=True):
            store = f"*{pointer} = {self.names[name]}"
            if output.is_list:
                store = f"store_wanted({self.calls.op}, {self.names[name]}, {pointer})"
            lines.append(f"  if ({self._wanted(frozenset([name]))}) {store};")
        return lines

    def _return(self) -> list[str]:
        lines, results, taken = [], [], list(self.calls.args[: len(self.entry.inputs)])
        for index, output in enumerate(self.entry.outputs):
            name = python_name(output.name)
            text = self.names[name]
            if output.size:
                size = self.calls.size(index, self.calls.op, required=False)
                lines.append(wrap("  steps::expect_length(", [f'"{name}"', text, size], ");"))
            if output.name not in self.entry.optional:
                lines.append(f'  steps::expect_output("{name}", {text});')
            if self.entry.steps_by_hand:
                results.append(f"steps::apart_from({{{COMMA.join(taken)}}}{COMMA}{text})")
                taken.append(text)
            else:
                helper = "copied" if name in self.composite.copied else "packed"
                results.append(f"steps::{helper}({text})")
        return [*lines, wrap("  return ", braced(results) if len(results) > 1 else results, ";")]

    def _declaration(self, name: str) -> str:
        self.declared.add(name)
        return f"{_type(self.composite.variables[name])} {self.names[name]}"

    def _wanted(self, outputs: Outputs) -> str:
        pairs = zip(self.entry.outputs, self.pointers.items(), strict=True)
        tests = (
            f"steps::any_wanted({pointer})" if output.is_list else pointer
            for output, (name, pointer) in pairs
            if name in outputs
        )
        return " || ".join(tests)

    def _runs(self, steps: Sequence[Step]) -> list[tuple[str, list[Step]]]:
        """Groups the steps by the test under which they are needed, which may be empty."""

        def test(step: Step) -> str:
            need = self.needs.of(step)
            return self._wanted(need) if self.is_gradient and need != self.certain else ""

        return [(key, list(group)) for key, group in groupby(steps, test)]

    def _block(self, steps: Sequence[Step], indent: str) -> list[str]:
        lines, outer = [], self.certain
        for test, run in self._runs(steps):
            self.certain = self.needs.of(run[0]) if test else outer
            inner = [line for each in run for line in self._step(each, indent + "  " * bool(test))]
            self.certain = outer
            lines += [f"{indent}if ({test}) {{", *inner, f"{indent}}}"] if test else inner
        return lines

    def _gradient_call(self, step: Assign, indent: str) -> list[str]:
        """The form with pointers, which does not compute what is dropped or not needed."""
        found, pointers = [], []
        for name in step.targets:
            if name is None:
                pointers.append("nullptr")
                continue
            found.append((self.names[name], self.scope.fresh(f"new_{name}")))
            need, address = self.needs.of_target(step, name), f"&{found[-1][1]}"
            is_sure = not self.is_gradient or need == self.needs.of(step)
            pointers.append(address if is_sure else f"{self._wanted(need)} ? {address} : nullptr")
        args = [*(self._value(each, bare=True) for each in step.value.operands), *pointers]
        return [
            f"{indent}{{",
            *(f"{indent}  Tensor {result};" for _, result in found),
            wrap(f"{indent}  {_op_name(step.value)}(", args, ");"),
            *(f"{indent}  {target} = {result};" for target, result in found),
            f"{indent}}}",
        ]

    def _step(self, step: Step, indent: str) -> list[str]:
        if isinstance(step, Raise):
            return [wrap(f"{indent}throw {step.error}(", map(self._shown, step.parts), ");")]
        if isinstance(step, Branch):
            lines = [wrap(f"{indent}if (", [self._value(step.test, bare=True)], ") {")]
            lines += self._block(step.then, indent + "  ")
            lines += [f"{indent}}} else {{"] * bool(step.otherwise)
            return [*lines, *self._block(step.otherwise, indent + "  "), f"{indent}}}"]
        if isinstance(step, Loop):
            item = self.scope.fresh("item")
            # The list is copied, as the body may assign to it.
            items = f"{_type(step.items.kind)}({self._value(step.items, bare=True)})"
            head = f"{indent}for ({'[[maybe_unused]] ' * (not step.target)}const auto& {item} : "
            lines = [wrap(head, [items], ") {")]
            lines += [f"{indent}  {self.names[step.target]} = {item};"] if step.target else []
            return [*lines, *self._block(step.body, indent + "  "), f"{indent}}}"]
        if step.value.form == "call" and step.value.kind is None:
            callee = step.value.detail[0]
            if callee.is_gradient and not any(each.is_list for each in callee.entry.outputs):
                return self._gradient_call(step, indent)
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
            args = COMMA.join(self._value(each, bare=True) for each in value.operands)
            if any(
                each.kind is Kind.SCALAR for each in value.operands[: len(detail[0].entry.inputs)]
            ):
                return f"steps::with_numbers({_op_name(value)}{COMMA}{args})"
            return f"{_op_name(value)}{'_' * any(each is value for each in self.writes)}({args})"
        if form == "by_hand":
            return f"composite::{cpp_name(detail)}({COMMA.join(map(self._value, value.operands))})"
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


def overwrite_lines(calls: Calls, op: str) -> list[str]:
    """The body of an in-place variant: the steps, and then the writes."""
    entry = calls.entry
    written = {output: calls.names[name] for name, output in entry.inplace}
    # The steps may save what is about to be overwritten.
    targets = f"{{{COMMA.join(written.values())}}}"
    count = len(entry.inputs)
    copies = [f"steps::apart_from({targets}, {each})" for each in calls.args[:count]]
    copies += calls.args[count:]
    plain = f"{'in_place::' * bool(writing_steps(calls))}{calls.name}"
    named = list(zip(entry.outputs, calls.outputs, strict=True))
    bound = calls.outputs[0] if len(named) == 1 else f"[{', '.join(calls.outputs)}]"
    writes = [
        f'{{"{python_name(name)}", {calls.names[name]}, {calls.outputs[index]}}}'
        for name, target in entry.inplace
        for index, output in enumerate(entry.outputs)
        if output.name == target
    ]
    results = [written.get(output.name, text) for output, text in named]
    return [
        wrap(f"    const auto {bound} = steps::needs_history(", calls.inputs, ")"),
        wrap(f"        ? composites::{calls.name}(", copies, ")"),
        wrap(f"        : composites::{plain}(", calls.args, ");"),
        wrap("    steps::overwrite(", [op, *calls.inputs, *braced(writes)], ");"),
        wrap("    return ", braced(results) if len(results) > 1 else results, ";"),
    ]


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

"""The statements that check a direct call of a gradient function.

An incoming gradient is checked against the saved output, else against the input that a gradient's
own output is shaped like, else against the forward's infer_meta. Failing those, a direct call is
refused before it reaches hand-written code, unless the entry says that this code checks.
"""

from __future__ import annotations

from opwright_gen.analyse.function import Function, Origin, Role
from opwright_gen.analyse.standard import generic_params
from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls, meta_of
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.forward_meta import ForwardMeta
from opwright_gen.emit.text import wrap
from opwright_gen.model import Kind
from opwright_gen.spelling import python_name

_NESTED = "      "


def _incoming(function: Function) -> list[str]:
    roles = function.match.roles if function.match else {}
    return [name for name, role in roles.items() if role.origin is Origin.GRADIENT]


def _carried(function: Function) -> list[str]:
    """The saved inputs that are incoming gradients of a lower order."""
    lower = function.forward
    if not (lower and function.match and lower.is_gradient):
        return []
    gradients = _incoming(lower) + _carried(lower)
    return [
        name
        for name, (origin, position) in function.match.roles.items()
        if origin is Origin.INPUT and lower.entry.inputs[position].name in gradients
    ]


def _relies_on_checks(function: Function) -> bool:
    """Formulas and ops check their operands, and a rule of gradients alone has nothing to fit."""
    entry = function.entry
    has_only_ops = function.invoked or entry.is_only_steps
    if entry.checks_shapes or function.formula or function.shapes or has_only_ops:
        return False
    only_rule = not (entry.kernel or entry.invoke or entry.view)
    return not (only_rule and len(_incoming(function)) == len(entry.inputs))


class Checks:
    def __init__(self, calls: Calls, forward: Calls) -> None:
        function = calls.function
        assert function.match
        self.calls = calls
        self.forward = forward
        self.taken = function.match.names
        self.meta = ForwardMeta(calls, forward)
        self.refuses = _relies_on_checks(function)
        # Attributes that the forward lacks, which may change what the shapes should be.
        self.extra = [a.name for a in calls.entry.attributes if a.name not in function.match.roles]
        self.statements: list[str] = []
        # The gradients that only the entry's own code can check.
        self.unchecked: list[str] = []
        # Whether autograd has to say that a call is its own.
        self.asks_who_calls = False
        if function.formula:
            for name in self.extra:
                if not function.formula.uses(name):
                    self._refuse_unless_default(name)
            self.extra = []
        if forward.function.forward:
            self._check_lower_order(forward.function.forward)
        # One that runs the forward again has the outputs themselves to compare with.
        if not function.reruns:
            self._check_outputs()

    def _check_lower_order(self, its_forward: Function) -> None:
        lower = self.forward
        is_whole = self.meta.is_whole
        below = Checks(lower, Calls(its_forward)) if is_whole and not lower.function.fault else None
        if is_whole:
            args = [self.meta.known[arg.name] for arg in lower.entry.args]
            self.asks_who_calls = bool(below and below.asks_who_calls)
            if self.asks_who_calls and not self.refuses:
                call = wrap(f"{_NESTED}checks::{lower.name}(", args, ");")
                self.statements += [
                    "    {",
                    f"{_NESTED}const AutogradCall on_trust;",
                    call,
                    "    }",
                ]
            else:
                self.statements.append(wrap(f"    checks::{lower.name}(", args, ");"))
        if not below or (below.unchecked and not below.refuses):
            for name in _carried(self.calls.function):
                if name not in self.calls.function.shape_only:
                    self._leave_unchecked(name, [])

    def _check_outputs(self) -> None:
        count = len(self.forward.entry.outputs)
        gradients = [self.taken.get(Role(Origin.GRADIENT, index)) for index in range(count)]
        saved = [self.taken.get(Role(Origin.OUTPUT, index)) for index in range(count)]
        likes = [saved[index] or self._input_of_gradient(index) for index in range(count)]
        lacks_like = any(each and not like for each, like in zip(gradients, likes, strict=True))
        defaults = [self._is_default(name) for name in self.extra]
        tests = list(defaults)
        # The steps would cost a backward pass more than the check is worth.
        if self.forward.function.composite and self.meta.is_whole:
            tests.append("!is_autograd_call()")
            self.asks_who_calls = True
        inferred = self.meta.from_arguments(_NESTED if tests else "    ")
        stands_alone = self._stands_alone()
        unseen = []
        if not inferred and lacks_like and not (stands_alone or self.calls.entry.checks_shapes):
            # A stand-in may have another dtype or layout, which must not stop a backward pass.
            tests.append("!is_autograd_call()")
            inferred = self.meta.from_stand_ins(_NESTED)
            self.asks_who_calls |= inferred is not None
            unseen = self.meta.unseen if self.refuses else []
        may_defer = bool(self.forward.entry.infer_meta) and not (
            self.forward.function.formula or generic_params(self.forward.entry)
        )
        lines = []
        for index, (gradient, like) in enumerate(zip(gradients, likes, strict=True)):
            meta = inferred.names[index] if inferred else None
            if meta and (output := saved[index]):
                lines.append(self._call("expect_saved", output, meta, bool(tests)))
            if gradient and like:
                own = meta_of(self.calls.names[like], self.calls.entry.by_name[like].kind)
                self.statements.append(self._call("expect_gradient", gradient, own))
            elif gradient:
                if meta:
                    lines.append(self._call("expect_gradient", gradient, meta, bool(tests)))
                    if may_defer and self.refuses:
                        self.asks_who_calls = True
                        lines.append(self._call("refuse_if_deferred", gradient, meta, bool(tests)))
                    lines += [self._call("refuse_if_unlike", gradient, x, True) for x in unseen]
                if not meta or tests:
                    self.statements.append(self._call("expect_gradient", gradient, None))
                if (not meta or defaults) and not stands_alone:
                    self._leave_unchecked(gradient, defaults if meta else [])
        if inferred and lines:
            lines = inferred.lines + lines
            self.statements[:0] = _under(" && ".join(tests), lines) if tests else lines

    def _stands_alone(self) -> bool:
        """Whether its one tensor may have any shape, as nothing else that it takes must fit."""
        entry = self.calls.entry
        if len(entry.inputs) > 1:
            return False
        if self.forward.function.is_elementwise or not (self.refuses or entry.checks_shapes):
            return True
        return bool(generic_params(entry)) and len(self.extra) == len(entry.attributes)

    def _leave_unchecked(self, name: str, unless: list[str]) -> None:
        self.unchecked.append(name)
        if self.refuses:
            self.asks_who_calls = True
            lines = [self._call("refuse_unchecked", name, None, bool(unless))]
            self.statements += _under(f"!({' && '.join(unless)})", lines) if unless else lines

    def _input_of_gradient(self, index: int) -> str | None:
        source = gradient_source(self.forward.function, index)
        if source is None:
            return None
        position = self.forward.entry.inputs.index(self.forward.entry.by_name[source])
        return self.taken.get(Role(Origin.INPUT, position))

    def _call(self, check: str, name: str, meta: str | None, nested: bool = False) -> str:
        args = [f'"{python_name(name)}"', self.calls.names[name], *([meta] if meta else [])]
        is_optional_list = name in self.calls.entry.lists and name in self.calls.entry.optional
        if meta and is_optional_list and self.forward.function.is_over_lists:
            check = f"if (!{self.calls.names[name]}.empty()) {check}"
        return wrap(f"{'  ' * nested}    {check}(", args, ");")

    def _is_default(self, name: str) -> str:
        default, own = self.calls.function.defaults[name], self.calls.names[name]
        if default.kind is Kind.SCALARS:
            return f"{own}.empty()"
        own += ".to<double>()" * (default.kind is Kind.SCALAR)
        return f"{own} == {cpp.typed_constant(default)}"

    def _refuse_unless_default(self, name: str) -> None:
        message = f'"{python_name(name)} has no effect here, so only its default is supported"'
        throw = f"      throw NotImplementedError({message});"
        self.statements += _under(f"!({self._is_default(name)})", [throw])


def _under(test: str, lines: list[str]) -> list[str]:
    return [f"    if ({test}) {{", *lines, "    }"]

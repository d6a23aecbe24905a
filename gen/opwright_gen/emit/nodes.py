"""What a backward entry's node stores, and how it calls the gradient function."""

from __future__ import annotations

from opwright_gen.analyse.function import Origin, Role
from opwright_gen.emit import cpp
from opwright_gen.emit.calls import Calls
from opwright_gen.emit.descriptors import gradient_source
from opwright_gen.emit.formula_kernels import passed_through
from opwright_gen.model import Kind
from opwright_gen.spelling import cpp_name


class Node:
    def __init__(self, calls: Calls, forward: Calls, class_name: str) -> None:
        function = calls.function
        assert function.match
        self.calls = calls
        self.forward = forward
        self.name = class_name
        self.match = function.match
        scope = calls.scope.copy()
        self.names = calls.names | {
            name: scope.fresh(name) for name in function.extra_roles if name not in calls.names
        }
        roles = function.match.roles | function.extra_roles
        kept = {name: role for name, role in roles.items() if role.origin is Origin.ATTRIBUTE}
        # The attributes that the node keeps.
        self.stored = [self.names[name] for name in kept]
        self.stored_types = [cpp.VALUE_TYPES[self._kind(*each)] for each in kept.items()]
        self.stored_values = [self._stored_value(*each) for each in kept.items()]

    def _kind(self, name: str, role: Role) -> Kind:
        own = self.calls.entry.by_name.get(name)
        return own.kind if own else self.forward.function.kind_of(role)

    def _stored_value(self, name: str, role: Role) -> str:
        source, kind = self.forward.entry.attributes[role.position], self._kind(name, role)
        value = self.forward.names[source.name]
        if cpp.narrows(source.kind, kind):
            return cpp.exactly(value, kind, self.calls.function.name, name)
        return cpp.converted(value, source.kind, kind)

    def _fetch(self, name: str, role: Role, optional: bool) -> str:
        is_list = self.forward.function.kind_of(role) is Kind.TENSORS
        prefix = "optional_" * (optional and role.origin is Origin.GRADIENT)
        return f"call.{prefix}{role.origin.value}{'_list' * is_list}({role.position})"

    def _is_absent_if_unused(self, gradient: str) -> bool:
        """Where the output itself is optional, absence has to mean that there was no output."""
        role, optional = self.match.roles[gradient], self.forward.entry.optional
        return (
            role.origin is Origin.GRADIENT
            and gradient in self.calls.entry.optional
            and self.forward.entry.outputs[role.position].name not in optional
        )

    def _wanted(self, index: int) -> str:
        is_list = self.calls.entry.outputs[index].is_list
        return f"call.input_grad{'_list' * is_list}({self.match.targets[index]})"

    def tensors(self, incoming: bool) -> list[str]:
        """The statements that fetch the incoming gradients, or the saved tensors."""
        entry = self.calls.entry
        return [
            f"const {cpp.VALUE_TYPES[arg.kind]} {self.names[arg.name]} = "
            f"{self._fetch(arg.name, role, self._is_absent_if_unused(arg.name))};"
            for arg in entry.inputs
            if ((role := self.match.roles[arg.name]).origin is Origin.GRADIENT) == incoming
        ]

    @property
    def passes(self) -> list[tuple[int, str]]:
        """The forward inputs whose gradient is an incoming one, with that one's variable."""
        function = self.calls.function
        passed = {} if function.is_over_lists else passed_through(function)
        return [(self.match.targets[index], self.names[name]) for index, name in passed.items()]

    @property
    def arguments(self) -> list[str]:
        function = self.calls.function
        args = [
            self.names[arg.name]
            if arg.name in self.match.roles
            else cpp.typed_constant(function.defaults[arg.name])
            for arg in function.entry.args
        ]
        return args + [self._wanted(index) for index in range(len(function.entry.outputs))]

    @property
    def output_grads_call(self) -> tuple[str, list[str]] | None:
        function = self.calls.function
        rule = function.entry.output_grads
        if rule is None or not function.extra_roles:
            return None
        outputs = [str(output.name) for output in function.entry.outputs]
        args = []
        for name in (str(arg.value) for arg in rule.args):
            role = function.extra_roles.get(name)
            if role is None:
                args.append(self._wanted(outputs.index(name)))
            elif role.origin is Origin.ATTRIBUTE:
                kinds = self._kind(name, role), self.forward.function.kind_of(role)
                args.append(cpp.converted(self.names[name], *kinds))
            else:
                args.append(self._fetch(name, role, optional=True))
        return f"composite::{cpp_name(rule.name)}", args

    def always_computed(self) -> list[str]:
        """Outputs of a forward that is itself a gradient, which this node cannot do without."""
        lower = self.forward
        needed = []
        for index, output in enumerate(lower.entry.outputs if lower.function.is_gradient else ()):
            gradient = self.match.names.get(Role(Origin.GRADIENT, index))
            has_shape = gradient_source(lower.function, index) and not lower.entry.view
            needs_zeros = gradient and not self._is_absent_if_unused(gradient) and not has_shape
            if not output.is_list and (
                needs_zeros or Role(Origin.OUTPUT, index) in lower.function.saved
            ):
                needed.append(lower.outputs[index])
        return needed

"""What the functions of a library's `torch` module call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from opwright import _core
from opwright._call.boxed import members
from opwright._call.numbers import Numbers
from opwright._interop.call import Op, Varying
from opwright._interop.sharing import ops_of
from opwright.torch._arrays import TorchArrays, in_onnx_export, is_autocasting, is_distributed
from opwright.torch._attributes import has_tensor, plain_attribute
from opwright.torch._entry import enter
from opwright.torch._into import add_into
from opwright.torch._registration import register
from opwright.torch._running import dispatch_modes, way_of
from opwright.torch._shortcut import Shortcut

_is_compiling = torch.compiler.is_dynamo_compiling
_run_planned = _core.run_planned
_in_jit = torch._C._is_tracing
_is_overridden = torch.overrides.has_torch_function
_profiler = torch.autograd.profiler


def functions_of(module: str, names: Iterable[str]) -> dict[str, Callable[..., Any]]:
    return {name: Function(op).call for name, op in ops_of(module, names).items()}


class Function:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.numbers = op.numbers
        self.operator = register(op)
        self.is_gradient = bool(op.schema.forward)
        self.has_policy = op.schema.autocast != "inputs"
        self.shortcut = Shortcut(op) if Shortcut.serves(op) else None
        # For each result, the input that it overwrites.
        self.targets = tuple(op.targets[position] for position in op.returned)
        self.writes = bool(op.written)

    def call(
        self,
        inputs: tuple[Any, ...],
        attributes: tuple[Any, ...],
        needs: Any = None,
        into: Any = None,
    ) -> Any:
        if into is not None:
            return add_into(self.op, self.call, inputs, attributes, needs, into)
        if _is_compiling():
            if has_tensor(attributes):
                return _outside_the_graph(self, inputs, attributes, needs)
            if self.numbers is not None and self.numbers.found_in(inputs):
                return self._with_numbers(self.numbers, inputs, attributes)
            return self._through_operator(inputs, attributes, needs)
        shortcut = self.shortcut
        if shortcut and not (self.has_policy and torch.is_autocast_enabled("cpu")):
            found = _run_planned(shortcut.plans, inputs, attributes)
            if type(found) is bytes:
                shortcut.add(found, *self.op.bind(inputs, attributes, None, plain_attribute))
                return self.call(inputs, attributes)
            if found is not None:
                return found
        if self.numbers is not None and self.numbers.found_in(inputs):
            return self._with_numbers(self.numbers, inputs, attributes)
        return self._with_care(inputs, attributes, needs)

    def _with_numbers(
        self, numbers: Numbers, inputs: tuple[Any, ...], attributes: tuple[Any, ...]
    ) -> Any:
        """Dynamo reads this function."""
        xp = TorchArrays([each for each in inputs if isinstance(each, torch.Tensor)])
        casts = self.has_policy and is_autocasting(xp.device.type)
        return numbers.call(xp, lambda made: self.call(made, attributes), inputs, casts)

    def _with_care(self, inputs: tuple[Any, ...], attributes: tuple[Any, ...], needs: Any) -> Any:
        op, given = self.op, members(inputs)
        if any(isinstance(each, torch.fx.Proxy) for each in (*given, *members(attributes))):
            return self._through_operator(inputs, attributes, needs)
        if _in_jit() and in_onnx_export():
            raise NotImplementedError(f"{op.name}: torch.onnx.export needs dynamo=True for it")
        if _in_jit() and any(op.inputs[i].type != "Tensor" for i in op.written):
            raise NotImplementedError(
                f"{op.name}: torch.jit.trace would drop its writes to a list; use torch.export"
            )
        is_watched = dispatch_modes() or _in_jit() or _profiler._is_profiler_enabled
        if not (is_watched or _is_overridden(given)) or any(map(is_distributed, given)):
            return enter(op, inputs, attributes, needs)
        # Our own messages are clearer than the dispatcher's.
        symbols: list[Any] = []

        def convert(value: Any) -> Any:
            if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
                return plain_attribute(value)
            symbols.append(value)
            return Varying(len(symbols) - 1)

        call, tensors = op.bind(inputs, attributes, needs, convert)
        way_of(call, tensors)
        return self._through_operator(inputs, call.filled(symbols), needs)

    def _through_operator(
        self, inputs: Sequence[Any], attributes: Sequence[Any], needs: Any
    ) -> Any:
        """Dynamo reads this function."""
        operator = self.operator
        arguments = operator.arguments([*inputs, *attributes])
        if self.is_gradient and needs is not None:
            wanted = [any(each) if isinstance(each, list | tuple) else each for each in needs]
            found = operator.default(*arguments, needs=wanted, **operator.stamped)
            found = [
                _only(*each)
                for each in zip(found if len(needs) > 1 else [found], needs, strict=True)
            ]
            return found[0] if len(found) == 1 else tuple(found)
        found = operator.default(*arguments, **operator.stamped)
        if not self.writes:
            return found
        rest = [found] if self.targets.count(None) == 1 else list(found or ())
        results = [rest.pop(0) if target is None else inputs[target] for target in self.targets]
        return results[0] if len(results) == 1 else tuple(results)


@torch.compiler.disable(reason="an attribute is a tensor, whose value is needed; pass a number")
def _outside_the_graph(function: Function, *args: Any) -> Any:
    return function.call(*args)


def _only(gradient: Any, needs: Any) -> Any:
    if not isinstance(needs, list | tuple):
        return gradient
    given = gradient or [None] * len(needs)
    return [each if is_wanted else None for each, is_wanted in zip(given, needs, strict=True)]

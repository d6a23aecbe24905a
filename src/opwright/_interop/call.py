"""An op and its attributes, as a pure function from a flat list of tensors to another."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from opwright import _core, _dtypes, ops
from opwright._call.attributes import Held
from opwright._call.boxed import map_slots, members
from opwright._call.modes import enable_grad
from opwright._call.numbers import Numbers
from opwright._call.schema import Output, Role, descriptor_of, schema, sibling
from opwright._core import Tensor
from opwright._interop.structure import Structure, flatten, frozen, unflatten

_PLAIN = (bool, int, float, str, type(None))
_ONE: Structure = (0,)
# Attributes may change at every step, and so must not be remembered for ever.
_MOST_CALLS = 1024


class Missing:
    """Stands for an argument that follows one with a default, and was not given."""

    def __repr__(self) -> str:
        return "<required>"


REQUIRED: Any = Missing()


@dataclass(frozen=True)
class Varying:
    """In the place of an attribute that is symbolic: its position among a call's `numbers`."""

    index: int
    # A float's value when it was traced. No shape follows from it.
    example: float | None = None


class Op:
    """An op function, as the bridges run it."""

    def __init__(self, function: Callable[..., Any], in_backward: bool = False) -> None:
        self.function = function
        self.package = package_of(function)
        self.in_backward = in_backward
        described = schema(function)
        self.name = described.name
        # Gradient functions take the intermediates, so they are always computed.
        self.whole = sibling(function, described.whole)
        self.run = self.whole
        if in_backward:
            self.run = functools.partial(_core.call_as_autograd, self.whole)
        self.schema = schema(self.whole)
        self.inputs, self.attributes = self.schema.inputs, self.schema.attributes
        names = [each.name for each in self.schema.outputs]
        self.returned = [names.index(each.name) for each in described.outputs]
        self._find_writes()
        self.numbers = Numbers(described) if any(a.takes_number for a in self.inputs) else None
        self.has_known_shapes = all(
            each.shaped_like is not None or each.shape is not None for each in self.outputs
        )
        self._defaults = [a.default if a.has_default else REQUIRED for a in self.schema.arguments]
        self._calls: dict[Any, Call] = {}

    def _find_writes(self) -> None:
        """As a pure function, it has one more output for each input that it `mutates`."""
        positions = {each.name: position for position, each in enumerate(self.inputs)}
        self.mutated = [positions[each.name] for each in self.inputs if each.mutated]
        extra = [
            Output("", "", False, True, False, None, self.inputs[i].name) for i in self.mutated
        ]
        outputs = [*self.schema.outputs, *extra]
        # For each output, the input that it is the new value of.
        self.targets = [positions.get(each.overwrites or "") for each in outputs]
        self.written = sorted({each for each in self.targets if each is not None})
        self.outputs = [
            each if target is None else each._replace(shaped_like=(target,))
            for each, target in zip(outputs, self.targets, strict=True)
        ]

    def completed(self, args: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The inputs and the attributes, with the defaults of those that are left off."""
        values = (*args, *self._defaults[len(args) :])
        return values[: len(self.inputs)], values[len(self.inputs) :]

    def bind(
        self,
        inputs: Sequence[Any],
        attributes: tuple[Any, ...],
        needs: Any,
        convert: Callable[[Any], Any],
    ) -> tuple[Call, list[Any]]:
        """A call and its tensors. `convert` makes a framework's attribute plain or `Held`."""
        tensors: list[Any] = []
        places = flatten(inputs, tensors)
        for value in attributes:
            if type(value) not in _PLAIN:
                named = zip(self.attributes, attributes, strict=True)
                attributes = tuple(self._plain(a.name, a.kind, v, convert) for a, v in named)
                break
        return self.call(places, attributes, needs and frozen(needs)), tensors

    def call(
        self,
        inputs: Structure,
        attributes: tuple[Any, ...],
        needs: Any = None,
        pullbacks: tuple[Pullback, ...] = (),
    ) -> Call:
        # Equality would confuse 1 with 1.0, and 0.0 with -0.0.
        key = inputs, attributes and repr(attributes), needs, pullbacks
        call = self._calls.get(key)
        if call is None:
            if len(self._calls) >= _MOST_CALLS:
                self._calls.clear()
            call = self._calls[key] = Call(self, inputs, attributes, needs, pullbacks)
        return call

    def results(self, structure: Structure, flat: Sequence[Any]) -> Any:
        """What the function itself would return."""
        if structure == _ONE:
            return flat[0]
        values = unflatten(structure, flat)
        if len(self.returned) == 1:
            return values[self.returned[0]]
        return tuple(values[i] for i in self.returned)

    def _plain(self, name: str, kind: str, value: Any, convert: Callable[[Any], Any]) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list | tuple):
            member = kind.removesuffix("[]")
            return tuple(self._plain(name, member, each, convert) for each in value)
        if isinstance(value, _dtypes.DType | np.dtype | type):
            return _dtypes.resolve(value, f"{self.name}: {name}").name
        value = convert(value)
        if isinstance(value, Held):
            return self._plain(name, kind, value.read(f"{self.name}: {name}", kind), convert)
        if value is REQUIRED:
            raise TypeError(f"{self.name}: the argument {name!r} is missing")
        if not isinstance(value, (*_PLAIN, Varying)):
            raise TypeError(
                f"{self.name}: {name} is an attribute, and must be a number, a string, a dtype or "
                f"a list of them, but is {type(value).__name__}"
            )
        return value


@functools.cache
def op_of(function: Callable[..., Any], in_backward: bool = False) -> Op:
    return Op(function, in_backward)


def package_of(function: Callable[..., Any]) -> str:
    return function.__module__.rpartition(".")[0]


def flattened(values: Any) -> tuple[list[Tensor], Structure]:
    """The tensors in what an op function returned, and their places."""
    flat: list[Tensor] = []
    structure = flatten(values if isinstance(values, tuple) else (values,), flat)
    # A dense table may have a gradient of only some rows.
    return [t.to_dense() if t.layout == "selected_rows" else t for t in flat], structure


class Pullback(NamedTuple):
    """Turns a function into its gradient, which takes its inputs and then output gradients."""

    wanted: tuple[int, ...]
    """The inputs whose gradients it returns."""
    reached: tuple[int, ...]
    """The outputs whose gradients it takes."""


def _copy_of(tensor: Tensor) -> Tensor:
    # A device may have no kernel for `assign`.
    return (
        ops.copy_to(tensor, None) if _core.cuda_number(tensor) is not None else ops.assign(tensor)
    )


class Call:
    """With `pullbacks`, it runs the op again under our own autograd, and gives a gradient."""

    def __init__(
        self,
        op: Op,
        inputs: Structure,
        attributes: tuple[Any, ...],
        needs: Any,
        pullbacks: tuple[Pullback, ...],
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attributes = attributes
        self.needs = needs
        self.pullbacks = pullbacks
        self.count = len(members(inputs))
        self.routes: dict[Any, Any] = {}
        self._keywords = {} if needs is None else {"needs": needs}
        # Takes the flat tensors. Gives a tuple with an entry for each output, or the only entry.
        self.function: Callable[..., Any] = self._differentiated if pullbacks else self._plain
        self.written = tuple(members(inputs[position] for position in op.written))
        if not (pullbacks or op.written) and inputs[: self.count] == tuple(range(self.count)):
            names = (each.name for each in op.schema.arguments[self.count :])
            values = (*unflatten(inputs[self.count :], ()), *attributes)
            keywords = dict(zip(names, values, strict=True)) | self._keywords
            self.function = functools.partial(op.run, **keywords) if keywords else op.run

    @functools.cached_property
    def runs_on_cuda(self) -> bool:
        """A formula's higher orders are better left to the framework's own ops."""
        has_kernel = _core.has_cuda_kernel(descriptor_of(self.op.whole))
        return has_kernel and not (self.pullbacks and self.op.schema.has_formula)

    def filled(self, numbers: Sequence[Any]) -> tuple[Any, ...]:
        """The attributes, with these for the ones that vary."""
        if not numbers:
            return self.attributes
        return map_slots(lambda v: numbers[v.index] if type(v) is Varying else v, self.attributes)

    def given(self, numbers: Sequence[Any]) -> Call:
        if not numbers:
            return self
        return self.op.call(self.inputs, self.filled(numbers), self.needs, self.pullbacks)

    def name_of(self, position: int) -> str:
        """Names a tensor for an error message."""
        for argument, place in zip(self.op.inputs, self.inputs, strict=True):
            if place == position:
                return f"{self.op.name}: {argument.name}"
            if isinstance(place, tuple) and position in place:
                return f"{self.op.name}: {argument.name}[{place.index(position)}]"
        return f"{self.op.name}: an input"

    def update(self, *tensors: Tensor) -> tuple[Any, ...]:
        """Writes to the tensors themselves, and has None for their new values."""
        values = self._write(tensors)
        return tuple(v if t is None else None for v, t in zip(values, self.op.targets, strict=True))

    def _plain(self, *tensors: Tensor) -> Any:
        if self.op.written:
            written = set(self.written)
            return self._write([_copy_of(t) if i in written else t for i, t in enumerate(tensors)])
        return self.op.run(*unflatten(self.inputs, tensors), *self.attributes, **self._keywords)

    def _write(self, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
        inputs = unflatten(self.inputs, tensors)
        # With a second handle to its memory, a tensor cannot be given other memory.
        before = [tensors[i].detach() for i in self.written]
        values = self.op.run(*inputs, *self.attributes, **self._keywords)
        for i, old in zip(self.written, before, strict=True):
            if (tensors[i].shape, tensors[i].strides) != (old.shape, old.strides):
                raise ValueError(
                    f"{self.name_of(i)} would change its shape or strides, which the framework "
                    "would not notice; use the op that returns a new tensor"
                )
        values = values if isinstance(values, tuple) else (values,)
        return *values, *(inputs[position] for position in self.op.mutated)

    def _may_skip(self, position: int) -> bool:
        """Whether only data can tell if this operand gets a gradient, so that it always must.

        A formula with named axes either reads a saved statistic, or computes it again.
        """
        op = self.op
        if op.schema.axes is None or not op.schema.has_formula:
            return False
        pairs = zip(op.inputs, self.inputs, strict=True)
        role = next((each.role for each, place in pairs if place == position), Role())
        if role.origin != "output":
            return True
        forward = op_of(sibling(op.function, op.schema.forward))
        return forward.outputs[role.position].differentiable

    def _differentiated(self, *tensors: Tensor) -> tuple[Tensor | None, ...]:
        wanted = {i for each in self.pullbacks for i in each.wanted}
        operands = [each.detach() if i in wanted else each for i, each in enumerate(tensors)]
        for i in wanted:
            operands[i].requires_grad = True
        rest = iter(operands)
        with enable_grad():
            values = self._plain(*islice(rest, self.count))
            for order, (sources, reached) in enumerate(self.pullbacks, 1):
                outputs, _ = flattened(values)
                roots, inputs = [outputs[i] for i in reached], [operands[i] for i in sources]
                seeds = list(islice(rest, len(reached)))
                values = _core.pull_back(roots, inputs, seeds, order < len(self.pullbacks))
                values = tuple(
                    ops.full_like(x.detach(), 0) if found is None and self._may_skip(i) else found
                    for i, x, found in zip(sources, inputs, values, strict=True)
                )
        return tuple(None if each is None else each.detach() for each in values)

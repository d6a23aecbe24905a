"""An op and its attributes, as a pure function from a flat list of tensors to another."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from opwright import _core, _dtypes
from opwright._call.boxed import members
from opwright._call.modes import enable_grad
from opwright._call.schema import schema, sibling
from opwright._core import Tensor
from opwright._interop.structure import Structure, flatten, frozen, unflatten

_PLAIN = (bool, int, float, str, type(None))
_REQUIRED = object()
_ONE: Structure = (0,)
# Attributes may change at every step, and so must not be remembered for ever.
_MOST_CALLS = 1024
_IN_BACKWARD = " in backward"


class Op:
    """An op function that is safe to run on a framework's memory."""

    def __init__(self, function: Callable[..., Any], in_backward: bool = False) -> None:
        self.function = function
        # Names it in a traced graph, which can hold only plain values.
        self.key = f"{function.__module__}.{function.__name__}" + _IN_BACKWARD * in_backward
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
        self._defaults = [
            (a.name, a.default if a.has_default else _REQUIRED) for a in self.schema.arguments
        ]
        self._calls: dict[Any, Call] = {}

    def bind(
        self, args: Sequence[Any], keywords: dict[str, Any], convert: Callable[[Any], Any]
    ) -> tuple[Call, list[Any]]:
        """A call and its tensors. `convert` makes a framework's attribute plain, if it can."""
        needs = frozen(keywords.pop("needs", None)) if self.schema.forward else None
        if keywords or len(args) != len(self._defaults):
            args = self._complete(args, keywords)
        tensors: list[Any] = []
        count = len(self.inputs)
        inputs = flatten(args[:count], tensors)
        attributes = tuple(args[count:])
        for value in attributes:
            if type(value) not in _PLAIN:
                named = zip(self.attributes, attributes, strict=True)
                attributes = tuple(self._plain(a.name, each, convert) for a, each in named)
                break
        return self.call(inputs, attributes, needs), tensors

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

    def _complete(self, args: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        if len(args) > len(self._defaults):
            raise TypeError(
                f"{self.name}: takes at most {len(self._defaults)} arguments, but got {len(args)}"
            )
        rest = self._defaults[len(args) :]
        values = [keywords.pop(name, default) for name, default in rest]
        if keywords:
            raise TypeError(f"{self.name}: got an unknown or repeated argument {min(keywords)!r}")
        for (name, _), value in zip(rest, values, strict=True):
            if value is _REQUIRED:
                raise TypeError(f"{self.name}: the argument {name!r} is missing")
        return [*args, *values]

    def _plain(self, name: str, value: Any, convert: Callable[[Any], Any]) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list | tuple):
            return tuple(self._plain(name, each, convert) for each in value)
        if isinstance(value, _dtypes.DType | np.dtype | type):
            return _dtypes.resolve(value, f"{self.name}: {name}").name
        value = convert(value)
        if not isinstance(value, _PLAIN):
            raise TypeError(
                f"{self.name}: {name} is an attribute, and must be a number, a string, a dtype or "
                f"a list of them, but is {type(value).__name__}"
            )
        return value


@functools.cache
def op_of(function: Callable[..., Any], in_backward: bool = False) -> Op:
    return Op(function, in_backward)


def op_named(key: str) -> Op:
    module, _, name = key.removesuffix(_IN_BACKWARD).rpartition(".")
    function = getattr(sys.modules.get(module) or importlib.import_module(module), name)
    return op_of(function, in_backward=True) if key.endswith(_IN_BACKWARD) else op_of(function)


def _is_sparse(function: Callable[..., Any]) -> bool:
    """A gradient function with no kernel of its own takes after its forward."""
    described = schema(function)
    if described.kernels:
        return all(set(kernel.layouts) - {"dense"} for kernel in described.kernels)
    forward = sibling(function, described.forward)
    return forward is not None and _is_sparse(forward)


def safe_op(function: Callable[..., Any]) -> Op:
    """Refuses the ops that no framework could be told the truth about."""
    described = schema(function)
    written = [each.overwrites for each in described.outputs if each.overwrites]
    written += [each.name for each in described.arguments if each.mutated]
    if written:
        raise ValueError(
            f"wrap: {described.name} writes to {', '.join(written)}, which the framework would "
            "not notice; wrap an op that returns new tensors"
        )
    if _is_sparse(function):
        raise ValueError(
            f"wrap: {described.name} works on sparse tensors, and only dense ones can be shared; "
            "wrap a dense op"
        )
    return op_of(function)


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
        self.routes: dict[Any, Any] = {}
        self._keywords = {} if needs is None else {"needs": needs}
        # Takes the flat tensors. Gives a tuple with an entry for each output, or the only entry.
        self.function: Callable[..., Any] = self._differentiated if pullbacks else self._plain
        if not pullbacks and all(type(place) is int for place in inputs):
            names = (each.name for each in op.attributes)
            keywords = dict(zip(names, attributes, strict=True)) | self._keywords
            self.function = functools.partial(op.run, **keywords) if keywords else op.run

    def name_of(self, position: int) -> str:
        """Names a tensor for an error message."""
        for argument, place in zip(self.op.inputs, self.inputs, strict=True):
            if place == position:
                return f"{self.op.name}: {argument.name}"
            if isinstance(place, tuple) and position in place:
                return f"{self.op.name}: {argument.name}[{place.index(position)}]"
        return f"{self.op.name}: an input"

    def _plain(self, *tensors: Tensor) -> Any:
        return self.op.run(*unflatten(self.inputs, tensors), *self.attributes, **self._keywords)

    def _differentiated(self, *tensors: Tensor) -> tuple[Tensor | None, ...]:
        wanted = {i for each in self.pullbacks for i in each.wanted}
        operands = [each.detach() if i in wanted else each for i, each in enumerate(tensors)]
        for i in wanted:
            operands[i].requires_grad = True
        rest = iter(operands)
        with enable_grad():
            values = self._plain(*islice(rest, len(members(self.inputs))))
            for order, (sources, reached) in enumerate(self.pullbacks, 1):
                outputs, _ = flattened(values)
                roots, inputs = [outputs[i] for i in reached], [operands[i] for i in sources]
                seeds = list(islice(rest, len(reached)))
                values = _core.pull_back(roots, inputs, seeds, order < len(self.pullbacks))
        return tuple(None if each is None else each.detach() for each in values)

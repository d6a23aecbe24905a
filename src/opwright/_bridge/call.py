"""An op and its attributes, as a pure function from a flat list of tensors to another."""

from __future__ import annotations

import functools
import importlib
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright import _core, _dtypes
from opwright._autograd import grad
from opwright._bridge.draws import next_draw, seeded
from opwright._bridge.structure import Structure, flatten, frozen, unflatten
from opwright._core import Tensor
from opwright._schema import schema

_PLAIN = (bool, int, float, str, type(None))
_REQUIRED = object()
_ONE: Structure = (0,)
# Attributes may change at every step, and so must not be remembered for ever.
_MOST_CALLS = 1024


class Op:
    """An op function that is safe to run on a framework's memory."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = schema(function).name
        # Gradient functions take the intermediates, so they are always computed.
        self.whole = self.sibling(f"{self.name}_intermediate") or function
        self.schema = schema(self.whole)
        self.arguments = self.schema.arguments
        self.inputs = [each for each in self.arguments if each.type.startswith("Tensor")]
        names = [each.name for each in self.schema.outputs]
        self.returned = [names.index(each.name) for each in schema(function).outputs]
        self._defaults = [
            (a.name, a.default if a.has_default else _REQUIRED) for a in self.arguments
        ]
        self._calls: dict[Any, Call] = {}

    def sibling(self, name: str | None) -> Any:
        return getattr(sys.modules[self.function.__module__], name or "", None)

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
                named = zip(self.arguments[count:], attributes, strict=True)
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
def op_of(function: Callable[..., Any]) -> Op:
    return Op(function)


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
    dense = [set(kernel.layouts) <= {"dense"} for kernel in described.kernels]
    if dense and not any(dense):
        raise ValueError(
            f"wrap: {described.name} works on sparse tensors, and only dense ones can be shared; "
            "wrap a dense op"
        )
    return op_of(function)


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
        self._is_flat = all(type(place) is int for place in inputs)
        # No schema says whether an op draws random numbers, so its first run is watched.
        self._draws: bool | None = None

    def __str__(self) -> str:
        """Names the call in a traced graph, which can hold only plain values."""
        function = self.op.function
        fields = self.inputs, self.attributes, self.needs, self.pullbacks
        return json.dumps([function.__module__, function.__name__, *fields])

    @staticmethod
    @functools.lru_cache(_MOST_CALLS)
    def parse(text: str) -> Call:
        module, name, inputs, attributes, needs, pullbacks = frozen(json.loads(text))
        op = op_of(getattr(sys.modules.get(module) or importlib.import_module(module), name))
        return op.call(inputs, attributes, needs, tuple(Pullback(*each) for each in pullbacks))

    def name_of(self, position: int) -> str:
        """Names a tensor for an error message."""
        for argument, place in zip(self.op.inputs, self.inputs, strict=True):
            if place == position:
                return f"{self.op.name}: {argument.name}"
            if isinstance(place, tuple) and position in place:
                return f"{self.op.name}: {argument.name}[{place.index(position)}]"
        return f"{self.op.name}: an input"

    def run(
        self, tensors: list[Tensor], seed: int | None, new_seed: Callable[[], int]
    ) -> tuple[list[Tensor], Structure, int | None]:
        """The results, their structure, and the seed that repeats them."""
        if self._draws is False:
            flat, structure = self.evaluate(tensors)
            return flat, structure, seed
        if self._draws is None:
            with seeded(0):
                untouched = next_draw()
                _core.seed(0)
                results = self.evaluate(tensors)
                draws = next_draw() != untouched
            # A kernel may well draw nothing for an empty tensor.
            if draws or all(each.size for each in (*tensors, *results[0])):
                self._draws = draws
            if not draws:
                return *results, seed
        seed = new_seed() if seed is None else seed
        with seeded(seed):
            return *self.evaluate(tensors), seed

    def evaluate(self, tensors: list[Tensor]) -> tuple[list[Tensor], Structure]:
        if not self.pullbacks:
            return self._evaluate(tensors, 0)
        was_off = _core.swap_mode(_core.NO_GRAD, False)
        try:
            flat, structure = self._evaluate(tensors, len(self.pullbacks))
        finally:
            _core.swap_mode(_core.NO_GRAD, was_off)
        return [each.detach() for each in flat], structure

    def _evaluate(self, tensors: list[Tensor], order: int) -> tuple[list[Tensor], Structure]:
        if order:
            values = self._pull_back(tensors, order)
        else:
            op = self.op
            inputs = tensors if self._is_flat else unflatten(self.inputs, tensors)
            values = op.whole(*inputs, *self.attributes, **self._keywords)
            if type(values) is Tensor and values.layout == "dense":
                return [values], _ONE
            if len(op.schema.outputs) == 1:
                values = (values,)
        flat: list[Tensor] = []
        structure = flatten(values, flat)
        # A dense table may have a gradient of only some rows.
        return [t.to_dense() if t.layout == "selected_rows" else t for t in flat], structure

    def _pull_back(self, tensors: list[Tensor], order: int) -> Any:
        wanted, reached = self.pullbacks[order - 1]
        inputs, incoming = tensors[: -len(reached)], tensors[-len(reached) :]
        for i in wanted:
            if not inputs[i].requires_grad:
                inputs[i] = inputs[i].detach()
                inputs[i].requires_grad = True
        outputs, _ = self._evaluate(inputs, order - 1)
        live = [k for k, i in enumerate(reached) if outputs[i].requires_grad]
        if not live:
            return [None] * len(wanted)
        return grad(
            [outputs[reached[k]] for k in live],
            [inputs[i] for i in wanted],
            [incoming[k] for k in live],
            create_graph=order < len(self.pullbacks),
            allow_unused=True,
        )

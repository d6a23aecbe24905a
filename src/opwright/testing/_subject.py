"""One call of an op, as a function of its tensor inputs that can be repeated with others."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

import opwright
from opwright import Tensor, _core, ops
from opwright._call.attributes import without_tensors
from opwright._call.boxed import NeedsData
from opwright._call.schema import sibling
from opwright.testing._conditions import OP_ERRORS, Conditions

Array: TypeAlias = "np.ndarray[Any, Any]"
# Lists are flattened, and their members named like "x[0]". Absent tensors are left out.
Tensors = dict[str, Tensor]

# An integer attribute is more often an axis or a size.
VALUE_KINDS = ("float", "Scalar", "float[]", "Scalar[]")


def flatten(names: Sequence[str], values: Sequence[Any]) -> Tensors:
    flat: Tensors = {}
    for name, value in zip(names, values, strict=True):
        if isinstance(value, list | tuple):
            flat |= flatten([f"{name}[{i}]" for i in range(len(value))], value)
        elif value is not None:
            flat[name] = value if isinstance(value, Tensor) else opwright.tensor(value)
    return flat


def dense_results(results: dict[str, Any]) -> Tensors:
    return {
        name: each.to_dense()
        for name, each in flatten(list(results), list(results.values())).items()
    }


def unflatten(name: str, like: Any, flat: Tensors) -> Any:
    if isinstance(like, list | tuple):
        return [flat.get(f"{name}[{i}]") for i in range(len(like))]
    return flat.get(name)


def stem(name: str) -> str:
    return name.partition("[")[0]


def as_array(tensor: Tensor) -> Array:
    return np.array(tensor.numpy(), dtype=np.float64)


def copies(tensors: Tensors) -> Tensors:
    return {name: ops.cast(each.detach(), each.dtype) for name, each in tensors.items()}


class Subject:
    def __init__(self, op: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]):
        self.op = op
        self.schema = schema = opwright.schema(op)
        self.arguments = {each.name: each for each in schema.arguments}
        aliases = {alias: each.name for each in schema.attributes for alias in each.aliases}
        given = dict(zip(self.arguments, args, strict=False))
        given |= {aliases.get(name, name): value for name, value in keywords.items()}
        self.values = schema.defaults | given
        if len(given) < len(args) + len(keywords) or self.values.keys() != self.arguments.keys():
            raise TypeError(f"check_op: these arguments do not fit {str(schema).splitlines()[0]}")
        self.values |= {
            a.name: without_tensors(self.values[a.name], f"{schema.name}: {a.name}", a.kind)
            for a in schema.attributes
        }
        self.tensor_names = [each.name for each in schema.inputs]
        self.inputs = flatten(self.tensor_names, [self.values[n] for n in self.tensor_names])
        for name, each in self.inputs.items():
            if each.place != "cpu" or each.mesh is not None:
                raise ValueError(
                    f"check_op: {name} must be a plain tensor on the CPU, "
                    f"but is on {each.mesh or each.place}"
                )
        self.trained = {name for name, each in self.inputs.items() if each.requires_grad}
        # By argument. An absent one has none.
        layouts = {stem(name): each.layout for name, each in self.inputs.items()}
        self.layouts: list[str | None] = [layouts.get(name) for name in self.tensor_names]
        # A sparse input is varied through its values. No kernel gets the caller's own memory.
        self.patterns = {
            n: copy.deepcopy(each.detach())
            for n, each in self.inputs.items()
            if each.layout != "dense"
        }
        self.inputs = copies(self.inputs | {n: each.values() for n, each in self.patterns.items()})
        self.written = {each.overwrites for each in schema.outputs}
        mutated = [each.name for each in schema.arguments if each.mutated]
        returned = self.written | {each.view_of for each in schema.outputs}
        self.updated = [name for name in mutated if name not in returned]
        self.written |= {*mutated}

    def attributes(self, kinds: Sequence[str] | None = None) -> dict[str, Any]:
        chosen = (each for each in self.schema.attributes if kinds is None or each.kind in kinds)
        return {each.name: self.values[each.name] for each in chosen}

    def numeric_attributes(self) -> list[float]:
        """Those that may be values of elements, with lists flattened."""
        chosen = self.attributes(VALUE_KINDS).values()
        return [float(x) for each in chosen if each is not None for x in np.ravel(each)]

    def with_attributes(self, change: dict[str, Any]) -> Subject:
        other = copy.copy(self)
        other.values = self.values | change
        return other

    def with_inputs(self, inputs: Tensors) -> Subject:
        other = copy.copy(self)
        other.inputs = inputs
        return other

    def whole(self) -> Subject:
        """The call that returns the intermediates too."""
        other = copy.copy(self)
        other.op = sibling(self.op, self.schema.whole) or self.op
        other.schema = opwright.schema(other.op)
        return other

    def bind(self, inputs: Tensors) -> dict[str, Any]:
        """The op's arguments. An input that it would write to is a copy."""
        fresh = {
            name: ops.cast(each, each.dtype) if stem(name) in self.written else each
            for name, each in inputs.items()
        }
        for name, pattern in self.patterns.items():
            mask = _core.meta_like(pattern) if fresh[name].place == "meta" else pattern
            fresh[name] = ops.sparse_with_values(mask, fresh[name])
        return self.values | {n: unflatten(n, self.values[n], fresh) for n in self.tensor_names}

    def results(self, inputs: Tensors, seed: int = 0, **extra: Any) -> dict[str, Any]:
        """The outputs by name, with lists whole, and then any input that it only updates."""
        opwright.seed(seed)
        names = [each.name for each in self.schema.outputs]
        arguments = self.bind(inputs)
        result = self.op(**arguments, **extra)
        found = dict(zip(names, result if len(names) > 1 else [result], strict=True))
        return found | {f"{name} (updated)": arguments[name] for name in self.updated}

    def __call__(self, inputs: Tensors) -> Tensors:
        return dense_results(self.results(inputs))

    def tried(self, inputs: Tensors) -> Tensors | None:
        """The outputs, or None if it raises."""
        try:
            return self(inputs)
        except OP_ERRORS:
            return None

    def is_refused(self, inputs: Tensors) -> bool:
        """Whether it raises before any kernel runs."""
        try:
            self.results({name: _core.meta_like(each) for name, each in inputs.items()})
        except OP_ERRORS as error:
            return not isinstance(error, NeedsData)
        return False

    def gives_finite_numbers(self, inputs: Tensors) -> bool:
        # With NaN for poison, an unwritten element would look like one outside the domain.
        with Conditions("high").applied():
            outputs = self.tried(inputs)
        return outputs is not None and all(np.isfinite(as_array(t)).all() for t in outputs.values())

    def is_random(self, inputs: Tensors) -> bool:
        if self.schema.pure:
            return False
        first, *others = (dense_results(self.results(inputs, seed)) for seed in range(4))
        return not all(
            np.array_equal(as_array(each), as_array(other[name]), equal_nan=True)
            for other in others
            for name, each in first.items()
        )

    def differentiable_inputs(self, inputs: Tensors) -> list[str]:
        """Without a backward entry, all are: the op is then differentiated through other ops."""
        return [
            name
            for name, tensor in inputs.items()
            if tensor.dtype.is_floating and not (arg := self.arguments[stem(name)]).mutated
            if name in self.trained
            or (arg.differentiable if self.schema.backward else not arg.shape_only)
        ]

    def differentiable_outputs(self, inputs: Tensors) -> Tensors:
        refused = {each.name for each in self.schema.outputs if not each.differentiable}
        return {
            name: tensor
            for name, tensor in self(inputs).items()
            if tensor.dtype.is_floating and not (self.schema.backward and stem(name) in refused)
            if "(updated)" not in name
        }

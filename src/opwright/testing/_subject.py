"""One call of an op, as a function of its tensor inputs that can be repeated with others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

import opwright
from opwright import Tensor, _core, ops

Array: TypeAlias = "np.ndarray[Any, Any]"
# Lists are flattened, and their members named like "x[0]". Absent tensors are left out.
Tensors = dict[str, Tensor]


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


class Subject:
    def __init__(self, op: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]):
        self.op = op
        self.schema = schema = opwright.schema(op)
        self.arguments = {each.name: each for each in schema.arguments}
        given = dict(zip(self.arguments, args, strict=False)) | keywords
        self.values = schema.defaults | given
        if len(given) < len(args) + len(keywords) or self.values.keys() != self.arguments.keys():
            raise TypeError(f"check_op: these arguments do not fit {str(schema).splitlines()[0]}")
        self.tensor_names = [each.name for each in schema.inputs]
        self.inputs = flatten(self.tensor_names, [self.values[n] for n in self.tensor_names])
        for name, each in self.inputs.items():
            if each.place != "cpu" or each.mesh is not None:
                raise ValueError(
                    f"check_op: {name} must be a plain tensor on the CPU, "
                    f"but is on {each.mesh or each.place}"
                )
        # A sparse input is varied through its values.
        self.patterns = {
            n: each.detach() for n, each in self.inputs.items() if each.layout != "dense"
        }
        self.inputs |= {name: self.inputs[name].values() for name in self.patterns}
        self.written = {each.overwrites for each in schema.outputs}
        self.written |= {each.name for each in schema.arguments if each.mutated}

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

    def results(self, inputs: Tensors, op: Any = None, **extra: Any) -> dict[str, Any]:
        """The outputs by name, with lists whole."""
        opwright.seed(0)
        names = [each.name for each in (opwright.schema(op) if op else self.schema).outputs]
        result = (op or self.op)(**self.bind(inputs), **extra)
        return dict(zip(names, result if len(names) > 1 else [result], strict=True))

    def __call__(self, inputs: Tensors) -> Tensors:
        return dense_results(self.results(inputs))

    def differentiable_inputs(self) -> list[str]:
        """Without a backward entry, all are: the op is then differentiated through other ops."""
        return [
            name
            for name, tensor in self.inputs.items()
            if tensor.dtype.is_floating and not (arg := self.arguments[stem(name)]).mutated
            if tensor.requires_grad
            or (arg.differentiable if self.schema.backward else not arg.shape_only)
        ]

    def differentiable_outputs(self, inputs: Tensors) -> Tensors:
        refused = {each.name for each in self.schema.outputs if not each.differentiable}
        return {
            name: tensor
            for name, tensor in self(inputs).items()
            if tensor.dtype.is_floating and not (self.schema.backward and stem(name) in refused)
        }

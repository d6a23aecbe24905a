"""Each op's name in `torch.ops`, and how to call it there."""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opwright._call.boxed import members
from opwright._dtypes import BY_NAME, DType, resolve
from opwright._interop.call import Call, Op
from opwright._interop.structure import unflatten
from opwright._version import VERSION
from opwright.torch._spelling import is_natural, schema_of, spell, stamp_name, stamp_of

# For each op's function. _registration.py fills it.
OPERATORS: dict[Any, Operator] = {}


def operator_of(op: Op) -> Operator:
    return OPERATORS[op.function]


@functools.cache
def build_of(package: str) -> str:
    """A digest of the library, which must be taken before an edit can replace its files."""
    digest = hashlib.sha256(VERSION.encode())
    for path in sorted(Path(sys.modules[package].__path__[0]).iterdir()):
        if path.suffix == ".py" or (path.name.startswith("lib") and "openblas" not in path.name):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class Operator:
    """The overloads that one op's calls go through."""

    default: Any
    flat: Any

    def __init__(self, op: Op) -> None:
        self.op = op
        self.schema = schema_of(op)
        self.is_natural = is_natural(op)
        self.stamp = stamp_of(op)
        self.stamped = {stamp_name(op): self.stamp}
        self.kinds = tuple(each.kind for each in op.schema.arguments)
        self._build = f"+{build_of(op.package)}"

    def mark_caches(self) -> None:
        """torch knows a compiled graph by its text, in which an edit does not show."""
        if self._build not in torch.compiler.config.cache_key_tag:
            torch.compiler.config.cache_key_tag += self._build

    def serves(self, call: Call, numbers: Sequence[Any]) -> bool:
        """Whether `default` takes the call."""
        has_reals = any(isinstance(each, torch.Tensor) for each in numbers)
        return self.is_natural and not (call.pullbacks or has_reals)

    def arguments(self, values: Sequence[Any]) -> list[Any]:
        """As `default` takes them. Dynamo reads this function."""
        found = []
        for kind, value in zip(self.kinds, values, strict=True):
            if isinstance(value, (np.ndarray, np.generic)):
                value = value.tolist() if value.ndim else value.item()
            if isinstance(value, torch.Tensor) and not kind.startswith("Tensor"):
                raise TypeError(f"{self.op.name}: an attribute must be a plain value, not a tensor")
            if kind == "Tensor[]" and value is None:
                value = []
            elif kind == "int[]" and isinstance(value, int | torch.SymInt):
                value = [value]
            elif kind == "DataType" and not isinstance(value, torch.dtype | None):
                value = getattr(torch, _name_of(value))
            found.append(value)
        return found

    def call_default(self, call: Call, tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        values = [*unflatten(call.inputs, tensors), *call.filled(numbers)]
        return members([self.default(*self.arguments(values), **self.stamped)])

    def call_flat(
        self, call: Call, tensors: Sequence[Any], seed: Any, numbers: Sequence[Any]
    ) -> Any:
        reals = [each for each in numbers if isinstance(each, torch.Tensor)]
        sizes = [each for each in numbers if not isinstance(each, torch.Tensor)]
        return self.flat(list(tensors), seed, sizes, reals, spell(call, numbers, self.stamp))


def _name_of(dtype: Any) -> str:
    if isinstance(dtype, DType):
        return dtype.name
    return dtype if isinstance(dtype, str) and dtype in BY_NAME else resolve(dtype, "dtype").name

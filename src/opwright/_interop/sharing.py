"""What the bridges' public faces share: finding an op's function, and their refusals."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Iterable
from typing import Any

from opwright import _dtypes
from opwright._interop.call import REQUIRED, Op, op_of


def require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"opwright.{module} needs {module}: pip install 'opwright[{module}]'", name=module
        )


def dtype_error(name: str, dtype: object) -> TypeError:
    return TypeError(
        f"{name} must hold one of {', '.join(_dtypes.BY_NAME)}, but holds {dtype}; cast it first"
    )


def kind_error(name: str, expected: str, value: object) -> TypeError:
    if value is REQUIRED:
        return TypeError(f"{name} is missing")
    kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    return TypeError(f"{name} must be {expected}, but is {kind}")


def ops_of(module: str, names: Iterable[str]) -> dict[str, Op]:
    """For a library's generated module, such as "myops.torch"."""
    library = sys.modules[module.rpartition(".")[0]]
    return {name: op_of(getattr(library._extension, name)) for name in names}


def generated(op: Callable[..., Any], framework: str) -> Callable[..., Any]:
    """The op's function in its library's module for that framework."""
    bridged = op_of(op)
    if hasattr(sys.modules[op.__module__], framework):
        raise ValueError(f"wrap: the library has an op named {framework}; rename that op")
    module = importlib.import_module(f"{bridged.package}.{framework}")
    if op.__name__ in module.__all__:
        function: Callable[..., Any] = getattr(module, op.__name__)
        return function
    if bridged.written and framework != "torch":
        written = ", ".join(bridged.inputs[position].name for position in bridged.written)
        raise ValueError(
            f"wrap: {bridged.name} writes to {written}, which the framework would not notice; "
            "wrap an op that returns new tensors"
        )
    raise ValueError(
        f"wrap: {bridged.name} works on sparse tensors, and only dense ones can be shared; "
        "wrap a dense op"
    )

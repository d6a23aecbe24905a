"""What the bridges tell their users: missing frameworks, refused dtypes, and names."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from opwright import _dtypes
from opwright._call.schema import Schema


def require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"opwright.{module} needs {module}: pip install 'opwright[{module}]'", name=module
        )


def dtype_error(name: str, dtype: object) -> TypeError:
    return TypeError(
        f"{name} must hold one of {', '.join(_dtypes.BY_NAME)}, but holds {dtype}; cast it first"
    )


def signed_as(described: Schema, wrapper: Callable[..., Any]) -> Callable[..., Any]:
    parameters = [
        Parameter(
            each.name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=each.default if each.has_default else Parameter.empty,
        )
        for each in described.arguments
    ]
    if described.forward:
        parameters.append(Parameter("needs", Parameter.KEYWORD_ONLY, default=None))
    wrapper.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return wrapper


def named_after(op: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """It keeps its own `__module__`, so that it is not mistaken for the op itself."""
    functools.update_wrapper(wrapper, op, ("__name__", "__doc__"), ())
    del wrapper.__wrapped__  # type: ignore[attr-defined]
    return wrapper

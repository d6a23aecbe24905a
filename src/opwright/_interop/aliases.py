"""Other keywords for a parameter of a bridged function, such as `keepdims` for `keepdim`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, overload

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Result_co = TypeVar("_Result_co", covariant=True)


class Aliased(Protocol[_Parameters, _Result_co]):
    @overload
    def __call__(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result_co: ...
    @overload
    def __call__(self, *args: Any, keepdims: bool, **keywords: Any) -> _Result_co: ...
    @overload
    def __call__(self, *args: Any, keepdim: bool, **keywords: Any) -> _Result_co: ...


def also_named(
    name: str, *aliases: str
) -> Callable[[Callable[_Parameters, _Result]], Aliased[_Parameters, _Result]]:
    def decorate(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if not keywords:
                return function(*args)
            for alias in aliases:
                if alias in keywords:
                    if name in keywords:
                        raise TypeError(f"{function.__name__}: {name} was given twice")
                    keywords[name] = keywords.pop(alias)
            return function(*args, **keywords)

        # Paddle's to_static does not look through a wrapper for the parameters.
        vars(call)["__signature__"] = inspect.signature(function)
        return call

    return decorate

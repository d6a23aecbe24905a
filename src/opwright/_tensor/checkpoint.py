"""Trading a second run of a function for the memory that its ops would save."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from opwright import _core
from opwright._core import Tensor
from opwright._tensor.function_contents import members

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _Place(NamedTuple):
    """Stands for a tensor among the arguments, which the graph saves."""

    position: int


def checkpoint(
    fn: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
) -> _Result:
    """`fn(*args, **kwargs)`, but only the arguments are saved, and backward runs `fn` again.

    The second run has the same random draws and autocast. Backward raises if it gives other values.
    """
    if not callable(fn):
        raise TypeError(f"checkpoint: fn must be callable, but is {type(fn).__name__}")
    if _core.mode() & (_core.NO_GRAD | _core.TRACING):
        return fn(*args, **kwargs)
    tensors: list[Tensor] = []
    places: dict[int, _Place] = {}

    def place_of(tensor: Tensor) -> _Place:
        if id(tensor) not in places:
            places[id(tensor)] = _Place(len(tensors))
            tensors.append(tensor)
        return places[id(tensor)]

    def first() -> list[Tensor]:
        results.append(fn(*args, **kwargs))
        return [each for each in members(results, 1) if isinstance(each, Tensor)]

    results: list[_Result] = []
    outline = _replaced((args, kwargs), Tensor, place_of)
    _core.checkpoint(tensors, first, functools.partial(_run_again, fn, outline))
    return results[0]


def _run_again(fn: Callable[..., Any], outline: Any, tensors: Sequence[Tensor]) -> None:
    args, kwargs = _replaced(outline, _Place, lambda each: tensors[each.position])
    fn(*args, **kwargs)


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Lists and dicts are copied, as the function may change them."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | dict):
        copied = copy.copy(value)
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            copied[key] = _replaced(each, kind, replace)
        return copied
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        return getattr(value, "_make", tuple)(_replaced(each, kind, replace) for each in value)
    return value

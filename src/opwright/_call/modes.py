"""The modes that change what one thread's ops do."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Generator
from threading import get_ident
from types import FrameType
from typing import Any, TypeVar, cast

from opwright import _core, _dtypes

AUTOCAST = _core.AUTOCAST_FLOAT16 | _core.AUTOCAST_BFLOAT16
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])


class NonFiniteError(FloatingPointError, RuntimeError):
    """Under `check_nan_inf`, an op's result holds a NaN or an infinity."""

    __module__ = "opwright"


class Mode:
    """Sets some bits of the mode word. One object may be nested, and used by several threads."""

    def __init__(self, mask: int, bits: int) -> None:
        self._change = mask, bits
        self._before: dict[int, list[int]] = {}

    def __enter__(self) -> None:
        self._before.setdefault(get_ident(), []).append(_core.swap_mode(*self._change))

    def __exit__(self, *exception: object) -> None:
        before = self._before[get_ident()]
        _core.swap_mode(self._change[0], before.pop())
        if not before:
            del self._before[get_ident()]

    def __call__(self, function: _Decorated) -> _Decorated:
        """As a decorator. A generator has the mode while it runs, and not between its items."""
        import inspect

        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "a mode cannot decorate an async function, as it belongs to the whole thread; "
                "use it in a `with` block that does not await"
            )

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, given = generator.send, None
            while True:
                try:
                    with self:
                        item = resume(given)
                except StopIteration as end:
                    return end.value
                try:
                    resume, given = generator.send, (yield item)
                except BaseException as error:
                    resume, given = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(_Decorated, functools.wraps(function)(wrapper))


def _switch(function: str, bit: int, enabled: bool) -> Mode:
    if not isinstance(enabled, bool):
        raise TypeError(f"{function}: enabled must be a bool, but is {type(enabled).__name__}")
    return Mode(bit, bit * enabled)


def no_grad() -> Mode:
    """Within this block, or a function that it decorates, this thread's ops are not recorded."""
    return Mode(_core.NO_GRAD, _core.NO_GRAD)


def enable_grad() -> Mode:
    """Within this block, ops are recorded again: inside `no_grad`, a hook or a `Function`."""
    return Mode(_core.NO_GRAD, 0)


def composite_gradients() -> Mode:
    """Within this block, this thread's gradients use composite rules in place of kernels."""
    return Mode(_core.COMPOSITE_GRADIENTS, _core.COMPOSITE_GRADIENTS)


def check_nan_inf(enabled: bool = True) -> Mode:
    """Within this block, an op whose result holds a NaN or an infinity raises NonFiniteError."""
    return _switch("check_nan_inf", _core.CHECK_FINITE, enabled)


def no_fallback(enabled: bool = True) -> Mode:
    """Within this block, an op with no kernel on its place raises rather than use the CPU's."""
    return _switch("no_fallback", _core.NO_FALLBACK, enabled)


def autocast(dtype: _dtypes.DTypeLike | None) -> Mode:
    """Within this block, ops run in `dtype` or in float32, as each one's YAML says.

    `dtype` is bfloat16 or float16. None turns autocast off.
    """
    if dtype is None:
        return Mode(AUTOCAST, 0)
    low = _dtypes.resolve(dtype, "autocast: dtype")
    bits = {_dtypes.float16: _core.AUTOCAST_FLOAT16, _dtypes.bfloat16: _core.AUTOCAST_BFLOAT16}
    if low not in bits:
        raise ValueError(f"autocast: dtype must be bfloat16, float16 or None, but is {low}")
    return Mode(AUTOCAST, bits[low])


def unobserved(traced: bool = False) -> Mode:
    """For ops that only bring data in or show it, which are not part of the user's computation.

    A trace still records those that are `traced`, as a replay must repeat them.
    """
    mask = _core.NO_GRAD | _core.CHECK_FINITE | _core.PROFILING | _core.NO_FALLBACK
    return Mode(mask if traced else mask | _core.TRACING, _core.NO_GRAD)


def unaffected() -> Mode:
    """For calls that only ask an op about itself: nothing is recorded, and no mode is on."""
    return Mode(0xFFFFFFFF, _core.NO_GRAD)


def describe_caller() -> str:
    """The innermost line that is running outside this package."""
    import linecache

    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = f"{file}:{line}\n    {linecache.getline(file, line).strip()}".rstrip()
    return text.encode(errors="backslashreplace").decode()

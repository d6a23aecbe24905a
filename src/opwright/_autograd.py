"""Running backward, and the modes that change how."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ContextDecorator
from threading import get_ident
from typing import Any

from opwright import _core
from opwright._core import Tensor


class _Mode(ContextDecorator):
    """Turns a mode on. One object may be entered again, nested, and from several threads."""

    def __init__(self, bit: int) -> None:
        self._bit = bit
        self._before: dict[int, list[bool]] = {}

    def __enter__(self) -> None:
        self._before.setdefault(get_ident(), []).append(_core.swap_mode(self._bit, True))

    def __exit__(self, *exception: object) -> None:
        before = self._before[get_ident()]
        _core.swap_mode(self._bit, before.pop())
        if not before:
            del self._before[get_ident()]


def no_grad() -> _Mode:
    """Within this block, or a function that it decorates, this thread's ops are not recorded."""
    return _Mode(_core.NO_GRAD)


def composite_gradients() -> _Mode:
    """Within this block, this thread's gradients use composite rules in place of kernels."""
    return _Mode(_core.COMPOSITE_GRADIENTS)


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    *,
    create_graph: bool = False,
    retain_graph: bool | None = None,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` in `inputs`, as a tuple. No tensor's `.grad` changes.

    Args:
        grad_outputs: The gradient of each output. One with a single element needs none.
        create_graph: Record the gradients, so that they can be differentiated.
        retain_graph: Keep saved tensors for another pass. Follows `create_graph` by default.
        allow_unused: Give None, not an error, for an input that the outputs do not depend on.
    """
    return _core.grad(
        _as_tuple("outputs", outputs),
        _as_tuple("inputs", inputs),
        () if grad_outputs is None else _as_tuple("grad_outputs", grad_outputs),
        bool(create_graph),
        bool(create_graph if retain_graph is None else retain_graph),
        bool(allow_unused),
    )


def _as_tuple(argument: str, value: Tensor | Iterable[Tensor | None]) -> tuple[Tensor | None, ...]:
    if isinstance(value, Tensor):
        return (value,)
    if not hasattr(value, "__iter__"):
        raise TypeError(
            f"grad: {argument} must be a tensor or a list of them, but is {type(value).__name__}"
        )
    return tuple(value)

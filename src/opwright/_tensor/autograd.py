"""Running backward."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opwright import _core
from opwright._core import Tensor


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    *,
    create_graph: bool = False,
    retain_graph: bool | None = None,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`, as a tuple. No `.grad` changes.

    - `grad_outputs`: the gradient of each output. One with a single element needs none.
    - `create_graph`: record the gradients, so that they can be differentiated.
    - `retain_graph`: keep saved tensors for another pass. Follows `create_graph` by default.
    - `allow_unused`: give None, not an error, for an input that the outputs do not depend on.
    """
    ends = _as_tuple("outputs", outputs), _as_tuple("inputs", inputs)
    gradients = _core.grad(
        *ends,
        () if grad_outputs is None else _as_tuple("grad_outputs", grad_outputs),
        bool(create_graph),
        bool(create_graph if retain_graph is None else retain_graph),
        bool(allow_unused),
    )
    _core.note_use(ends, "pass")
    return gradients


def _as_tuple(argument: str, value: Tensor | Iterable[Tensor | None]) -> tuple[Tensor | None, ...]:
    if isinstance(value, Tensor):
        return (value,)
    if not hasattr(value, "__iter__"):
        raise TypeError(
            f"grad: {argument} must be a tensor or a list of them, but is {type(value).__name__}"
        )
    return tuple(value)

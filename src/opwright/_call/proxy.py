"""What stands behind a tensor with no data of its own, such as a traced or a sharded one.

`_core.make_proxy` makes such a tensor, and `_core.payload_of` finds this object again. Autograd
treats it like any other: a call that takes one is recorded as usual, but `handle` gives the results
in place of the kernel.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from opwright._core import Tensor, note_use, payload_of


class Payload(ABC):
    __slots__ = ()

    @abstractmethod
    def handle(
        self,
        function: Callable[..., Any],
        inputs: tuple[Any, ...],
        attributes: tuple[Any, ...],
        needs: tuple[Any, ...] | None,
        needs_history: bool,
    ) -> Sequence[Any] | None:
        """One entry for each output of `function`, which is the variant with intermediates.

        None has the function run its composite rule or `invoke`, whose ops come here in turn. With
        `needs_history` the call is recorded but has no node, so only those can be differentiated.
        """

    def shape_only(self) -> Payload:
        """What a node keeps of a tensor whose data its gradient does not read."""
        return self

    def detached(self) -> Payload:
        return self

    def contiguous(self, tensor: Tensor) -> Tensor:
        """What `contiguous()` gives for `tensor`, which has this payload."""
        return tensor

    def conform(self, gradient: Tensor, like: Tensor) -> Tensor:
        """The gradient of `like`, as the user is to get it. One of the two has this payload."""
        return gradient

    def is_pending(self) -> bool:
        """Whether it is a gradient that is not yet in that form, and is not added in place."""
        return False

    def settled(self, gradient: Tensor) -> Tensor:
        """A gradient from inside a backward pass, as a hook or a `Function` is to get it."""
        return gradient

    @abstractmethod
    def why_no_data(self) -> str:
        """The message for whoever tries to read the elements."""

    def readable(self) -> Tensor:
        """A plain tensor with all of the elements, if this rank or process has them."""
        raise RuntimeError(self.why_no_data())

    def describe(self) -> list[str]:
        """What `repr` shows in place of the elements."""
        return []


class OwnHook(ABC):
    """A hook that takes a gradient as the backward pass has it."""

    @abstractmethod
    def __call__(self, gradient: Tensor) -> Tensor | None: ...


def settled(gradient: Tensor) -> Tensor:
    payload: Payload | None = payload_of(gradient)
    return gradient if payload is None else payload.settled(gradient)


def call_hook(hook: Callable[[Tensor], object], gradient: Tensor) -> object:
    """For a gradient that has a payload."""
    given = gradient if isinstance(hook, OwnHook) else settled(gradient)
    result = hook(given)
    return given if result is None and given is not gradient else result


def readable(tensor: Tensor) -> Tensor:
    note_use(tensor, "values")
    payload: Payload | None = payload_of(tensor)
    return tensor if payload is None else payload.readable()

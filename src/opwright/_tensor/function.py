"""Differentiable functions whose forward and backward are written in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, ClassVar, NamedTuple

import numpy as np

from opwright import _core
from opwright._call.modes import NonFiniteError, describe_caller
from opwright._call.proxy import settled
from opwright._core import Tensor
from opwright._tensor.function_contents import NOTHING_KEPT, Kept, is_floating, kept_by, members

Tensors = Sequence[Tensor | None]


class Context:
    """The `ctx` of a `Function`. Values other than tensors go in attributes of your own."""

    # Apart from __dict__, which then holds only the user's attributes.
    __slots__ = ("__dict__", "__weakref__", "_constants", "_to_save", "_unpacked", "_wanted")

    def __init__(self, wanted: tuple[bool, ...]) -> None:
        self._wanted = wanted
        self._to_save: Tensors = ()
        self._constants: Sequence[Tensor] = ()
        # By thread, as passes over a retained graph may run side by side.
        self._unpacked: dict[int, list[Tensors]] = {}

    @property
    def needs_input_grad(self) -> tuple[bool, ...]:
        """For each positional argument, whether it requires a gradient."""
        return self._wanted

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`. A second call replaces those of the first."""
        self._expect_tensors("save_for_backward", [t for t in tensors if t is not None])
        self._to_save = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Say that these outputs require no gradient."""
        self._expect_tensors("mark_non_differentiable", tensors)
        self._constants = (*self._constants, *tensors)

    @property
    def saved_tensors(self) -> Tensors:
        """In backward, what forward gave to `save_for_backward`."""
        if get_ident() not in self._unpacked:
            raise RuntimeError("ctx.saved_tensors can only be read in backward")
        return self._unpacked[get_ident()][-1]

    def _expect_tensors(self, method: str, values: Sequence[object]) -> None:
        if self._unpacked:
            raise RuntimeError(f"ctx.{method} can only be called in forward")
        for value in values:
            if not isinstance(value, Tensor):
                raise TypeError(f"ctx.{method} takes tensors, but got {type(value).__name__}")


class Function:
    """Subclass this with static `forward(ctx, *args)` and `backward(ctx, *grads)`; call `apply`.

    `backward` takes one gradient for each output, and returns one for each positional argument.
    """

    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]

    def __init__(self, *args: object, **kwargs: object) -> None:
        name = type(self).__name__
        raise TypeError(f"{name} is not to be instantiated; call {name}.apply(...)")

    @classmethod
    def apply(cls, /, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its gradient."""
        if not hasattr(cls, "forward"):
            raise NotImplementedError(f"{cls.__name__} defines no forward")
        if _core.mode() & _core.TRACING:
            raise NotImplementedError(
                f"trace: a program cannot hold {cls.__name__}, whose backward is Python; "
                "declare it as an op"
            )
        # Without the tensors, so that the runtime can tell which of them forward has stored.
        kind: Any = None
        others: Sequence[Any] = ()

        def forward(recording: bool) -> _Answer:
            nonlocal kind, others
            if recording:
                _refuse_hidden_inputs(cls.__name__, args, kwargs)
            ctx = Context(tuple(recording and _requires_grad(arg) for arg in args))
            returned = cls.forward(ctx, *args, **kwargs)
            results = _as_sequence(returned)
            nested = [r for r in results if isinstance(r, list | tuple | dict)]
            if (nested and any(map(is_floating, members(nested)))) or (
                isinstance(returned, np.ndarray) or returned is None
            ):
                raise TypeError(
                    f"{cls.__name__}.forward must return a Tensor or a flat tuple with tensors, "
                    f"but returned {'nested ' * (results is returned)}{type(returned).__name__}"
                )
            kind = type(returned)
            others = [None if isinstance(r, Tensor) else r for r in results]
            constants = [i for i, r in enumerate(results) if any(r is c for c in ctx._constants)]
            saved, ctx._to_save, ctx._constants = ctx._to_save, (), ()
            kept = kept_by(cls, ctx, args, kwargs) if any(ctx._wanted) else NOTHING_KEPT
            backward = _Backward(cls, ctx, args, len(kwargs), kept)
            return _Answer(
                _tensors_of(results),
                constants,
                saved,
                backward,
                kept.tensors,
                kept.has_made_arrays,
                kept.has_made_numbers,
            )

        outputs = _core.apply_function(cls.__name__, _tensors_of(args), forward)
        merged = [
            result if output is None else output
            for result, output in zip(others, outputs, strict=True)
        ]
        if not issubclass(kind, list | tuple):
            return merged[0]
        if make := getattr(kind, "_make", None):
            return make(merged)
        return merged if issubclass(kind, list) else tuple(merged)


class _Answer(NamedTuple):
    """What the runtime needs of a forward. python/function.cc reads it by position."""

    returned: Tensors
    constants: list[int]
    to_save: Tensors
    backward: _Backward
    kept: Tensors
    keeps_arrays: bool
    keeps_numbers: bool


class _Backward:
    """What the node calls. It keeps the arguments' shapes, and not their memory."""

    def __init__(
        self, function: type[Function], ctx: Context, args: Sequence[Any], keywords: int, kept: Kept
    ) -> None:
        self._function = function
        self._name = f"{function.__name__}.backward"
        self._ctx = ctx
        self._shapes = [arg.shape if isinstance(arg, Tensor) else None for arg in args]
        self._keywords = keywords
        self._kept = kept
        self._origin = describe_caller() if _core.mode() & _core.CHECK_FINITE else None

    def __call__(self, saved: Tensors, gradients: Tensors) -> Tensors:
        if not hasattr(self._function, "backward"):
            raise NotImplementedError(f"{self._function.__name__} defines no backward")
        self._kept.expect_unchanged(self._name)
        gradients = [None if each is None else settled(each) for each in gradients]
        stack = self._ctx._unpacked.setdefault(get_ident(), [])
        stack.append(saved)
        try:
            returned = self._function.backward(self._ctx, *gradients)
        except NonFiniteError as error:
            called = f", called at {self._origin}" if self._origin else ""
            error.args = (f"{error}\nin the backward of {self._function.__name__}{called}",)
            raise
        finally:
            stack.pop()
            if not stack:
                del self._ctx._unpacked[get_ident()]
        self._kept.accept_changes()
        results = self._by_argument(_as_sequence(returned))
        for index, result in enumerate(results):
            if result is not None:
                self._check(index, result)
        return results

    def _by_argument(self, results: Sequence[Any]) -> Sequence[Any]:
        count = len(self._shapes)
        if len(results) == count:
            return results
        # Paddle's convention: one for each tensor.
        if len(results) == count - self._shapes.count(None):
            remaining = iter(results)
            return [None if shape is None else next(remaining) for shape in self._shapes]
        # None for parameters that were left to their defaults, or given by keyword.
        code = getattr(self._function.forward, "__code__", None)
        most = max(count + self._keywords, code.co_argcount - 1 if code else 0)
        if count < len(results) <= most and all(extra is None for extra in results[count:]):
            return results[:count]
        raise ValueError(
            f"{self._name} must return {count} gradient{'s' * (count != 1)}, one for each "
            f"positional argument of apply, but returned {len(results)}"
        )

    def _check(self, index: int, result: object) -> None:
        subject = f"{self._name}: the gradient of argument {index}"
        shape = self._shapes[index]
        if shape is None:
            raise TypeError(f"{subject} must be None, as that argument is not a tensor")
        if not isinstance(result, Tensor):
            raise TypeError(f"{subject} must be a Tensor or None, but is {type(result).__name__}")
        if not self._ctx.needs_input_grad[index]:
            return
        if result.shape != shape:
            raise ValueError(f"{subject} has shape {result.shape}, but must have {shape}")
        if not result.dtype.is_floating:
            raise TypeError(f"{subject} must be floating, but is {result.dtype}")


def _as_sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else (value,)


def _tensors_of(values: Sequence[object]) -> Tensors:
    return [value if isinstance(value, Tensor) else None for value in values]


def _requires_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _refuse_hidden_inputs(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    nested = [(i, arg) for i, arg in enumerate(args) if isinstance(arg, list | tuple | dict)]
    for key, value in (*nested, *kwargs.items()):
        if any(map(_requires_grad, members(value))):
            raise TypeError(
                f"{name}.apply: argument {key!r} holds a tensor that requires a gradient, and "
                "would get none; pass each such tensor as a positional argument of its own"
            )

"""The conditions under which the runtime runs kernels for a check, and the names of the checks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, NoReturn

from opwright import _core

# What an op's exceptions become in Python.
OP_ERRORS = (RuntimeError, TypeError, ValueError, IndexError, OverflowError, MemoryError)


class Conditions(NamedTuple):
    """As in src/core/inspection/inspection.h. Tensors made under them are guarded."""

    poison: Literal["nan", "high", "low"] = "nan"
    edge: Literal["end", "start"] = "end"
    protects_inputs: bool = False
    parts: int = 1
    order: Literal["forwards", "backwards", "stepped", "lockstep"] = "forwards"
    vector_level: str = _core.VECTOR_LEVELS[-1]

    def applied(self) -> _core.Inspection:
        """A context, which raises AssertionError at its end for what the runtime saw."""
        return _core.Inspection(*self)


USUAL = Conditions()
GUARDING_ENDS = Conditions(protects_inputs=True)
GUARDING_STARTS = Conditions("high", "start", protects_inputs=True)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Says in which check a failure or an error arose. No kernel in it runs unguarded."""
    __tracebackhide__ = True
    try:
        with USUAL.applied():
            yield
    except AssertionError as failure:
        raise AssertionError(f"{name}: {failure}") from failure.__cause__
    except OP_ERRORS as error:
        raise AssertionError(f"{name}: {error}") from error


def fail(message: str) -> NoReturn:
    raise AssertionError(message)

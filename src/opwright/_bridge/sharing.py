"""Handing results to a framework, and naming what cannot be handed over."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core, _dtypes
from opwright._core import Tensor


def require(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"opwright.{module} needs {module}: pip install 'opwright[{module}]'", name=module
        )


def dtype_error(name: str, dtype: object) -> TypeError:
    return TypeError(
        f"{name} must hold one of {', '.join(_dtypes.BY_NAME)}, but holds {dtype}; cast it first"
    )


def export_results(
    results: Sequence[Tensor],
    taken: list[tuple[int, int]],
    adopt: Callable[[Any], Any],
    extent: Callable[[Any], tuple[int, int]],
) -> list[Any]:
    """The results as a framework's tensors: contiguous, and each with memory of its own.

    A framework cannot see that tensors from DLPack overlap, so views are copied. `adopt` takes a
    capsule, and `extent` gives the first address and the size of the memory under a tensor.
    `taken` starts as the extents of the inputs.
    """
    outputs = []
    for result in results:
        if result.layout != "dense" or result.place != "cpu":
            raise ValueError(
                "only dense results on the CPU can be shared, "
                f"but one is {result.layout} on {result.place}"
            )
        output = adopt(_core.export_dlpack(result.contiguous()).__dlpack__())
        start, size = extent(output)
        for other, other_size in taken:
            if start < other + other_size and other < start + size:
                output = output.clone()
                break
        else:
            taken.append((start, size))
        outputs.append(output)
    return outputs


def named_after(op: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """It keeps its own `__module__`, so that it is not mistaken for the op itself."""
    functools.update_wrapper(wrapper, op, ("__name__", "__doc__"), ())
    del wrapper.__wrapped__  # type: ignore[attr-defined]
    return wrapper

"""What a call gives, found on the meta back end while a framework traces."""

from __future__ import annotations

import functools
from typing import NamedTuple

from opwright import _core
from opwright._call.boxed import NeedsData, Slots, on_meta
from opwright._call.modes import Mode
from opwright._interop.call import Call, flattened
from opwright._interop.structure import Structure


class Form(NamedTuple):
    """A tensor as the op sees it. JAX holds a 64-bit one in 32 bits, unless told otherwise."""

    shape: tuple[int, ...]
    dtype: str
    blank: bool = False
    """It is all zeros, and no array stands for it."""


def using_kernels() -> Mode:
    """For running a call as it was traced: a composite rule may reach other inputs."""
    return Mode(_core.COMPOSITE_GRADIENTS, 0)


@functools.lru_cache(maxsize=1024)
def infer(call: Call, operands: tuple[Form, ...]) -> tuple[tuple[Form, ...], Structure]:
    """The results and their places. Checks the arguments on the way."""
    op = call.op
    for argument, value in zip(op.attributes, call.attributes, strict=True):
        if argument.kind == "Place" and value not in (None, "cpu"):
            raise ValueError(f"{op.name}: {argument.name} must be 'cpu', but is {value!r}")

    def run(tensors: Slots, attributes: Slots) -> tuple[list[_core.Tensor], Structure]:
        function = op.call(call.inputs, attributes, call.needs, call.pullbacks).function
        return flattened(function(*tensors))

    try:
        results, structure = on_meta(op.whole, operands, call.attributes, run)
    except NeedsData as error:
        raise NeedsData(
            f"{op.name}: tracing needs the outputs' shapes before there is data ({error})"
        ) from None
    for each in results:
        if each.layout != "dense":
            raise ValueError(f"{op.name}: gives a {each.layout} tensor, which cannot be shared")
    return tuple(Form(each.shape, each.dtype.name) for each in results), structure

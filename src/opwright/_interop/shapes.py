"""What a call gives, found on the meta back end while a framework traces."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from opwright import _core, ops
from opwright._call.modes import Mode
from opwright._interop.call import Call
from opwright._interop.structure import Structure


class Form(NamedTuple):
    """A tensor as the op sees it. JAX holds a 64-bit one in 32 bits, unless told otherwise."""

    shape: tuple[int, ...]
    dtype: str
    blank: bool = False
    """It is all zeros, and no array stands for it."""


def using_kernels() -> Mode:
    """For tracing a call and running it alike: a composite rule may reach other inputs."""
    return Mode(_core.COMPOSITE_GRADIENTS, 0)


@functools.lru_cache(maxsize=1024)
def infer(call: Call, operands: tuple[Form, ...]) -> tuple[tuple[Form, ...], Structure]:
    """The results and their places. Checks the arguments on the way."""
    name = call.op.name
    tensors = [ops.full(each.shape, 0, each.dtype, "meta") for each in operands]
    try:
        with using_kernels():
            results, structure = _on_meta(call).evaluate(tensors)
    except NotImplementedError as error:
        if "meta lacks" not in str(error):
            raise
        raise NotImplementedError(
            f"{name}: tracing needs the outputs' shapes before there is data ({error})"
        ) from None
    _expect_dense(name, results)
    return tuple(Form(each.shape, each.dtype.name) for each in results), structure


def _on_meta(call: Call) -> Call:
    op = call.op
    attributes = []
    for argument, value in zip(op.arguments[len(op.inputs) :], call.attributes, strict=True):
        if argument.type == "Place" and value not in (None, "cpu"):
            raise ValueError(f"{op.name}: {argument.name} must be 'cpu', but is {value!r}")
        attributes.append("meta" if argument.type == "Place" else value)
    return op.call(call.inputs, tuple(attributes), call.needs, call.pullbacks)


def _expect_dense(name: str, results: Sequence[_core.Tensor]) -> None:
    for each in results:
        if each.layout != "dense":
            raise ValueError(f"{name}: gives a {each.layout} tensor, which cannot be shared")

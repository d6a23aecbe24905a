"""Runs a formula as a framework's own ops, where we have no kernel."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright._call.boxed import members
from opwright._dtypes import BY_NAME
from opwright._interop.arrays import Array, Arrays, Shape
from opwright._interop.call import Call, Op
from opwright._interop.frame import Elements, Frame, sorting
from opwright._interop.shapes import Form
from opwright._interop.sizes import GROUP, Dims, solve_sizes, split_shape
from opwright._interop.structure import Structure, unflatten

_FLOAT32 = np.finfo(np.float32)


class Formula(NamedTuple):
    """A row of the table in a library's generated `_formulas.py`."""

    function: Callable[..., list[Any]]
    gated: Callable[..., list[Any]]
    has_loop: bool
    needs_float64: bool


@functools.cache
def formula_of(op: Op) -> Formula | None:
    row = importlib.import_module(f"{op.package}._formulas")._FORMULAS.get(op.whole.__name__)
    return Formula(*row) if row else None


def expect_formula(call: Call, device: str, cure: str) -> Formula:
    """`cure` says how to bring a call's arrays to the CPU."""
    op, formula = call.op, formula_of(call.op)
    if formula and (op.schema.forward or not call.pullbacks):
        return formula
    if op.schema.has_formula and not formula:
        raise ValueError(
            f"{op.name}: its inputs must be on the CPU, as its formula is too large to write out "
            f"for {device}; {cure}, or split it into several ops"
        )
    what = "its gradient has" if formula else "it has"
    raise ValueError(
        f"{op.name}: its inputs must be on the CPU, as {what} no kernel for {device}; {cure}, "
        "write it as a formula, which runs on every device, or give it a CUDA kernel"
    )


def run_plain(
    xp: Arrays,
    call: Call,
    arrays: Sequence[Array],
    numbers: Sequence[Any],
    describe: Callable[[Call, Sequence[Array]], tuple[Sequence[Form], Structure]],
    is_differentiated: bool = False,
) -> list[Array]:
    """`describe` checks a call, and gives its results' shapes and dtypes, and their places."""
    forms, outputs = describe(call, arrays)
    if not call.pullbacks:
        return _Run(xp, call, numbers, is_differentiated).results(arrays, forms, outputs)
    *earlier, (wanted, reached) = call.pullbacks
    inner = call.op.call(call.inputs, call.attributes, call.needs, tuple(earlier))
    operands, seeds = list(arrays[: -len(reached)]), list(arrays[-len(reached) :])
    present = [i for i, place in zip(wanted, outputs, strict=True) if place is not None]

    def function(*primals: Array) -> list[Array]:
        given = dict(zip(present, primals, strict=True))
        moved = [given.get(i, each) for i, each in enumerate(operands)]
        results = run_plain(xp, inner, moved, numbers, describe, is_differentiated=True)
        return [results[i] for i in reached]

    return list(xp.pull_back(function, [operands[i] for i in present], seeds)) if present else []


class _Run:
    def __init__(self, xp: Arrays, call: Call, numbers: Sequence[Any], varies: bool) -> None:
        formula = formula_of(call.op)
        assert formula
        self.xp = xp
        self.op = call.op
        self.call = call
        self.formula = formula
        self.attributes = call.filled(numbers)
        self.varies = varies

    def results(
        self, arrays: Sequence[Array], forms: Sequence[Form], outputs: Structure
    ) -> list[Array]:
        inputs = unflatten(self.call.inputs, arrays)
        lists = [each for each in inputs if isinstance(each, list)]
        found: dict[int, Array] = {}
        for member in range(max(map(len, lists))) if lists else [0]:

            def own(slot: Any, member: int = member) -> Any:
                return (slot[member] if slot else None) if isinstance(slot, list | tuple) else slot

            places = list(map(own, outputs))
            values = self._member(
                list(map(own, inputs)), [None if i is None else forms[i] for i in places]
            )
            # A tensor that all members share has the sum of their gradients.
            for place, value in zip(places, values, strict=True):
                if place is not None:
                    found[place] = found[place] + value if place in found else value
        for place in set(members(outputs)) - found.keys():
            found[place] = self.xp.broadcast_to(self.xp.constant(0, "float32"), forms[place].shape)
        return [self.xp.cast(found[place], form.dtype) for place, form in enumerate(forms)]

    def _dtype(self, inputs: Sequence[Array | None]) -> str:
        """What the kernel would compute in."""
        described, xp = self.op.schema, self.xp
        pairs = zip(described.inputs, inputs, strict=True)
        given = {xp.dtype_of(x) for each, x in pairs if each.picks_dtype and x is not None}
        if given and not (described.promotes_integers or described.axes is not None):
            if not any(BY_NAME[each].is_floating for each in given):
                return str(np.result_type(*given).name)
        is_wide = self.formula.needs_float64 or any(
            type(each) is float
            and 0 < abs(each) < math.inf
            and not float(_FLOAT32.tiny) <= abs(each) <= float(_FLOAT32.max)
            for each in self.attributes
        )
        return xp.widest_float if is_wide or "float64" in given else "float32"

    def _member(self, inputs: list[Array | None], forms: list[Form | None]) -> list[Array | None]:
        xp, described, dtype = self.xp, self.op.schema, self._dtype(inputs)
        absent = {a.name for a, x in zip(described.inputs, inputs, strict=True) if x is None}
        kind = Elements if described.axes is None else Frame
        f = kind(xp, described.name, dtype, absent, self.varies)
        shapes = [None if x is None else x.shape for x in inputs]
        values = [xp.constant(0, f.dtype) if x is None else x for x in inputs]
        if isinstance(f, Frame):
            f.set_sizes(solve_sizes(described, shapes, self.attributes, xp.broadcast_shapes))
            pairs = zip(described.inputs, values, shapes, strict=True)
            values = [_aligned(f, each.shape or (), x, shape is None) for each, x, shape in pairs]
        # Not every framework takes an integer of 64 bits as an operand.
        is_floating = BY_NAME[dtype].is_floating
        attributes = [
            float(each) if is_floating and type(each) is int and abs(each) >= 2**31 else each
            for each in self.attributes
        ]
        needs = [[form is not None for form in forms]] if described.forward else []
        function = self.formula.gated if self.varies else self.formula.function
        results: list[Array | None] = []
        for output, form, value in zip(
            described.outputs, forms, function(f, *values, *attributes, *needs), strict=True
        ):
            if form is None:
                results.append(None)
                continue
            if isinstance(f, Frame):
                x = _restored(f, output.shape or (), value, form.shape)
            else:
                whole = xp.broadcast_shapes(*(each for each in shapes if each is not None))
                x = _summed_to(xp, xp.broadcast_to(f.array(value), whole), form.shape)
            for is_bad in f.faults if BY_NAME[xp.dtype_of(x)].is_floating else ():
                x = f.where(is_bad, math.nan, x)
            results.append(x)
        return results


def _summed_to(xp: Arrays, x: Array, shape: Shape) -> Array:
    own = [1] * (x.ndim - len(shape)) + list(shape)
    dims = [dim for dim, size in enumerate(own) if type(size) is int and size == 1 != x.shape[dim]]
    x = xp.reduce("sum", x, dims) if dims else x
    return x if x.ndim == len(shape) else x.reshape(tuple(shape))


def _own_sizes(f: Frame, dims: Dims, shape: Shape) -> dict[int, Any]:
    """By dimension, in the tensor's order. Its `...` may be one that broadcasts."""
    sizes: dict[int, Any] = {}
    for factors, size in zip(dims, split_shape(dims, shape), strict=True):
        own = f.dims_of(factors)
        if factors == (GROUP,):
            size = [1] * (len(own) - len(size)) + list(size)
        else:
            size = [size] if len(own) == 1 else [f.shape[dim] for dim in own]
        sizes.update(zip(own, size, strict=True))
    return sizes


def _aligned(f: Frame, dims: Dims, x: Array, is_absent: bool) -> Array:
    if not is_absent:
        sizes = _own_sizes(f, dims, x.shape)
        x = f.xp.permute(x.reshape(tuple(sizes.values())), sorting(list(sizes)))
        x = x.reshape(tuple(sizes.get(dim, 1) for dim in range(len(f.shape))))
    return f.spread(x, f.dims_of(axis for factors in dims for axis in factors))


def _restored(f: Frame, dims: Dims, value: Any, shape: Shape) -> Array:
    sizes = _own_sizes(f, dims, shape)
    own = [sizes.get(dim, 1) for dim in range(len(f.shape))]
    x = _summed_to(f.xp, f.spread(value, list(sizes)), own)
    x = x.reshape(tuple(sizes[dim] for dim in sorted(sizes)))
    return f.xp.permute(x, sorting(sorting(list(sizes)))).reshape(tuple(shape))

"""Numbers in the place of an elementwise formula's tensors, ours and the frameworks'.

They meet the tensors as in `x + 1.5` and `x < 1.5`. Dynamo reads `Numbers.call`.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from opwright import _core, ops
from opwright._call.modes import AUTOCAST
from opwright._call.schema import Schema, schema
from opwright._core import Tensor
from opwright._dtypes import BY_NAME, INTEGERS, plain_number

_PROMOTED = {(a, b): _core.promote(a, b).name for a in BY_NAME for b in BY_NAME}
_RANGES = {name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in INTEGERS}
# The magnitudes from which each float rounds to zero, and to infinity.
_LOST_BEYOND = {
    "float16": (2.0**-25, 65520.0),
    "bfloat16": (2.0**-134, 2.0**128 - 2.0**119),
    "float32": (2.0**-150, 2.0**128 - 2.0**103),
    "float64": (0.0, math.inf),
}
# Those between which float32 keeps all of its digits.
_NORMAL = (2.0**-126, 2.0**128 - 2.0**104)
_LARGEST = sys.float_info.max


class Operands(Protocol):
    """A part of `_interop.arrays.Arrays`."""

    widest_float: str
    widest_integer: str

    def is_array(self, value: Any) -> bool: ...

    def dtype_of(self, x: Any) -> str: ...

    def cast(self, x: Any, dtype: str) -> Any: ...

    def constant(self, value: Any, dtype: str) -> Any: ...


class Numbers:
    def __init__(self, described: Schema) -> None:
        self.name = described.name
        self.inputs = described.inputs
        self.positions = [i for i, each in enumerate(self.inputs) if each.takes_number]
        self.promotes_integers = described.promotes_integers
        self.has_policy = described.autocast != "inputs"
        self.compares = all(each.is_truth for each in described.outputs)
        # For each result, whether it has the kernel's dtype.
        self.follows = [
            not (each.is_truth or each.dtype or each.dtype_like or each.overwrites)
            for each in described.outputs
        ]

    def found_in(self, inputs: Sequence[Any]) -> list[int]:
        return [i for i in self.positions if isinstance(inputs[i], (int, float))]

    def call(
        self,
        xp: Operands,
        run: Callable[[tuple[Any, ...]], Any],
        inputs: Sequence[Any],
        is_autocasting: bool = False,
    ) -> Any:
        """Gives `run(inputs)`, with a 0-d tensor for each number."""
        found, made = self.found_in(inputs), list(inputs)
        like = self._dtype_of_tensors(xp, inputs, found[0])
        result = like
        for i in found:
            if not self.inputs[i].picks_dtype or result in _LOST_BEYOND:
                continue
            if isinstance(inputs[i], float):
                result = "float32"
            elif result == "bool" and not isinstance(inputs[i], bool):
                result = xp.widest_integer
        is_widened = False
        for i in found:
            number = inputs[i]
            if not self.inputs[i].picks_dtype:
                if self.inputs[i].is_truth and not isinstance(number, bool):
                    raise TypeError(f"{self.name}: {self.inputs[i].name} must be bool")
                made[i] = xp.constant(bool(number), "bool")
                continue
            dtype = _compared_in(xp, number, like) if self.compares else _met_in(number, result)
            self._expect_to_fit(xp, i, number, dtype)
            is_widened = is_widened or dtype != result
            convert = float if dtype in _LOST_BEYOND else bool if dtype == "bool" else int
            made[i] = xp.constant(convert(number), dtype)
        values = run(tuple(made))
        if not is_widened or (is_autocasting and self.has_policy):
            return values
        if len(self.follows) == 1:
            return xp.cast(values, result) if self.follows[0] else values
        pairs = zip(values, self.follows, strict=True)
        return tuple(xp.cast(each, result) if follows else each for each, follows in pairs)

    def _dtype_of_tensors(self, xp: Operands, inputs: Sequence[Any], first_number: int) -> str:
        like, has_tensor = "bool", False
        for described, value in zip(self.inputs, inputs, strict=True):
            if xp.is_array(value):
                has_tensor = True
                # The call refuses a dtype that we lack.
                if described.picks_dtype:
                    like = _PROMOTED.get((like, xp.dtype_of(value)), like)
        if not has_tensor:
            name = self.inputs[first_number].name
            raise TypeError(f"{self.name}: {name} may be a number only beside a tensor")
        return "float32" if self.promotes_integers and like not in _LOST_BEYOND else like

    def _expect_to_fit(self, xp: Operands, position: int, number: Any, dtype: str) -> None:
        if dtype in _RANGES:
            fits = _holds(dtype, number)
        elif isinstance(number, int) and abs(number) > _LARGEST:
            fits = False
        elif dtype == "float64" and xp.widest_float != dtype:
            dtype = xp.widest_float
            fits = not _is_lost(dtype, number)
        else:
            fits = True
        if not fits:
            raise ValueError(
                f"{self.name}: the number for {self.inputs[position].name} does not fit a tensor "
                f"of {dtype}; cast the tensors to a wider dtype first"
            )


def _holds(dtype: str, number: Any) -> bool:
    return bool(_RANGES[dtype][0] <= number <= _RANGES[dtype][1])


def _is_lost(dtype: str, number: Any) -> bool:
    low, high = _LOST_BEYOND[dtype]
    return bool(0 < abs(number) <= low or high <= abs(number) < math.inf)


def _met_in(number: Any, result: str) -> str:
    """It is wider than the result's if the number would else be rounded more than the result."""
    if result not in _LOST_BEYOND or result == "float64":
        return result
    size = abs(number)
    if 0 < size < _NORMAL[0] or _NORMAL[1] < size < math.inf:
        return "float64"
    if result == "float32":
        return result
    # Both 16-bit floats hold these, so the usual numbers need no conversions.
    is_exact = size <= 256 if isinstance(number, int) else size in (0.0, 0.5, 1.0, math.inf)
    return result if is_exact else "float32"


def _compared_in(xp: Operands, number: Any, like: str) -> str:
    """Unlike arithmetic, a comparison has an answer for a number that the dtype cannot hold."""
    if like in _LOST_BEYOND:
        return "float64" if _is_lost(like, number) else like
    if isinstance(number, bool) or (
        isinstance(number, int) and like != "bool" and _holds(like, number)
    ):
        return like
    # float64 would round a large element, which matters only if the number is large too.
    is_whole = isinstance(number, int) or abs(number) >= 2.0**53
    if is_whole and _holds(xp.widest_integer, number):
        return xp.widest_integer
    # The largest int64 rounds to this, so it is refused.
    return "int64" if like == "int64" and 2**63 <= number <= 2**63 + 2**10 else "float64"


class _OurOperands:
    widest_float = "float64"
    widest_integer = "int64"

    def __init__(self, inputs: Sequence[Any]) -> None:
        self.place = "cpu"
        for each in inputs:
            if type(each) is Tensor and self.place == "cpu":
                self.place = each.place

    def is_array(self, value: Any) -> bool:
        return type(value) is Tensor

    def dtype_of(self, x: Tensor) -> str:
        return x.dtype.name

    def cast(self, x: Tensor, dtype: str) -> Tensor:
        return x if x.dtype is BY_NAME[dtype] else ops.cast(x, BY_NAME[dtype])

    def constant(self, value: Any, dtype: str) -> Tensor:
        return ops.full((), value, BY_NAME[dtype], self.place)


@functools.cache
def _numbers_of(function: Callable[..., Any]) -> Numbers:
    return Numbers(schema(function))


def call_with_numbers(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """For an op's function that has met a number. It passes every argument, in order."""
    numbers = _numbers_of(function)
    inputs, attributes = arguments[: len(numbers.inputs)], arguments[len(numbers.inputs) :]
    for i in numbers.positions:
        if isinstance(inputs[i], (np.generic, np.ndarray)):
            plain = plain_number(inputs[i])
            inputs[i] = inputs[i] if plain is None else plain
    return numbers.call(
        _OurOperands(inputs),
        lambda made: function(*made, *attributes),
        inputs,
        bool(_core.mode() & AUTOCAST),
    )

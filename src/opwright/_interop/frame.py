"""The `f` of a plain formula: its functions, over a framework's own ops.

A value is a Python number, or an array with every axis of the op in one order, and with size one on
those that it lacks.
"""

from __future__ import annotations

import functools
import math
import operator
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from opwright._dtypes import BY_NAME
from opwright._interop.arrays import Array, Arrays, Shape
from opwright._interop.sizes import GROUP

_NUMBERS = (bool, int, float)
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "erf": math.erf,
    "erfc": math.erfc,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


class Elements:
    """The functions that need no axes."""

    inf, nan = math.inf, math.nan

    def __init__(self, xp: Arrays, name: str, dtype: str, absent: set[str], varies: bool) -> None:
        self.xp = xp
        self.name = name
        # Truths are added and negated as numbers.
        self.dtype = "int32" if dtype == "bool" else dtype
        self.is_boolean = dtype == "bool"
        self.floating = BY_NAME[self.dtype].is_floating
        self.absent = absent
        self.is_differentiated = varies
        # For each check that the framework cannot raise for, whether it has failed.
        self.faults: list[Array] = []

    def array(self, value: Any, dtype: str | None = None) -> Array:
        if self.xp.is_array(value):
            return value
        return self.xp.constant(value, "bool" if type(value) is bool else dtype or self.dtype)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._elementwise, name)

    def _elementwise(self, name: str, *args: Any) -> Any:
        function = _ON_NUMBERS.get(name) or getattr(np, name, None)
        if function and all(type(each) in _NUMBERS for each in args):
            with np.errstate(all="ignore"):
                return np.asarray(function(*map(np.float64, args))).item()
        return self.xp.function(name)(*self._alike(args, self.xp.widest_float))

    def _alike(self, values: Sequence[Any], otherwise: str) -> list[Array]:
        given = [self.xp.dtype_of(each) for each in values if self.xp.is_array(each)]
        return [self.array(each, given[0] if given else otherwise) for each in values]

    def _test(self, value: Any) -> Any:
        return value if self.xp.is_array(value) else bool(value)

    def input(self, x: Array) -> Array:
        return self.xp.cast(x, self.dtype)

    def truth(self, x: Array) -> Array:
        return x if self.xp.dtype_of(x) == "bool" else x != 0

    def number(self, x: Any) -> Any:
        return self.xp.cast(x, self.dtype) if self.xp.is_array(x) else int(bool(x))

    def lacks(self, name: str) -> bool:
        return name in self.absent

    def refuse_absent(self, name: str, test: Any) -> None:
        if test:
            raise ValueError(
                f"{self.name}: {name} is None, but only an input that is added or subtracted reads "
                f"as zero; pass it, or have the formula test '{name} is None'"
            )

    def fit(self, value: Any, name: str, use: str = "") -> Any:
        """A number that meets elements, which may be integers."""
        if self.floating or type(value) not in _NUMBERS:
            return value
        limits = np.iinfo(self.dtype)
        value = max(value, limits.min) if use == "lower_limit" else value
        value = min(value, limits.max) if use == "upper_limit" else value
        if not (0 if use == "exponent" else limits.min) <= value <= limits.max or value % 1:
            raise ValueError(
                f"{self.name}: {name} is {value}, which does not suit a tensor of {self.dtype}; "
                "cast the tensor to a floating dtype first"
            )
        return int(value)

    def comparand(self, x: Array, number: Any) -> Array:
        """In a dtype that holds the number too."""
        if self.floating:
            return x
        fits = type(number) is int and abs(number) <= np.iinfo(self.xp.widest_integer).max
        return self.xp.cast(x, self.xp.widest_integer if fits else self.xp.widest_float)

    def where(self, test: Any, a: Any, b: Any) -> Any:
        if not self.xp.is_array(test):
            return a if test else b
        return self.xp.function("where")(test, *self._alike([a, b], self.dtype))

    def logical_not(self, a: Any) -> Any:
        return self.xp.function("logical_not")(a) if self.xp.is_array(a) else not a

    def logical_and(self, a: Any, b: Any) -> Any:
        if not self.xp.is_array(a):
            return self._test(b) if a else False
        return self.xp.function("logical_and")(a, b) if self.xp.is_array(b) else a if b else False

    def logical_or(self, a: Any, b: Any) -> Any:
        if not self.xp.is_array(a):
            return True if a else self._test(b)
        return self.xp.function("logical_or")(a, b) if self.xp.is_array(b) else True if b else a

    def sign(self, x: Any) -> Any:
        """Zero for NaN."""
        if not self.xp.is_array(x):
            return self.number(x > 0) - self.number(x < 0)
        return self.xp.cast(x > 0, self.xp.dtype_of(x)) - self.xp.cast(x < 0, self.xp.dtype_of(x))

    def normal_cdf(self, x: Any) -> Any:
        return self.erfc(x * -math.sqrt(0.5)) * 0.5

    def normal_pdf(self, x: Any) -> Any:
        return self.exp(x * -0.5 * x) / math.sqrt(2 * math.pi)

    def pow(self, a: Any, b: Any) -> Any:
        """Exact, for the numbers that meet integers."""
        is_exact = type(a) is type(b) is int and 0 <= b <= 64 and not self.floating
        return a**b if is_exact else self._elementwise("pow", a, b)

    def copysign(self, a: Any, b: Any) -> Any:
        if self._is_integer(a) and self._is_integer(b):
            return self.where(b < 0, -abs(a), abs(a))
        return self._elementwise("copysign", a, b)

    # Not every framework has these functions' limits.

    def i0(self, x: Any) -> Any:
        return self.where(self.isinf(x), math.inf, self._elementwise("i0", x))

    def i1(self, x: Any) -> Any:
        return self.where(self.isinf(x), x, self._elementwise("i1", x))

    def erfinv(self, x: Any) -> Any:
        return self.where(abs(x) > 1, math.nan, self._elementwise("erfinv", x))

    def digamma(self, x: Any) -> Any:
        pole = -self.copysign(math.inf, self.detach(x))
        return self.where(x == 0, pole, self._elementwise("digamma", x))

    def trigamma(self, x: Any) -> Array:
        return self.polygamma(1, x)

    def polygamma(self, order: Any, x: Any) -> Array:
        if order == 0:
            return self.digamma(x)
        x = self.array(x)
        is_pole = self.logical_and(x <= 0, x % 1 == 0)
        value = self.where(x == math.inf, 0, self.xp.polygamma(int(order), x))
        return self.where(is_pole, math.inf if order % 2 else -math.inf, value)

    def expect(self, value: Any, test: Any, message: str) -> Any:
        if not test:
            raise ValueError(f"{self.name}: {message}")
        return value

    def _is_integer(self, x: Any) -> bool:
        if self.xp.is_array(x):
            return not BY_NAME[self.xp.dtype_of(x)].is_floating
        return isinstance(x, int)

    def _divided(self, name: str, on_integers: Callable[[int, int], int], a: Any, b: Any) -> Any:
        """Integers are kept from the divisors that may trap, 0 and -1."""
        if not (self._is_integer(a) and self._is_integer(b)):
            return self._elementwise(name, a, b)
        if type(a) in _NUMBERS and type(b) in _NUMBERS:
            return on_integers(a, b) if b else self._elementwise(name, a, b)
        a, b = self._alike([a, b], self.dtype)
        is_safe = b != 0 if self.dtype == "uint8" else self.logical_and(b != 0, b != -1)
        result = self._elementwise(name, a, self.where(is_safe, b, 1))
        return self.where(is_safe, result, result * b)

    def remainder(self, a: Any, b: Any) -> Any:
        return self._divided("remainder", operator.mod, a, b)

    def floor_divide(self, a: Any, b: Any) -> Any:
        return self._divided("floor_divide", operator.floordiv, self.detach(a), self.detach(b))

    def _on_bits(self, name: str, on_integers: Callable[[int, int], int], a: Any, b: Any) -> Any:
        """Floats stand for the whole numbers that they hold."""
        if type(a) in _NUMBERS and type(b) in _NUMBERS:
            return on_integers(int(a), int(b)) if a % 1 == b % 1 == 0 else math.nan
        xp, given = self.xp, self._alike([a, b], self.dtype)
        if self._is_integer(given[0]):
            return xp.function(name)(
                *(self.number(x != 0) if self.is_boolean else x for x in given)
            )
        whole = [xp.cast(each, xp.widest_integer) for each in given]
        result = xp.cast(xp.function(name)(*whole), xp.dtype_of(given[0]))
        are_whole = self.logical_and(*(self.floor(each) == each for each in given))
        return self.where(are_whole, result, math.nan)

    def bitwise_and(self, a: Any, b: Any) -> Any:
        return self._on_bits("bitwise_and", operator.and_, a, b)

    def bitwise_or(self, a: Any, b: Any) -> Any:
        return self._on_bits("bitwise_or", operator.or_, a, b)

    def bitwise_xor(self, a: Any, b: Any) -> Any:
        return self._on_bits("bitwise_xor", operator.xor, a, b)

    def bitwise_not(self, x: Array) -> Array:
        return self.number(x == 0) if self.is_boolean else self.xp.function("bitwise_not")(x)

    def logical_right_shift(self, x: Any, count: Any) -> Array:
        x, count = (self.array(each) for each in (x, count))
        limits = np.iinfo(self.dtype)
        halved = self.bitwise_and(self.bitwise_right_shift(x, 1), limits.max)
        return self.where(count == 0, x, self.bitwise_right_shift(halved, count - 1))

    def detach(self, x: Any) -> Any:
        return self.xp.detach(x) if self.xp.is_array(x) else x

    def _varies(self, x: Any) -> bool:
        return self.is_differentiated and self.xp.is_array(x) and self.xp.varies(x)

    def gate(self, test: Any, x: Any) -> Any:
        """`x`, through which a gradient passes only where the test holds."""
        return self.where(test, x, self.detach(x)) if self._varies(x) else x

    def unused(self, gradient: Any) -> Any:
        return not self._varies(gradient) and gradient == 0

    def idle(self, gradient: Any, product: Any) -> Any:
        return self.logical_and(gradient == 0, self.isnan(product))

    def idle_at_any_order(self, gradient: Any, idle: Any) -> Any:
        return idle if self._varies(gradient) else gradient == 0


class Frame(Elements):
    """Adds the functions along named axes."""

    def set_sizes(self, sizes: Mapping[str, Any]) -> None:
        self.sizes = sizes
        self.shape: list[Any] = []
        self.dims: dict[str, range] = {}
        for axis, size in sizes.items():
            start = len(self.shape)
            self.shape += size if axis == GROUP else [size]
            self.dims[axis] = range(start, len(self.shape))

    def dims_of(self, axes: Iterable[str]) -> list[int]:
        return [dim for axis in axes for dim in self.dims[axis]]

    def shape_with(self, dims: Sequence[int]) -> list[Any]:
        return [size if dim in dims else 1 for dim, size in enumerate(self.shape)]

    def spread(self, value: Any, dims: Sequence[int] = ()) -> Array:
        """As an array that has every dimension, and these at their full size."""
        x = self.array(value)
        own = [1] * (len(self.shape) - x.ndim) + list(x.shape)
        shape = [self.shape[dim] if dim in dims else size for dim, size in enumerate(own)]
        return self.xp.broadcast_to(x, shape)

    def input(self, x: Array) -> Array:
        # Labels that float32 cannot tell apart.
        is_long = self.xp.dtype_of(x) in ("int32", "int64")
        return self.wide(x) if is_long else super().input(x)

    def index(self, x: Any) -> Any:
        if type(x) in _NUMBERS:
            # Far enough to be outside any tensor, and near enough not to overflow.
            far = np.iinfo(self.xp.widest_integer).max // 4
            return int(max(-far, min(x, far)))
        return self.xp.cast(x, self.xp.widest_integer) if self.xp.is_array(x) else x

    def wide(self, x: Any) -> Any:
        return self.xp.cast(x, self.xp.widest_float) if self.xp.is_array(x) else x

    def len(self, axis: str) -> Any:
        return math.prod(self.sizes[GROUP]) if axis == GROUP else self.sizes[axis]

    def position(self, axis: str) -> Array:
        return self.xp.positions(self.sizes[axis]).reshape(self.shape_with(self.dims[axis]))

    def check_index(self, name: str, worst: Any) -> None:
        is_bad = self.array(worst > -math.inf).reshape(())
        if not self.xp.refuse(is_bad, f"{self.name}: {name} holds a position that is out of range"):
            self.faults.append(is_bad)

    def sum(self, x: Any, *axes: str) -> Array:
        dims = self.dims_of(axes)
        return self.xp.reduce("sum", self.spread(x, dims), dims) if dims else x

    def amax(self, x: Any, *axes: str) -> Array:
        dims = self.dims_of(axes)
        if _is_empty([self.shape[dim] for dim in dims]):
            return self.sum(x, *axes) - math.inf
        return self.xp.reduce("amax", self.spread(x), dims) if dims else x

    def amin(self, x: Any, *axes: str) -> Array:
        return -self.amax(-x, *axes)

    def product(self, a: Any, b: Any, *axes: str) -> Array:
        """The sum of a * b."""
        dims = self.dims_of(axes)
        a, b = (self.xp.cast(self.spread(each, dims), self.dtype) for each in (a, b))
        shape = self.xp.broadcast_shapes(a.shape, b.shape)
        result = [1 if dim in dims else size for dim, size in enumerate(shape)]
        # Not every einsum broadcasts, so the dimensions of size one are left out.
        first, second, kept = (
            {string.ascii_letters[dim]: size for dim, size in enumerate(each) if not _is_one(size)}
            for each in (a.shape, b.shape, result)
        )
        spelling = f"{''.join(first)},{''.join(second)}->{''.join(kept)}"
        a, b = a.reshape([*first.values()]), b.reshape([*second.values()])
        return (self.xp.einsum(spelling, a, b) if first and second else a * b).reshape(result)

    def _offsets(self, places: Sequence[tuple[Any, Any]]) -> tuple[Array, Array]:
        """For positions, each with its axis's size: the flat position, and whether it is inside."""
        offset, inside = 0, True
        for at, size in places:
            at = self.spread(self.index(self.array(at, self.xp.widest_integer)))
            is_inside = self.logical_and(at >= 0, at < size)
            offset = offset * size + self.where(is_inside, at, 0)
            inside = self.logical_and(inside, is_inside)
        return offset, inside

    def _last(self, x: Array, dims: Sequence[int]) -> Array:
        """With these dimensions merged into one more, at the end."""
        others = [dim for dim in range(x.ndim) if dim not in dims]
        shape = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        count = math.prod(x.shape[dim] for dim in dims)
        return self.xp.permute(x, [*others, *dims]).reshape([*shape, count])

    def read(self, value: Any, coordinates: Mapping[str, Any]) -> Array:
        """Zero outside the axes."""
        dims = self.dims_of(coordinates)
        return self._read(self.spread(value, dims), dims, list(coordinates.values()))

    def _read(self, x: Array, dims: list[int], positions: list[Any]) -> Array:
        xp, sizes = self.xp, [x.shape[dim] for dim in dims]
        offset, inside = self._offsets(list(zip(positions, sizes, strict=True)))
        zero = xp.constant(0, xp.dtype_of(x))
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        shape = list(xp.broadcast_shapes(kept, offset.shape))
        if _is_empty([*sizes, *shape]):
            return xp.broadcast_to(zero, shape)
        # One dimension that the positions vary along takes the place of those that are read.
        along = max(
            (d for d in range(x.ndim) if _is_one(kept[d])), key=lambda d: not _is_one(shape[d])
        )
        merged = self._last(x, dims)
        order = [x.ndim if dim == along else dim for dim in range(x.ndim)]
        source = xp.permute(merged, [*order, along]).reshape([merged.shape[dim] for dim in order])
        return self.where(inside, xp.gather(source, offset, along), zero)

    def sum_by(self, x: Any, over: Sequence[str], coordinates: Mapping[str, Any]) -> Array:
        # One by one in float32, a long sum would lose its digits.
        x = self.array(x)
        total = self._fold_by("sum", 0, self.wide(x), over, coordinates)
        return self.xp.cast(total, self.xp.dtype_of(x))

    def amax_by(self, x: Any, over: Sequence[str], coordinates: Mapping[str, Any]) -> Array:
        return self._fold_by("amax", -math.inf, self.array(x), over, coordinates)

    def amin_by(self, x: Any, over: Sequence[str], coordinates: Mapping[str, Any]) -> Array:
        return -self.amax_by(-x, over, coordinates)

    def _fold_by(
        self, fold: str, start: float, x: Array, over: Sequence[str], onto: Mapping[str, Any]
    ) -> Array:
        xp, dims, targets = self.xp, self.dims_of(over), self.dims_of(onto)
        sizes = [self.shape[dim] for dim in targets]
        offset, inside = self._offsets(list(zip(onto.values(), sizes, strict=True)))
        values = self.spread(self.where(inside, x, start), dims)
        values, offset = (
            self._last(each, dims) for each in (values, xp.broadcast_to(offset, values.shape))
        )
        others = [dim for dim in range(len(self.shape)) if dim not in targets]
        table = xp.constant(start, xp.dtype_of(x))
        table = xp.broadcast_to(table, [*values.shape[:-1], math.prod(sizes)])
        if not _is_empty([*values.shape, *sizes]):
            table = xp.scatter(fold, table, offset, values)
        table = table.reshape([*(values.shape[dim] for dim in others), *sizes])
        return xp.permute(table, sorting([*others, *targets]))

    def scan_forwards(self, *args: Any) -> list[Array]:
        return self._scan(False, *args)

    def scan_backwards(self, *args: Any) -> list[Array]:
        return self._scan(True, *args)

    def _scan(
        self,
        is_backwards: bool,
        body: Callable[..., list[Any]],
        axis: str,
        states: Sequence[Sequence[str]],
        operands: Sequence[Any],
        earlier: Sequence[tuple[int, Any, Mapping[str, int]]],
    ) -> list[Array]:
        """`body` takes a step of each operand, then each of `earlier`, and gives each state's.

        Those are each a state, an offset, and the sign of each other axis in its subscript.
        """
        xp, (dim,), zero = self.xp, self.dims[axis], self.array(0)
        shapes = [self.shape_with(self.dims_of(axes)) for axes in states]
        if _is_empty([self.shape[dim]]):
            return [xp.broadcast_to(zero, shape) for shape in shapes]
        # What is carried is each state's latest steps, in the order of the axis.
        depths, away = [1] * len(states), 1 if is_backwards else -1
        for state, offset, window in earlier:
            reach = sum(self.len(each) - 1 for each, sign in window.items() if sign == away)
            depths[state] = int(max(depths[state], min(away * offset + reach, self.shape[dim])))

        def steps_of(state: int, count: int) -> Shape:
            return [*shapes[state][:dim], count, *shapes[state][dim + 1 :]]

        def read(kept: Array, depth: int, offset: Any, window: Mapping[str, int]) -> Array:
            at = offset - 1 if is_backwards else offset + depth
            if not window and 0 <= at < depth:
                return xp.cut(kept, dim, at, at + 1) if depth > 1 else kept
            at = at + sum(sign * self.position(each) for each, sign in window.items())
            return self._read(kept, [dim], [at])

        def step(carried: list[Array], slices: list[Array]) -> tuple[list[Array], list[Array]]:
            before = [read(carried[state], depths[state], *rest) for state, *rest in earlier]
            results = [
                xp.broadcast_to(xp.cast(self.array(each), self.dtype), steps_of(state, 1))
                for state, each in enumerate(body(*slices[1:], *before))
            ]
            for state, (new, depth) in enumerate(zip(results, depths, strict=True)):
                kept = xp.cut(carried[state], dim, 1 - is_backwards, depth - is_backwards)
                parts = [new, kept] if is_backwards else [kept, new]
                carried = [
                    *carried[:state],
                    xp.concatenate(parts, dim) if depth > 1 else new,
                    *carried[state + 1 :],
                ]
            return carried, results

        start = [xp.broadcast_to(zero, steps_of(*each)) for each in enumerate(depths)]
        sliced = [self.spread(each, [dim]) for each in (self.position(axis), *operands)]
        return xp.scan(step, start, sliced, dim, is_backwards)


def sorting(values: Sequence[int]) -> list[int]:
    """The permutation that sorts these."""
    return sorted(range(len(values)), key=values.__getitem__)


def _is_one(size: Any) -> bool:
    return type(size) is int and size == 1


def _is_empty(shape: Shape) -> bool:
    """A symbolic size is taken not to be zero."""
    return any(type(size) is int and size == 0 for size in shape)

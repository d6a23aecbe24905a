"""`check_op`: every way of computing an op's gradient must give the same, right, answer."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np

import opwright
from opwright import Tensor, _core, ops
from opwright._call.boxed import NeedsData
from opwright._call.schema import sibling
from opwright.testing._differences import (
    Function,
    first_mismatch,
    leaves,
    next_order,
    pull_back,
    random_like,
)
from opwright.testing._samples import samples
from opwright.testing._subject import (
    Subject,
    Tensors,
    as_array,
    dense_results,
    flatten,
    stem,
    unflatten,
)

_TOLERANCE = {"float64": 1e-9, "float32": 1e-3, "float16": 2e-2, "bfloat16": 1e-1}
# With more gradients than this, only each one alone and each one left out are tried.
_MOST_FOR_ALL_MASKS = 5
_HIDING_MODES = (
    _core.NO_GRAD | _core.COMPOSITE_GRADIENTS | _core.AUTOCAST_FLOAT16 | _core.AUTOCAST_BFLOAT16
)


def check_op(op: Callable[..., Any], /, *args: Any, order: int = 2, **keywords: Any) -> None:
    """Check an op at these arguments, and raise AssertionError for the first fault.

    It compares gradients up to `order` with finite differences, the gradient kernel with the
    composite rule, every `needs` mask, non-contiguous with contiguous inputs, and shapes on `meta`
    with real ones. `order=0` is for an op with no gradient.

    Tensors may be given as NumPy arrays, and are never changed. They are checked in float64 if the
    op has it, and sparse ones through their stored values. Keep them small, and away from kinks and
    ties. Each call of the op follows `opwright.seed(0)`, so a random op repeats itself.

    An op that has `shapes` needs no tensors. It is then checked at odd sizes, equal sizes, ones and
    zeros, with any attributes that are given by keyword.
    """
    __tracebackhide__ = True
    if not isinstance(order, int) or order < 0:
        raise ValueError(f"check_op: order must be 0 or more, but is {order!r}")
    # The caller's modes would hide what is to be compared.
    modes = _core.swap_mode(_HIDING_MODES, 0)
    # Afterwards the generator goes on from here, or each check would be followed by the same draws.
    resume = int(ops.uniform([], "float64", 0, 2.0**53, 0).item())
    try:
        described = opwright.schema(op)
        if args or described.axes is None or any(a.name in keywords for a in described.inputs):
            _Checker(Subject(op, args, keywords), order).run()
        else:
            _check_on_samples(op, keywords, order)
    finally:
        opwright.seed(resume)
        _core.swap_mode(_HIDING_MODES, modes)


def _check_on_samples(op: Callable[..., Any], attributes: dict[str, Any], order: int) -> None:
    described = opwright.schema(op)
    for sample in samples(described, attributes):
        # The first values that the op has a number for.
        subjects = (Subject(op, (), arguments) for arguments in sample.choices)
        try:
            subject = next(filter(_gives_numbers, subjects), None)
            if subject is None and not sample.is_empty:
                _fail(f"check_op({described.name}): every input that it tried gave NaN; pass some")
            # The mean of nothing is NaN, and has no slope to compare.
            _Checker(subject or Subject(op, (), sample.choices[0]), order if subject else 0).run()
        except (ValueError, IndexError) as error:
            if not (sample.is_empty and isinstance(error, ValueError)):
                _fail(f"check_op({described.name}): {error}; with {sample.sizes}")
        except AssertionError as error:
            raise AssertionError(f"{error}; with {sample.sizes}") from error.__cause__


def _gives_numbers(subject: Subject) -> bool:
    return not any(np.isnan(as_array(each)).any() for each in subject(subject.inputs).values())


def _scattered(tensor: Tensor) -> Tensor:
    """The same values, reversed and transposed in memory, with gaps between them."""
    if tensor.ndim == 0 or tensor.dtype == "bfloat16":
        return tensor
    values = tensor.numpy()
    room = np.full([2 * size + 1 for size in values.shape], 77, values.dtype, order="F")
    view = room[(slice(-2, None, -2),) * values.ndim][tuple(map(slice, values.shape))]
    view[...] = values
    return opwright.from_dlpack(view)


def _masks(count: int) -> list[tuple[bool, ...]]:
    if count <= _MOST_FOR_ALL_MASKS:
        return list(itertools.product((False, True), repeat=count))
    return [
        tuple((i == k) == on for i in range(count)) for k in range(count) for on in (True, False)
    ]


class _Checker:
    def __init__(self, subject: Subject, order: int) -> None:
        self.subject = subject
        self.order = order
        self.rng = np.random.default_rng(0)
        self.given = leaves(subject.inputs, [])
        kernels = subject.schema.kernels
        widens = not kernels or any("float64" in kernel.dtypes for kernel in kernels)
        self.inputs = {
            name: ops.cast(each, "float64" if widens and each.dtype.is_floating else each.dtype)
            for name, each in self.given.items()
        }
        self.seeds = random_like(subject.differentiable_outputs(self.inputs), self.rng)
        self.names = subject.differentiable_inputs() if order and self.seeds else []

    def run(self) -> None:
        with self.stage("order 1"):
            self.check_differences(1)
        expected = self.evaluate(self.inputs, self.seeds)
        with self.stage("the composite rule, against the kernel at order 1"):
            with opwright.composite_gradients():
                self.compare(self.evaluate(self.inputs, self.seeds), expected)
            self.compare(
                self.evaluate(self.inputs, self.seeds, create_graph=self.order > 1), expected
            )
        with self.stage("non-contiguous inputs, against contiguous ones"):
            inputs, seeds = (
                {n: _scattered(t) for n, t in d.items()} for d in (self.inputs, self.seeds)
            )
            self.compare(self.evaluate(inputs, seeds), expected)
        if any(self.given[name].dtype == "float32" != t.dtype for name, t in self.inputs.items()):
            with self.stage("float32, against float64"):
                self.compare(self.evaluate(self.given, self.seeds), expected, same_dtype=False)
        self.check_masks(expected)
        with self.stage("the meta back end"):
            self.check_meta(expected)
        for order in range(2, self.order + 1):
            with self.stage(f"order {order}"):
                self.check_differences(order)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Says in which check a failure or an error arose."""
        try:
            yield
        except (AssertionError, RuntimeError, TypeError, ValueError, IndexError) as error:
            message = f"check_op({self.subject.schema.name}): {name}: {error}"
            raise AssertionError(message) from (
                None if isinstance(error, AssertionError) else error
            )

    def evaluate(self, inputs: Tensors, seeds: Tensors, create_graph: bool = False) -> Tensors:
        """The outputs and the first gradients, under the names that failures use."""
        point = leaves(inputs, self.names)
        outputs = self.subject(point)
        gradients = pull_back(outputs, point, self.names, seeds if self.names else {}, create_graph)
        return {f"output {name}": each for name, each in outputs.items()} | {
            f"the gradient of input {name}": each for name, each in gradients.items()
        }

    def compare(self, found: Tensors, expected: Tensors, same_dtype: bool = True) -> None:
        if found.keys() != expected.keys():
            _fail(f"got {', '.join(found) or 'nothing'}, not {', '.join(expected) or 'nothing'}")
        dtypes = [each.dtype.name for each in (*found.values(), *expected.values())]
        tolerance = max((_TOLERANCE.get(name, 0) for name in dtypes), default=0)
        for name, want in expected.items():
            got = found[name]
            if got.shape != want.shape or (same_dtype and got.dtype != want.dtype):
                _fail(f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
            if got.place == "meta":
                continue
            a, b = as_array(got), as_array(want)
            scale = float(np.abs(b[np.isfinite(b)]).max(initial=0)) + 1e-3
            close = np.isclose(a, b, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
            if not close.all():
                index = tuple(int(each) for each in np.argwhere(~close)[0])
                _fail(f"{name}, element {list(index)}, is {a[index]:.9g}, not {b[index]:.9g}")

    def check_differences(self, order: int) -> None:
        if not self.names:
            return
        function: Function = self.subject.differentiable_outputs
        inputs, names, seeds = dict(self.inputs), list(self.names), self.seeds
        for level in range(1, order):
            seed_names = {output: f"{output}_grad (incoming at order {level})" for output in seeds}
            function = next_order(function, names, seed_names)
            inputs |= {seed_names[output]: seed for output, seed in seeds.items()}
            names = names + list(seed_names.values())
            seeds = random_like(function(leaves(inputs, names)), self.rng)
        # Each output alone as well, as the others' gradients are then absent.
        alone = [{name: seed} for name, seed in seeds.items()] if order == 1 < len(seeds) else []
        for chosen in (seeds, *alone):
            if mismatch := first_mismatch(function, inputs, names, chosen):
                _fail(
                    mismatch if chosen is seeds else f"{mismatch} (of {next(iter(chosen))} alone)"
                )

    def check_masks(self, expected: Tensors) -> None:
        for mask in _masks(len(self.names)):
            names = list(itertools.compress(self.names, mask))
            with self.stage(f"order 1, with only the gradients of {names} needed"):
                point = leaves(self.inputs, names)
                found = pull_back(self.subject(point), point, names, self.seeds if names else {})
                found = {f"the gradient of input {name}": each for name, each in found.items()}
                self.compare(found, {name: expected[name] for name in found})
        if self.subject.schema.forward:
            self.check_needs(self.subject, self.inputs)
        elif self.names and (direct := self.direct_call()):
            self.check_needs(direct, direct.inputs)

    def direct_call(self) -> Subject | None:
        """The call of the gradient function."""
        subject = self.subject
        gradient = sibling(subject.op, subject.schema.backward)
        if gradient is None:
            return None
        outputs = subject.results(self.inputs, sibling(subject.op, subject.schema.whole))
        flat = flatten(list(outputs), list(outputs.values()))
        seeds = random_like({n: t for n, t in flat.items() if t.dtype.is_floating}, self.rng)
        seeds |= {
            n: ops.sparse_mask_as(seed, flat[n])
            for n, seed in seeds.items()
            if flat[n].layout != "dense"
        }
        bound = subject.bind(self.inputs)
        values, count = [bound[name] for name in subject.arguments], len(subject.tensor_names)
        known = {
            "input": values[:count],
            "attribute": values[count:],
            "output": list(outputs.values()),
            "output_grad": [unflatten(name, like, seeds) for name, like in outputs.items()],
        }
        passed = [each for each in opwright.schema(gradient).arguments if each.role.origin in known]
        return Subject(
            gradient, (), {a.name: known[a.role.origin][a.role.position] for a in passed}
        )

    def check_needs(self, gradient: Subject, inputs: Tensors) -> None:
        def call(mask: tuple[bool, ...]) -> Tensors:
            return dense_results(_core.call_as_autograd(gradient.results, inputs, needs=mask))

        outputs = [each.name for each in gradient.schema.outputs]
        # A gradient that is sized by an absent list cannot be asked for.
        possible = [
            gradient.values.get(each.role.name or "", ()) is not None
            for each in gradient.schema.outputs
        ]
        with self.stage(f"a direct call of {gradient.schema.name}"):
            everything = call(tuple(possible))
        for mask in _masks(len(outputs)):
            mask = tuple(a and b for a, b in zip(mask, possible, strict=True))
            with self.stage(f"{gradient.schema.name} with needs={mask}"):
                wanted = list(itertools.compress(outputs, mask))
                self.compare(call(mask), {n: t for n, t in everything.items() if stem(n) in wanted})

    def check_meta(self, expected: Tensors) -> None:
        inputs, seeds = (
            {n: _core.meta_like(t) for n, t in d.items()} for d in (self.inputs, self.seeds)
        )
        with suppress(NeedsData):
            self.compare(self.evaluate(inputs, seeds), expected)


def _fail(message: str) -> NoReturn:
    raise AssertionError(message)

"""What a backward pass that is scheduled by hand asks of a gradient function."""

from __future__ import annotations

import contextlib

import opwright
from opwright import _core, ops
from opwright.testing._comparison import compare, largest
from opwright.testing._conditions import stage
from opwright.testing._subject import Subject, Tensors, as_array, dense_results, stem, unflatten

# So that a total does not overflow float16.
_MOST = 1e3


def check_into(gradient: Subject, inputs: Tensors, needs: tuple[bool, ...]) -> None:
    if "into" in gradient.arguments:
        return
    results = _core.call_as_autograd(gradient.results, inputs, needs=needs)
    expected = dense_results(results)
    # Totals of the gradient's own size hide none of its error, and none is zero.
    starts = {
        name: ops.full_like(each, min(largest(as_array(each)), _MOST) / 2 or 1)
        for name, each in expected.items()
    }
    totals = {name: ops.assign(each) for name, each in starts.items()}
    into = [unflatten(each.name, results[each.name], totals) for each in gradient.schema.outputs]
    with stage(f"{gradient.schema.name} with into=, for which `accumulates` must add"):
        _core.call_as_autograd(gradient.results, inputs, needs=needs, into=into)
        compare(totals, {name: starts[name] + each for name, each in expected.items()})


def check_unread_inputs(
    gradient: Subject, inputs: Tensors, needs: tuple[bool, ...], expected: Tensors
) -> None:
    """If the call takes an input on meta, then neither its kernel nor its rule may need it."""
    for argument in gradient.tensor_names:
        on_meta = {n: _core.meta_like(each) for n, each in inputs.items() if stem(n) == argument}
        for mode in (contextlib.nullcontext(), opwright.composite_gradients()) if on_meta else ():
            try:
                with mode:
                    found = _core.call_as_autograd(gradient.results, inputs | on_meta, needs=needs)
            except (ValueError, NotImplementedError, RuntimeError):
                break
            with stage(f"{gradient.schema.name} with needs={needs} and {argument} on meta"):
                compare(dense_results(found), expected)

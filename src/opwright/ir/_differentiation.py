"""The gradient of a program, by tracing the engine's own backward pass."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from opwright import ops
from opwright._core import Tensor
from opwright._tensor import autograd
from opwright.ir import _nesting
from opwright.ir._graph import Graph, contiguous
from opwright.ir._program import Program, as_traced, build, graph_of, remove_unused
from opwright.ir._replay import retrace
from opwright.ir._tracing import Tracer


def grad(program: Program, wrt: Sequence[int] | None = None) -> Program:
    """The program that takes the same inputs, and gives a tuple of its scalar output's gradients.

    The tuple has an entry for each input, or for each position in `wrt`. It is None for an input
    that is not floating, and, with a warning, for one that the output does not depend on.
    """
    graph = graph_of(program, "grad")
    if not isinstance(wrt, Iterable | None):
        raise TypeError(f"grad: wrt must be a sequence of positions, such as [0], but is {wrt!r}")
    outputs, takes = program.outputs, program._takes
    if len(outputs) != 1 or math.prod(outputs[0].shape) != 1 or not outputs[0].dtype.is_floating:
        given = ", ".join(str(each._type) for each in outputs) or "no tensor"
        raise ValueError(f"grad: the program must return one floating scalar, but returns {given}")
    positions = list(range(len(takes)) if wrt is None else wrt)
    if not all(type(each) is int and 0 <= each < len(takes) for each in positions):
        raise IndexError(f"grad: wrt must hold positions below {len(takes)}, but is {positions}")
    _expect_known_history(graph)
    unused: list[str] = []

    def body(tracer: Tracer, inputs: list[Tensor]) -> tuple[Any, ...]:
        nests = _nesting.fill(takes, iter(inputs))
        chosen = tuple(nests[position] for position in positions)
        wanted = list({each: None for each in _nesting.split(chosen)[1] if each.dtype.is_floating})
        for tensor in wanted:
            tensor.requires_grad = True
        gradients: dict[Tensor, Tensor | None] = dict.fromkeys(wanted)
        with as_traced():
            (output,) = retrace(graph, tracer, inputs)
            _settle_guards(
                tracer.graph, {at for at, each in enumerate(inputs) if each in gradients}
            )
            tracer.minds_no_grad = False
            if output.requires_grad:
                seed = ops.full(output.shape, 1, output.dtype, output.place)
                found = autograd.grad(output, wanted, seed, allow_unused=True)
                gradients.update(zip(wanted, found, strict=True))
        missing = {tensor for tensor, gradient in gradients.items() if gradient is None}
        unused.extend(str(index) for index, tensor in enumerate(inputs) if tensor in missing)
        return tuple(_nesting.map_leaves(gradients.get, chosen))

    result = build(takes, [value._type for value in program.inputs], body)
    remove_unused(result._graph)
    if unused:
        warnings.warn(
            f"grad: the output does not depend on input {', '.join(unused)}, "
            "so None stands for the gradient",
            stacklevel=2,
        )
    return result


def _settle_guards(graph: Graph, wanted: set[int]) -> None:
    """The function is differentiated as if it were recorded, and these inputs required that."""
    for guard in list(graph.guards):
        if guard.fact == "requires_grad" and type(guard.subject) is int and guard.subject in wanted:
            if not guard.expected:
                raise guard.refusal()
            graph.guards = [each for each in graph.guards if each is not guard]
    graph.needs_grad_mode = False


def _expect_known_history(graph: Graph) -> None:
    for op in graph:
        if op._function is not contiguous or op._recorded or not op._inputs[0]._recorded_sources():
            continue
        if any(use.op._recorded for use in op._outputs[0]._uses):
            raise NotImplementedError(
                "grad: whether contiguous() under no_grad stops a gradient depends on the strides; "
                "call detach() first, or call it outside no_grad"
            )

"""Runs a graph: in C++ on real tensors, and op by op in Python to trace it anew."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core
from opwright._calls import Function, Slots, Type, call, is_list, map_slots, members, signature_of
from opwright._core import Tensor
from opwright._modes import enable_grad, no_grad
from opwright._schema import descriptor_of
from opwright.ir._graph import Graph, Operation, Value
from opwright.ir._tracing import Tracer


def compile_graph(graph: Graph) -> _core.Replay:
    constants = graph.used_constants()
    numbers: dict[Value | None, int | None] = {None: None}
    types: dict[Type, int] = {}
    type_of: list[int] = []
    for value in (*graph.inputs, *constants, *members([op._outputs for op in graph])):
        numbers[value] = len(type_of)
        type_of.append(types.setdefault(value._type, len(types)))

    def operands(slots: Any, described: Sequence[Any]) -> list[list[int | None]]:
        return [
            [numbers[each] for each in (slot or () if spec.type == "Tensor[]" else [slot])]
            for slot, spec in zip(slots, described, strict=True)
        ]

    steps: list[tuple[Any, ...]] = []
    for op in graph:
        if op._function is None or not op._is_op:
            source, result = numbers[op._inputs[0]], numbers[op._outputs[0]]
            steps.append((None, True, [[source]], (), [[result]]))
            continue
        descriptor, kinds = _describe(op._function)
        signature = signature_of(op._function)
        inputs = operands(op._inputs, signature.inputs)
        outputs = operands(op._outputs, signature.schema.outputs)
        attributes = list(zip(kinds, op._attributes, strict=True))
        steps.append((descriptor, op._recorded, inputs, attributes, outputs))
    return _core.Replay(
        list(types),
        type_of,
        len(graph.inputs),
        [value._constant for value in constants],
        steps,
        [numbers[value] for value in graph.end._inputs],
    )


@functools.cache
def _describe(function: Function) -> tuple[object, list[int]]:
    """The op's descriptor, and which alternative of the runtime's `Attribute` each one is."""
    from opwright_gen.load.signatures import TYPES
    from opwright_gen.model import Kind

    order: list[Kind] = [kind for kind in Kind if kind not in (Kind.TENSOR, Kind.TENSORS)]
    spellings = (re.sub(r"\(.*\)", "", each.type) for each in signature_of(function).attributes)
    return descriptor_of(function), [order.index(TYPES[each]) for each in spellings]


def run_op(op: Operation, inputs: Slots) -> Slots:
    assert op._function
    with enable_grad() if op._recorded else no_grad():
        return call(op._function, inputs, op._attributes, op._needs)


def retrace(
    graph: Graph,
    tracer: Tracer,
    inputs: Sequence[Tensor],
    run: Callable[[Operation, Slots], Slots] = run_op,
) -> list[Tensor]:
    """Makes the graph's calls under an active tracer."""
    tensors = dict(zip(graph.inputs, inputs, strict=True))
    # As traced tensors, constants are still known for what they are once a node has saved them.
    for value in graph.used_constants():
        if value._constant is not None:
            tensors[value] = tracer.tensor_for(tracer.value_of(value._constant))
    for op in graph:
        results = run(op, map_slots(tensors.__getitem__, op._inputs))
        for slot, result in zip(op._outputs, results, strict=True):
            if slot is not None:
                tensors.update(
                    zip(slot, result, strict=True) if is_list(slot) else [(slot, result)]
                )
    return [tensors[value] for value in graph.end._inputs]

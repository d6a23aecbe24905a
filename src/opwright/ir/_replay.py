"""Runs a graph: in C++ on real tensors, and op by op in Python to trace it anew."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core, ops
from opwright._call.boxed import (
    Slots,
    Type,
    call,
    is_list,
    map_slots,
    members,
    schema_of,
)
from opwright._call.modes import enable_grad, no_grad
from opwright._call.schema import descriptor_of
from opwright._core import Tensor
from opwright.ir._graph import Graph, Operation, Owner, Value
from opwright.ir._guards import Guarded
from opwright.ir._tracing import Tracer


def compile_graph(graph: Graph) -> _core.Replay | Guarded:
    constants = graph.used_constants()
    numbers: dict[Value | None, int | None] = {None: None}
    types: dict[Type, int] = {}
    type_of: list[int] = []
    for value in (*graph.inputs, *constants, *members([op._outputs for op in graph])):
        numbers[value] = len(type_of)
        type_of.append(types.setdefault(value._type, len(types)))

    def operands(slots: Any, specs: Sequence[Any]) -> list[list[int | None]]:
        return [
            [numbers[each] for each in (slot or () if spec.type == "Tensor[]" else [slot])]
            for slot, spec in zip(slots, specs, strict=True)
        ]

    steps: list[tuple[Any, ...]] = []
    for value in _renewed(graph):
        copy = descriptor_of(ops.copy_to)
        steps.append((copy, True, [[numbers[value]]], (value.place, False), [[len(type_of)]]))
        numbers[value] = len(type_of)
        type_of.append(types[value._type])
    for op in graph:
        if op._function is None or not op._is_op:
            source, result = numbers[op._inputs[0]], numbers[op._outputs[0]]
            steps.append((op.name, op._recorded, [[source]], (), [[result]]))
            continue
        described = schema_of(op._function)
        inputs = operands(op._inputs, described.inputs)
        outputs = operands(op._outputs, described.outputs)
        steps.append((descriptor_of(op._function), op._recorded, inputs, op._attributes, outputs))
    replay = _core.Replay(
        list(types),
        type_of,
        len(graph.inputs),
        [value._constant for value in constants],
        steps,
        [numbers[value] for value in graph.end._inputs],
    )
    if graph.guards or graph.passes or graph.needs_grad_mode:
        return Guarded(replay, graph.guards, graph.passes, graph.needs_grad_mode)
    return replay


def _renewed(graph: Graph) -> list[Value]:
    """The constants that the function made, and that the caller or an op may write to."""
    made = [value for value in graph.used_constants() if value._owner is not Owner.CALLER]
    if not made:
        return []
    shared, written = graph.shared_with_caller(), graph.written()
    return [v for v in made if (v._owner is Owner.PROGRAM if v in written else v in shared)]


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
            again = tracer.value_of(value._constant)
            again._owner, tensors[value] = value._owner, tracer.tensor_for(again)
    tracer.graph.guards = list(graph.guards)
    tracer.graph.passes = list(graph.passes)
    tracer.graph.needs_grad_mode = graph.needs_grad_mode
    for op in graph:
        results = run(op, map_slots(tensors.__getitem__, op._inputs))
        for slot, result in zip(op._outputs, results, strict=True):
            if slot is not None:
                tensors.update(
                    zip(slot, result, strict=True) if is_list(slot) else [(slot, result)]
                )
    return [tensors[value] for value in graph.end._inputs]

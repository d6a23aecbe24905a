"""Replaces gradient ops by the ops of their rules, and composite ops by their steps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from opwright import ops
from opwright._call.boxed import Slots, map_slots, members, schema_of
from opwright._call.modes import composite_gradients, enable_grad, no_grad
from opwright._core import Tensor
from opwright.ir._graph import Graph, Operation
from opwright.ir._replay import retrace, run_op
from opwright.ir._tracing import Tracer


@functools.cache
def primitives() -> frozenset[str]:
    import yaml

    listed = Path(__file__).parents[1] / "yaml" / "primitive.yaml"
    return frozenset(yaml.safe_load(listed.read_text(encoding="utf-8")))


def is_primitive(op: Operation) -> bool:
    return not op._is_op or (op.library == "opwright" and op.name in primitives())


def is_gradient(op: Operation) -> bool:
    return op._is_op and schema_of(op._function).forward is not None


def run_decomposed(graph: Graph, tracer: Tracer, inputs: Sequence[Tensor]) -> list[Tensor]:
    writable = graph.shared_with_caller() | graph.written()

    def run(op: Operation, arguments: Slots) -> Slots:
        if not (is_gradient(op) or (op._is_op and schema_of(op._function).has_composite)):
            return run_op(op, arguments)
        count, tracer.decomposes = len(tracer.added), True
        try:
            with composite_gradients():
                results = run_op(op, arguments)
            if op._gives_views or writable.isdisjoint(members(op._outputs)):
                return results
            with enable_grad() if op._recorded else no_grad():
                return _with_own_memory(results, tracer, tracer.added[count:])
        except RuntimeError:
            # Its rule reads data, or makes what a graph cannot hold. The op stays, and is named.
            tracer.roll_back(count)
        finally:
            tracer.decomposes = False
        return run_op(op, arguments)

    return retrace(graph, tracer, inputs, run)


def _with_own_memory(results: Slots, tracer: Tracer, added: Sequence[Operation]) -> Slots:
    """A rule may give a view or an input where the kernel gave a tensor that can be written to."""
    fresh = {value for op in added if not op._gives_views for value in members(op._outputs)}

    def own(result: Tensor) -> Tensor:
        if (value := tracer.value_of(result)) not in fresh:
            return ops.assign(result)
        fresh.remove(value)
        return result

    return map_slots(own, results)

"""Replaces gradient ops by the ops of their rules."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from opwright._calls import Slots, signature_of
from opwright._core import Tensor
from opwright._modes import composite_gradients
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
    return op._is_op and signature_of(op._function).schema.forward is not None


def run_decomposed(graph: Graph, tracer: Tracer, inputs: Sequence[Tensor]) -> list[Tensor]:
    def run(op: Operation, arguments: Slots) -> Slots:
        if not is_gradient(op):
            return run_op(op, arguments)
        count, tracer.decomposes = len(tracer.added), True
        try:
            with composite_gradients():
                return run_op(op, arguments)
        except RuntimeError:
            # Its rule reads data, or makes what a graph cannot hold. The op stays, and is named.
            tracer.roll_back(count)
        finally:
            tracer.decomposes = False
        return run_op(op, arguments)

    return retrace(graph, tracer, inputs, run)

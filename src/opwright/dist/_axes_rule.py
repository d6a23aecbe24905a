"""The sharding rule of a formula with named axes. The generator has found which may be split."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable

from opwright._call.boxed import Function, schema_of
from opwright.dist._rules import Call, Plan


@functools.cache
def rule_from_axes(function: Function) -> Callable[[Call], Plan] | None:
    schema = schema_of(function)
    splitting = {axis.name for axis in schema.axes or () if axis.splits}
    if not splitting:
        return None
    declared = {each.name: each.shape or () for each in schema.outputs}
    declared |= {each.name: each.shape or () for each in schema.inputs}

    def labels(dims: tuple[tuple[str, ...], ...], rank: int) -> list[Hashable | None]:
        found: list[Hashable | None] = []
        for first, *_ in dims:
            # The axes of `...` are aligned with its last, as they are when they broadcast.
            own = (
                [(first, i) for i in range(len(dims) - 1 - rank, 0)] if first == "..." else [first]
            )
            found += own if first in splitting else [None] * len(own)
        return found

    def rule(call: Call) -> Plan:
        present = (name for name in declared if name in call.shapes)
        return Plan({name: labels(declared[name], len(call.shapes[name])) for name in present})

    return rule

"""Tells which calls draw random numbers."""

from __future__ import annotations

import functools

from opwright import _core, ops
from opwright._calls import Function, Slots, call, map_slots, signature_of
from opwright._modes import unaffected


@functools.lru_cache(4096)
def is_random(
    function: Function, inputs: Slots, attributes: Slots, needs: Slots | None, _: str
) -> bool:
    """No schema says whether a kernel draws numbers, so this runs it, and watches."""
    if signature_of(function).schema.has_formula:
        return False
    seeds: list[int] = []

    def draw() -> int:
        seeds.append(0)
        return 0

    def run() -> None:
        # Floats are not zero, as a kernel may well draw nothing for a probability of zero.
        probes = map_slots(
            lambda each: ops.full(each.shape, each.dtype.is_floating / 2, each.dtype), inputs
        )
        arguments = zip(signature_of(function).attributes, attributes, strict=True)
        on_cpu = tuple("cpu" if each.type == "Place" else value for each, value in arguments)
        call(function, probes, on_cpu, needs)

    try:
        with unaffected():
            _core.run_lent(None, run, (), draw)
    except Exception:
        # It may have stopped before it drew.
        return True
    return bool(seeds)

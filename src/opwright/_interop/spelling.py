"""A call as text, for a traced graph that may be cached on disk, or saved.

A graph gets its values from the library that is loaded when it runs. But it is built around the
op's signature, its results' shapes and dtypes, and the same of its gradient. The text holds a
digest of those, so that a cache misses, and a saved graph raises, once an edit has changed them.
"""

from __future__ import annotations

import functools
import hashlib
import json
from typing import Any

from opwright._dtypes import BY_NAME
from opwright._interop.backward import Route
from opwright._interop.call import Call, Pullback, op_named
from opwright._interop.shapes import Form, infer
from opwright._interop.structure import frozen


@functools.lru_cache(maxsize=1024)
def spell(call: Call, operands: tuple[Form, ...]) -> str:
    facts = _facts(call, operands), _gradient_facts(call, operands)
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return json.dumps([*_fields(call), operands, digest])


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Call:
    key, inputs, attributes, needs, pullbacks, operands, _ = frozen(json.loads(text))
    op = op_named(key)
    cause = None
    try:
        call = op.call(inputs, attributes, needs, tuple(Pullback(*each) for each in pullbacks))
        if spell(call, tuple(Form(*each) for each in operands)) == text:
            return call
    except (TypeError, ValueError) as error:
        cause = error
    raise RuntimeError(
        f"{op.name}: its signature, results or gradient have changed since this program was "
        "traced; export or compile the program again"
    ) from cause


def _fields(call: Call) -> tuple[Any, ...]:
    return call.op.key, call.inputs, call.attributes, call.needs, call.pullbacks


def _facts(call: Call, operands: tuple[Form, ...]) -> Any:
    described = call.op.schema
    arguments = [(each.name, each.type) for each in described.arguments]
    outputs = [(each.name, each.type) for each in described.outputs]
    return _fields(call), arguments, outputs, infer(call, operands)


def _gradient_facts(call: Call, operands: tuple[Form, ...]) -> Any:
    """Of the first order alone, as compiled graphs have no other."""
    results, structure = infer(call, operands)
    route = Route.of(call, structure, tuple(BY_NAME[each.dtype].is_floating for each in operands))
    reached = tuple(i for i, each in enumerate(results) if BY_NAME[each.dtype].is_floating)
    if not route.wanted or not reached:
        return None
    steps = []
    # The first output may have a gradient where all of them together have none.
    for outputs in (reached, reached[:1]):
        try:
            step = route.step(route.wanted, outputs)
            steps.append(_facts(step.call, route.operands(step, operands, results, outputs)))
        except Exception:
            steps.append(None)  # Backward raises it again, if it is ever run.
    return route.saved, steps

"""The short way through a call that takes single tensors and makes new ones, as most do.

A training loop repeats its calls, so all that follows from types and placements is kept.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from opwright._call.boxed import Function, Slots, schema_of
from opwright.dist._agreement import Terms
from opwright.dist._execution import Decision, Request, rule_finder, run_locally, shape_stand_in
from opwright.dist._mesh import Mesh
from opwright.dist._pieces import Piece
from opwright.dist._placements import PARTIAL

_MOST_KEPT = 4096


class Routine:
    __slots__ = ("_inputs", "_outputs", "decision", "find_rule", "request", "sources", "terms")

    def __init__(self, request: Request, decision: Decision, terms: Terms) -> None:
        assert decision.types is not None
        schema = schema_of(request.function)
        self.request, self.decision, self.terms = request, decision, terms
        self.find_rule = rule_finder(request.function)

        # For each input, the placements that it must have, or what stands in for it.
        self._inputs: list[tuple[Any, Any]] = []
        targets = iter(decision.inputs)
        for argument, of in zip(schema.inputs, request.types, strict=True):
            if of is None:
                self._inputs.append((None, None))
            elif argument.shape_only:
                self._inputs.append((None, shape_stand_in(of, next(targets), request.mesh)))
            else:
                self._inputs.append((next(targets), None))

        placements = iter(decision.outputs)
        self._outputs = [of and (of, request.mesh, next(placements)) for of in decision.types]
        # For each output, the position of the input whose gradient it is.
        present = {a.name: at for at, a in enumerate(schema.inputs) if request.types[at]}
        self.sources = [present.get(o.role.gradient_of or "") for o in schema.outputs]

    def run(self, pieces: Slots) -> list[Piece | None]:
        inputs = [
            stand_in if target is None else piece.local_as(target).detach()
            for piece, (target, stand_in) in zip(pieces, self._inputs, strict=True)
        ]
        results = run_locally(self.request, self.decision, tuple(inputs))
        return [
            label and Piece(label[0], label[1], label[2], local)
            for label, local in zip(self._outputs, results, strict=True)
        ]


_routines: dict[Hashable, Routine] = {}


def key_of(
    function: Function, mesh: Mesh, pieces: Slots, attributes: Slots, needs: Slots | None
) -> Hashable | None:
    """Made of what Python hashes without calling a method. None for a list or an owed input."""
    key: list[Hashable] = [function, mesh._key, repr(attributes), needs]
    for piece in pieces:
        if piece is None:
            key.append(None)
        elif type(piece) is Piece and not piece.owed:
            shape, dtype, place = piece.type
            key += shape, dtype.name, place, piece.placements, piece.at_hand, piece.is_plain
        else:
            return None
    return tuple(key)


def recall(key: Hashable | None) -> Routine | None:
    routine = _routines.get(key)
    return routine if routine and routine.find_rule() is routine.request.rule else None


def learn(
    key: Hashable | None, request: Request, decision: Decision, terms: Terms, pieces: Slots
) -> Routine | None:
    """None if the call needs the general way."""
    if key is None or decision.plan is None or request.mesh.coordinate is None:
        return None
    schema = schema_of(request.function)
    if (
        any(each.mutated for each in schema.inputs)
        or any(o.view_of or o.overwrites or o.type != "Tensor" for o in schema.outputs)
        # A copy of a Partial tensor may have to be made Partial again.
        or (decision.plan.linear and len(pieces) == 1 and PARTIAL in pieces[0].placements)
    ):
        return None
    if len(_routines) >= _MOST_KEPT:
        _routines.clear()
    routine = _routines[key] = Routine(request, decision, terms)
    return routine

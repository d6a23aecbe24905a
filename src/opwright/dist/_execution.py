"""Runs one op on sharded tensors: plan, reshard the inputs, and run the local kernel."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from opwright import _core, ops
from opwright._call.boxed import (
    Function,
    NeedsData,
    Slots,
    Type,
    call,
    infer,
    is_list,
    map_slots,
    members,
    schema_of,
)
from opwright._call.schema import Schema
from opwright._core import Tensor
from opwright.dist import _collectives
from opwright.dist._agreement import expect_equal_replicas
from opwright.dist._axes_rule import rule_from_axes
from opwright.dist._job import world_size
from opwright.dist._lists import is_over_lists, split_members
from opwright.dist._mesh import Mesh, communicator_of
from opwright.dist._owed import accumulating
from opwright.dist._pieces import Piece
from opwright.dist._placements import REPLICATE, Placements, Shard, box_of, sizes, summed
from opwright.dist._planning import Operand, Split, choose, forced_gather, labelled
from opwright.dist._rules import Answer, Call, LocalCall, Plan, rules

_ELEMENTWISE_RULE = "ElementwiseInferSpmd"
# Odd, and with its bits well spread, so that each multiple changes a key differently.
_KEY_STEP = 0x9E3779B97F4A7C15


class Request(NamedTuple):
    """All that decides how a call is run. It is the same on every rank."""

    function: Function
    mesh: Mesh
    types: Slots
    placements: tuple[Placements, ...]
    attributes: Slots
    needs: Slots | None
    # Equality would confuse the attributes 1 and 1.0.
    spelled: str
    rule: Callable[[Call], Answer] | None
    # For each input, whether it is an owed gradient.
    owed: tuple[bool, ...]
    owed_may_grow: bool


class Decision(NamedTuple):
    """Inputs and outputs are flat, without those that are absent."""

    # None if the shapes depend on data.
    types: Slots | None
    inputs: tuple[Placements, ...]
    outputs: tuple[Placements, ...] = ()
    plan: Plan | None = None
    by_sharded_ops: Callable[..., Any] | None = None
    output_names: tuple[str, ...] = ()
    # For this rank.
    shapes: tuple[tuple[int, ...], ...] = ()
    ranges: tuple[tuple[Hashable, range], ...] = ()
    has_share: bool = True
    # The ranks that work on the same elements, if not all do.
    peers: tuple[int, ...] = ()
    # The label that each dimension of the mesh splits.
    splits: tuple[Hashable | None, ...] = ()
    # An input, and an axis of it, for which the op has no rule.
    gathered: tuple[str, int] | None = None


def _rule_name(described: Schema) -> str:
    return described.spmd_rule or (_ELEMENTWISE_RULE if described.elementwise else "")


def rule_finder(function: Function) -> Callable[[], Callable[[Call], Answer] | None]:
    """Gives the function's rule as it is then, since another may be registered at any time."""
    if name := _rule_name(schema_of(function)):
        return functools.partial(rules.get, name)
    return functools.partial(rule_from_axes, function)


def request_for(
    function: Function, mesh: Mesh, pieces: Slots, attributes: Slots, needs: Slots | None
) -> Request:
    described = schema_of(function)
    name = _rule_name(described)
    if name and name not in rules:
        warnings.warn(
            f"{described.name} runs replicated, as no rule {name} is registered", stacklevel=1
        )
    # A saved shape stands for a gradient's input, and no gradient is wanted as Partial.
    placements = tuple(
        summed(each.placements) if shape_only else each.at_hand
        for each, shape_only in zip(members(pieces), _shape_only(function, pieces), strict=True)
    )
    types = map_slots(lambda each: each.type, pieces)
    rule = rule_finder(function)()
    owed = tuple(bool(each.owed) for each in members(pieces))
    may_grow = any(owed) and bool(accumulating)
    spelled = repr(attributes)
    return Request(
        function, mesh, types, placements, attributes, needs, spelled, rule, owed, may_grow
    )


def _shape_only(function: Function, pieces: Slots) -> list[bool]:
    pairs = zip(schema_of(function).inputs, pieces, strict=True)
    return [argument.shape_only for argument, slot in pairs for _ in members([slot])]


def _operands(described: Any, slots: Slots) -> list[Operand]:
    pairs = zip(described, slots, strict=True)
    return [
        Operand(a.name, a.role.gradient_of or a.name, each, member=member)
        for a, slot in pairs
        for member, each in (enumerate(slot) if is_list(slot) else [(None, slot)])
        if each is not None
    ]


@functools.lru_cache(4096)
def decide(request: Request) -> Decision:
    """Raises, on every rank alike, what the op would for the whole tensors."""
    mesh, schema = request.mesh, schema_of(request.function)
    everywhere = (REPLICATE,) * mesh.ndim
    replicated = (everywhere,) * len(request.placements)
    placed = zip(
        _operands(schema.inputs, request.types), request.placements, request.owed, strict=True
    )
    inputs = [each._replace(placements=at, is_owed=is_owed) for each, at, is_owed in placed]
    try:
        types = infer(request.function, request.types, request.attributes, request.needs)
    except NeedsData as error:
        if (dense := _dense_gradients(request)) is not None:
            types = dense
        elif mesh.size < world_size():
            raise NotImplementedError(f"{error}, so ranks outside {mesh} cannot know it") from None
        else:
            return Decision(None, replicated, gathered=_gathered(request, None, inputs, replicated))
    outputs = _operands(schema.outputs, types)
    if places := {each.type.place for each in (*inputs, *outputs)} - {"cpu"}:
        raise ValueError(f"{schema.name}: sharded tensors are on the CPU, not on {min(places)}")

    if is_over_lists(schema):
        targets, results = _by_operand(split_members(inputs, outputs, mesh.shape))
        return Decision(types, targets, results, gathered=_gathered(request, None, inputs, targets))
    answer = request.rule(_as_rule_sees_it(request, [*inputs, *outputs])) if request.rule else None
    if answer is None:
        gathered = _gathered(request, None, inputs, replicated)
        return Decision(types, replicated, (everywhere,) * len(outputs), gathered=gathered)
    if not isinstance(answer, Plan):
        if not callable(answer):
            raise TypeError(f"a sharding rule must return a Plan, but returned {answer!r}")
        return Decision(types, (), by_sharded_ops=answer)
    operands = labelled(answer, [*inputs, *outputs])
    inputs, outputs = operands[: len(inputs)], operands[len(inputs) :]
    splits = choose(answer, inputs, outputs, mesh.shape, request.owed_may_grow)
    targets, results = _by_operand(splits)
    gathered = _gathered(request, answer, inputs, targets)
    if mesh.coordinate is None:
        return Decision(types, targets, results, answer, gathered=gathered)
    ranges: dict[Hashable, range] = {}
    shapes = []
    for operand, placements in zip(operands, (*targets, *results), strict=True):
        box = box_of(operand.type.shape, placements, mesh.shape, mesh.coordinate)
        shapes.append(sizes(box))
        for each in placements:
            if isinstance(each, Shard):
                ranges.setdefault(operand.labels[each.axis], box[each.axis])
    cut = [dimension for dimension, each in enumerate(splits) if each.label is not None]
    return Decision(
        types,
        targets,
        results,
        answer,
        output_names=tuple(each.name for each in outputs),
        shapes=tuple(shapes[len(inputs) :]),
        ranges=tuple(ranges.items()),
        has_share=answer.together or bool(answer.addends) or all(ranges.values()),
        peers=() if answer.together else mesh._peers(cut),
        splits=tuple(each.label for each in splits),
        gathered=gathered,
    )


def _gathered(
    request: Request, plan: Plan | None, inputs: list[Operand], targets: tuple[Placements, ...]
) -> tuple[str, int] | None:
    schema = schema_of(request.function)
    # A rule that is named but not registered has a warning of its own.
    if request.rule is None and _rule_name(schema):
        return None
    unread = {each.name for each in schema.inputs if each.shape_only}
    read = [at for at, each in enumerate(inputs) if each.name not in unread]
    return forced_gather(
        plan, [inputs[at] for at in read], [targets[at] for at in read], request.mesh.shape
    )


def _by_operand(splits: list[Split]) -> tuple[tuple[Placements, ...], tuple[Placements, ...]]:
    """The placements of the inputs, and of the outputs."""
    inputs = tuple(zip(*(each.inputs for each in splits), strict=True))
    return inputs, tuple(zip(*(each.outputs for each in splits), strict=True))


def _dense_gradients(request: Request) -> Slots | None:
    """A sparse gradient is made dense, and then has its input's type whatever the data."""
    schema = schema_of(request.function)
    inputs = dict(zip((each.name for each in schema.inputs), request.types, strict=True))
    types = [inputs.get(each.role.gradient_of or "") for each in schema.outputs]
    if request.needs is None or not all(isinstance(each, Type) for each in types):
        return None
    return tuple(
        each if wanted else None for each, wanted in zip(types, request.needs, strict=True)
    )


def _as_rule_sees_it(request: Request, operands: list[Operand]) -> Call:
    schema = schema_of(request.function)
    types = {each.primal: each.type for each in reversed(operands)}
    types |= {each.name: each.type for each in reversed(operands)}
    return Call(
        schema.name,
        {name: each.shape for name, each in types.items()},
        {name: each.dtype for name, each in types.items()},
        {a.name: value for a, value in zip(schema.attributes, request.attributes, strict=True)},
        schema.forward is not None,
        request.mesh.size,
    )


def local_inputs(request: Request, decision: Decision, pieces: Slots) -> Slots:
    """Outside the mesh, each is None."""
    mesh = request.mesh
    wanted = iter(zip(decision.inputs, _shape_only(request.function, pieces), strict=True))

    def local(piece: Piece) -> Tensor | None:
        target, shape_only = next(wanted)
        if not shape_only:
            held = piece.placed(target).local
            # A handle of its own, as an in-place op may make it mean other memory.
            return None if held is None else held.detach()
        return shape_stand_in(piece.type, target, mesh)

    return map_slots(local, pieces)


def shape_stand_in(of: Type, placements: Placements, mesh: Mesh) -> Tensor | None:
    """For this rank's piece of an input whose elements are not read."""
    if mesh.coordinate is None:
        return None
    shape = sizes(box_of(of.shape, placements, mesh.shape, mesh.coordinate))
    return ops.expand(ops.full((), 0, of.dtype), shape)


def run_locally(request: Request, decision: Decision, inputs: Slots) -> Slots:
    """This rank's pieces of the outputs."""
    mesh = request.mesh

    def agree(key: int) -> int:
        """Copies must stay alike, and different pieces must not repeat each other's numbers."""
        peers = decision.peers or mesh._members
        if len(peers) > 1:
            key = _collectives.first_ranks_number(communicator_of(peers), key)
        return key ^ mesh._members.index(peers[0]) * _KEY_STEP % 2**64

    results: Slots = _core.with_agreed_draws(lambda: _compute(request, decision, inputs), agree)
    described = schema_of(request.function)
    if not described.pure:
        _expect_alike(described, mesh, decision, results)
    return results


def _expect_alike(described: Schema, mesh: Mesh, decision: Decision, results: Slots) -> None:
    """A kernel that reads state of its own may give each rank another result."""
    # A rank may take a view again by itself.
    if any(output.view_of for output in described.outputs):
        return
    placements, everywhere = iter(decision.outputs), (REPLICATE,) * mesh.ndim
    for output, slot in zip(described.outputs, results, strict=True):
        for local in members([slot]):
            placed = next(placements, everywhere)
            # An intermediate may have elements that were never written.
            if not output.intermediate:
                subject = f"{described.name}: {output.name}, from a kernel that is not pure,"
                expect_equal_replicas(subject, mesh, placed, local)


def _compute(request: Request, decision: Decision, inputs: Slots) -> Slots:
    function, plan = request.function, decision.plan
    if plan is None or decision.types is None:
        return _run(request, inputs)
    schema = schema_of(function)
    if not decision.has_share:
        # With no share of the work, its outputs are empty or add nothing.
        shapes = iter(decision.shapes)
        return map_slots(lambda each: ops.full(next(shapes), 0, each.dtype), decision.types)
    names = decision.output_names
    if plan.compute is None:
        results = _run(request, inputs)
    else:
        given = plan.compute(
            LocalCall(
                dict(zip((each.name for each in schema.inputs), inputs, strict=True)),
                dict(zip((a.name for a in schema.attributes), request.attributes, strict=True)),
                dict(zip(names, decision.shapes, strict=True)),
                dict(decision.ranges),
                function,
                request.needs,
                request.mesh,
                decision.splits,
            )
        )
        results = map_slots(Tensor.to_dense, given if type(given) is tuple else (given,))
    for name, result, shape in zip(names, members(results), decision.shapes, strict=True):
        if result.shape != shape:
            raise RuntimeError(
                f"{schema.name}: by its sharding rule, this rank's {name} has shape "
                f"{shape}, but it came out as {result.shape}"
            )
    return results


def _run(request: Request, inputs: Slots) -> Slots:
    results = call(request.function, inputs, request.attributes, request.needs)
    # Only a gradient may be made dense: whoever asked for a sparse result would be surprised.
    return results if request.needs is None else map_slots(Tensor.to_dense, results)

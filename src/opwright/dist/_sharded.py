"""The proxy behind a sharded tensor: it takes each call, and gives sharded tensors back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core, ops
from opwright._call.boxed import (
    Function,
    Slots,
    Type,
    call,
    is_list,
    map_slots,
    members,
    schema_of,
    type_of,
)
from opwright._call.modes import AUTOCAST, Mode, NonFiniteError
from opwright._call.proxy import Payload, settled
from opwright._call.schema import Output, is_recorded_as_its_ops
from opwright._core import Tensor
from opwright.dist import _execution, _lists, _routines
from opwright.dist._agreement import Terms, agree, described
from opwright.dist._gather_warning import warn_of_gather
from opwright.dist._job import rank
from opwright.dist._mesh import Mesh
from opwright.dist._moving import copied
from opwright.dist._owed import owed_by, owed_like
from opwright.dist._pieces import Origin, Owed, Piece
from opwright.dist._placements import PARTIAL, REPLICATE, Placements, summed

_LOCAL_MODES = _core.NO_GRAD | AUTOCAST


def locally() -> Mode:
    """Pieces have no history, and were cast already as part of the whole."""
    return Mode(_LOCAL_MODES, _core.NO_GRAD)


def to_tensor(piece: Piece, base: Tensor | None = None) -> Tensor:
    """A view counts its writes with its `base`, whether or not this rank's pieces share memory."""
    _core.enable_sharding()
    return _core.make_proxy(*piece.type, Sharded(piece), piece.memory() if base is None else base)


def plain_if_held(gradient: Tensor, place: str) -> Tensor:
    """The replicated gradient of a plain tensor, whose maker may not take a sharded one."""
    piece = _core.payload_of(gradient).piece
    if piece.local is None and place == "meta":
        return ops.full(gradient.shape, 0, gradient.dtype, "meta")
    return gradient if piece.local is None else piece.local


def piece_of(tensor: Tensor, mesh: Mesh) -> Piece:
    """A plain tensor counts as replicated."""
    payload = _core.payload_of(tensor)
    if isinstance(payload, Sharded):
        return payload.live_piece()
    if payload is not None:
        raise RuntimeError(payload.why_no_data())
    of, everywhere = type_of(tensor), (REPLICATE,) * mesh.ndim
    if mesh.coordinate is not None:
        piece = Piece(of, mesh, everywhere, tensor)
        piece.is_plain = True
        return piece
    # Out here, what `full` gave is on meta.
    return Piece(of._replace(place="cpu") if of.place == "meta" else of, mesh, everywhere, None)


class Sharded(Payload):
    __slots__ = ("_is_detached", "piece")

    def __init__(self, piece: Piece, is_detached: bool = False) -> None:
        self.piece = piece
        self._is_detached = is_detached

    def live_piece(self) -> Piece:
        self.piece.expect_to_be_current(self._is_detached)
        return self.piece

    def detached(self) -> Payload:
        return Sharded(self.piece, is_detached=True)

    def handle(
        self,
        function: Function,
        inputs: Slots,
        attributes: Slots,
        needs: Slots | None,
        needs_history: bool,
    ) -> Sequence[Any] | None:
        schema, mesh = schema_of(function), self.piece.mesh

        def piece_on_mesh(tensor: Tensor) -> Piece:
            piece = piece_of(tensor, mesh)
            if piece.mesh is not mesh and piece.mesh != mesh:
                if piece.owed is Owed.TO_PLAIN:
                    return piece_of(settled(tensor), mesh)
                raise ValueError(f"{schema.name}: its inputs are on both {mesh} and {piece.mesh}")
            return piece

        is_for_plain = self.piece.owed is Owed.TO_PLAIN and not needs_history
        if is_for_plain and not _stays_sharded(function, mesh, inputs, attributes, needs):
            with locally():
                return call(function, map_slots(_plain_if_owed, inputs), attributes, needs)
        pieces = map_slots(piece_on_mesh, inputs)
        if needs_history or is_recorded_as_its_ops(schema):
            return None
        # As `locally()`, without the cost of a context manager.
        before = _core.swap_mode(_LOCAL_MODES, _core.NO_GRAD)
        under_no_grad = bool(before & _core.NO_GRAD)
        # Only a backward pass takes a gradient that is not summed, and only if it records nothing.
        may_owe = needs is not None and under_no_grad and _core.running_gradient() == schema.name
        try:
            key = _routines.key_of(function, mesh, pieces, attributes, needs)
            routine = _routines.recall(key)
            if routine is not None:
                agree(routine.terms, mesh, pieces)
            else:
                terms, flat = _terms_of(function, pieces, attributes, needs)
                agree(terms, mesh, flat)
                request = _execution.request_for(function, mesh, pieces, attributes, needs)
                decision = _execution.decide(request)
                if decision.gathered:
                    warn_of_gather(function, *decision.gathered)
                routine = _routines.learn(key, request, decision, terms, pieces)
                if routine is None:
                    run = _Run(function, mesh, inputs, pieces, under_no_grad, may_owe)
                    return run.results(request, decision)
            return [
                piece and _gradient_for(None if at is None else inputs[at], piece, may_owe)
                for piece, at in zip(routine.run(pieces), routine.sources, strict=True)
            ]
        except NonFiniteError as error:
            where = f", in the piece on rank {rank()}"
            raise NonFiniteError(str(error).removesuffix(where) + where) from None
        finally:
            _core.swap_mode(_LOCAL_MODES, before)

    def shape_only(self) -> Payload:
        piece = self.piece
        return Sharded(Piece(piece.type, piece.mesh, piece.placements, None))

    def conform(self, gradient: Tensor, like: Tensor) -> Tensor:
        from opwright.dist._tensors import placed_like

        return placed_like(gradient, like)

    def is_pending(self) -> bool:
        return bool(self.piece.owed)

    def settled(self, gradient: Tensor) -> Tensor:
        piece = self.piece
        if not piece.owed:
            return gradient
        total = to_tensor(piece.placed(summed(piece.placements)))
        return plain_if_held(total, "cpu") if piece.owed is Owed.TO_PLAIN else total

    def local(self, tensor: Tensor) -> Tensor:
        from opwright.dist._tensors import local

        return local(tensor)

    def full(self, tensor: Tensor) -> Tensor:
        from opwright.dist._tensors import full

        return full(tensor)

    def why_no_data(self) -> str:
        return "a sharded tensor cannot be read as it is; call .full() on every rank, or .local()"

    def readable(self) -> Tensor:
        piece = self.live_piece()
        spread = zip(piece.placements, piece.mesh.shape, strict=True)
        if any(each != REPLICATE and parts > 1 for each, parts in spread):
            raise RuntimeError(self.why_no_data())
        if piece.local is None:
            raise RuntimeError(f"this rank is outside {piece.mesh}, so it holds no data")
        piece.expect_no_communication()
        held = piece.local_as(piece.placements)
        # torch writes even to an array that is read-only.
        piece.expose()
        return held

    def describe(self) -> list[str]:
        return [f"mesh={self.piece.mesh}", f"placements={list(self.piece.placements)}"]


def _plain_if_owed(tensor: Tensor) -> Tensor:
    return settled(tensor) if owed_by(tensor) is Owed.TO_PLAIN else tensor


def _stays_sharded(
    function: Function, mesh: Mesh, inputs: Slots, attributes: Slots, needs: Slots | None
) -> bool:
    """For a call on what is owed to a plain tensor. Unless the sum can be put off further, it is
    made as a plain call, which also takes what sharded ones cannot, such as sparse tensors."""
    schema = schema_of(function)
    if any(each.mutated for each in schema.inputs) or any(
        each.overwrites or (each.view_of and needs is None) for each in schema.outputs
    ):
        return True
    try:
        pieces = map_slots(lambda each: piece_of(each, mesh), inputs)
        if any(each.mesh != mesh or each.type.place != "cpu" for each in members(pieces)):
            return False
        if is_recorded_as_its_ops(schema):
            return True
        decision = _execution.decide(
            _execution.request_for(function, mesh, pieces, attributes, needs)
        )
    except (NotImplementedError, ValueError):
        return False
    carries = decision.plan is not None and bool(decision.plan.carries)
    return carries and any(PARTIAL in each for each in decision.outputs)


def _terms_of(
    function: Function, pieces: Slots, attributes: Slots, needs: Slots | None
) -> tuple[Terms, list[Piece | None]]:
    """Also the pieces, with each list's members in its place."""
    schema = schema_of(function)
    parts: dict[str, object] = {"needs": needs}
    parts |= {each.name: value for each, value in zip(schema.attributes, attributes, strict=True)}
    read: list[str | None] = []
    flat: list[Piece | None] = []
    for argument, slot in zip(schema.inputs, pieces, strict=True):
        given = slot if is_list(slot) else [slot]
        parts[argument.name] = ", ".join(described(each) for each in given if each)
        read += [None if argument.shape_only else argument.name] * len(given)
        flat += given
    return Terms(schema.name, parts, read), flat


class _Run:
    """One call of any kind."""

    def __init__(
        self,
        function: Function,
        mesh: Mesh,
        inputs: Slots,
        pieces: Slots,
        under_no_grad: bool,
        may_owe: bool,
    ) -> None:
        self.schema = schema_of(function)
        self.mesh = mesh
        self.pieces = pieces
        self.under_no_grad, self.may_owe = under_no_grad, may_owe
        names = [each.name for each in self.schema.inputs]
        self.inputs = dict(zip(names, inputs, strict=True))

    def results(self, request: _execution.Request, decision: _execution.Decision) -> list[Any]:
        if _lists.writes_several(self.schema):
            pieces = dict(zip(self.inputs, self.pieces, strict=True))
            _lists.expect_written_apart(self.schema, self.inputs, pieces)
        if decision.by_sharded_ops:
            outputs = self._by_sharded_ops(decision.by_sharded_ops, decision.types or ())
        else:
            outputs = self._compute(request, decision)
        pairs = zip(self.schema.outputs, outputs, strict=True)
        return [self._deliver(output, slot) for output, slot in pairs]

    def _by_sharded_ops(self, function: Callable[..., Any], types: Slots) -> Slots:
        given = function(**self.inputs)
        given = given if type(given) is tuple else (given,)
        name, outputs = self.schema.name, self.schema.outputs
        if len(given) != len(outputs):
            raise RuntimeError(
                f"{name} has {len(outputs)} outputs, but its sharding rule gave {len(given)}"
            )
        # Those that were not wanted may have been computed on the way.
        wanted = [None if kind is None else slot for slot, kind in zip(given, types, strict=True)]
        pieces = map_slots(lambda each: piece_of(each, self.mesh), wanted)
        for output, slot, kind in zip(outputs, pieces, types, strict=True):
            for piece, expected in zip(members([slot]), members([kind]), strict=False):
                if piece.type != expected:
                    raise RuntimeError(
                        f"{name}: {output.name} must be {expected}, "
                        f"but its sharding rule gave {piece.type}"
                    )
        return pieces

    def _compute(self, request: _execution.Request, decision: _execution.Decision) -> Slots:
        inputs = _execution.local_inputs(request, decision, self.pieces)
        types, locals_ = decision.types, None
        if self.mesh.coordinate is not None:
            results = _execution.run_locally(request, decision, inputs)
            types, locals_ = types or map_slots(type_of, results), iter(members(results))
        placements, everywhere = iter(decision.outputs), (REPLICATE,) * self.mesh.ndim

        def label(of: Type) -> Piece:
            local = None if locals_ is None else next(locals_)
            return Piece(of, self.mesh, next(placements, everywhere), local)

        outputs = map_slots(label, types)
        self._store_mutated(decision.inputs, inputs)
        self._link_views(request, decision, inputs, outputs)
        outputs = self._still_partial(decision, outputs)
        self._pass_on_what_is_owed(decision, outputs)
        return outputs

    def _pass_on_what_is_owed(self, decision: _execution.Decision, outputs: Slots) -> None:
        carries = decision.plan.carries if decision.plan else ()
        pairs = zip(self.inputs, self.pieces, strict=True)
        carried = members([slot for name, slot in pairs if name in carries])
        if owed := max((each.owed for each in carried), default=Owed.NOT):
            for each in members(outputs):
                each.owed = owed

    def _still_partial(self, decision: _execution.Decision, outputs: Slots) -> Slots:
        """A copy is placed like its original, even if it was made from the kept sum."""
        if not (decision.plan and decision.plan.linear and len(self.pieces) == len(outputs) == 1):
            return outputs
        (source,), (result,), (output,) = self.pieces, outputs, self.schema.outputs
        if output.overwrites or output.view_of or not isinstance(source, Piece):
            return outputs
        is_sum = isinstance(result, Piece) and result.placements == summed(source.placements)
        return (result.as_addends(source.placements),) if is_sum else outputs

    def _store_mutated(self, placements: tuple[Placements, ...], inputs: Slots) -> None:
        """The op has written to its local input, which is the tensor's own piece or a stand-in."""
        targets, locals_ = iter(placements), iter(members(inputs))
        for argument in self.schema.inputs:
            for tensor in members([self.inputs[argument.name]]):
                target, local = next(targets), next(locals_, None)
                if argument.mutated:
                    own = piece_of(tensor, self.mesh)
                    own.overwrite(Piece(own.type, self.mesh, target, local))
                    _core.count_write(tensor)

    def _link_views(
        self,
        request: _execution.Request,
        decision: _execution.Decision,
        inputs: Slots,
        outputs: Slots,
    ) -> None:
        # A gradient is placed like its input afterwards, and then is no view of anything.
        if self.schema.forward and len(self.pieces) != 1:
            return
        for position, output in enumerate(self.schema.outputs):
            if not output.view_of:
                continue
            at = list(self.inputs).index(output.view_of)
            if self.schema.inputs[at].mutated or not isinstance(self.pieces[at], Piece):
                continue
            # The view stays where it is, whatever is written to the other inputs later.
            others = [
                slot if argument.shape_only else map_slots(copied, [slot])[0]
                for argument, slot in zip(
                    self.schema.inputs, _replaced(inputs, at, None), strict=True
                )
            ]
            placements = decision.inputs[len(members(self.pieces[:at]))]
            for index, view in enumerate(members([outputs[position]])):
                again = functools.partial(
                    _view_again, request, decision, others, at, position, index
                )
                view.become_view(Origin(self.pieces[at], placements, again))

    def _deliver(self, output: Output, slot: Any) -> Any:
        if slot is None:
            return None
        if any(each.mutated and each.name == output.view_of for each in self.schema.inputs):
            return self.inputs[output.view_of or ""]
        if output.overwrites and self.inputs[output.overwrites] is not None:
            targets = self.inputs[output.overwrites]
            for tensor, piece in zip(members([targets]), members([slot]), strict=True):
                self._overwrite(tensor, piece, is_view=bool(output.view_of))
            return targets
        source = self.inputs.get(output.role.gradient_of or "")
        if source is None and self.may_owe and isinstance(slot, Piece):
            return _gradient_for(None, slot, True)
        if source is None:
            base = self.inputs.get(output.view_of or "")
            wrap = to_tensor if base is None else functools.partial(self._view_of, base)
            return map_slots(wrap, [slot])[0]
        if isinstance(slot, Piece):
            return _gradient_for(source if isinstance(source, Tensor) else None, slot, self.may_owe)
        pairs = zip(source, slot, strict=True)
        return [each and _gradient_for(one, each, self.may_owe) for one, each in pairs]

    def _view_of(self, base: Tensor, piece: Piece) -> Tensor:
        view = to_tensor(piece, base)
        _core.mark_as_view(view, base, self.under_no_grad)
        return view

    def _overwrite(self, tensor: Tensor, result: Piece, is_view: bool) -> None:
        own = piece_of(tensor, self.mesh)
        if is_view or result.type != own.type:
            _core.rebind(tensor, to_tensor(result, tensor if is_view else None))
            # Whether a view is still alive may differ between ranks, so its next use raises.
            if not is_view:
                own.abandon()
        else:
            own.overwrite(result)
            # A rank that had no elements to write must refuse the same saved tensors.
            _core.count_write(tensor)


def _replaced(slots: Sequence[Any], at: int, new: object) -> Slots:
    return *slots[:at], new, *slots[at + 1 :]


def _view_again(
    request: _execution.Request,
    decision: _execution.Decision,
    others: Sequence[Any],
    at: int,
    position: int,
    index: int,
    base: Tensor,
) -> Tensor:
    results = _execution.run_locally(request, decision, _replaced(others, at, base.detach()))
    view: Tensor = members([results[position]])[index]
    return view


def _gradient_for(source: Tensor | None, gradient: Piece, may_owe: bool) -> Tensor:
    owes = may_owe and PARTIAL in gradient.placements
    own = None if source is None else piece_of(source, gradient.mesh)
    if source is None or own is None or own.type.shape != gradient.type.shape:
        if owes and not gradient.owed:
            gradient.owed = Owed.TO_SHARDED
        return to_tensor(gradient)
    if owes and _core.payload_of(source):
        if (PARTIAL, REPLICATE) in zip(gradient.placements, own.placements, strict=True):
            return to_tensor(owed_like(gradient, summed(own.placements)))
    elif owes and own.local is not None:
        return to_tensor(owed_like(gradient, None))
    whole = gradient.placed(summed(own.placements))
    sharded = to_tensor(whole.as_addends(own.placements))
    return sharded if _core.payload_of(source) else plain_if_held(sharded, source.place)

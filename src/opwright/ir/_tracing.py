"""Adds the calls that a function makes to a graph. It sees tensors that have a type and no data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opwright import _core, ops
from opwright._call.boxed import (
    Function,
    NeedsData,
    Slots,
    call,
    infer,
    map_slots,
    members,
    on_meta,
    schema_of,
    type_of,
)
from opwright._call.modes import Mode, unaffected
from opwright._call.proxy import Payload
from opwright._call.schema import is_recorded_as_its_ops, sibling
from opwright._core import Tensor
from opwright.ir._graph import Graph, Operation, Value, contiguous, detach, with_bases
from opwright.ir._watching import Watcher

_ESCAPED = "a traced tensor was used outside the trace that made it; return it from the function"


class Traced(Payload):
    __slots__ = ("invokes", "shared", "tracer", "value")

    def __init__(self, tracer: Tracer, value: Value, shared: bool) -> None:
        self.tracer = tracer
        self.value = value
        # Whether something else would see a write to its memory.
        self.shared = shared
        # Those that took or gave it, as they may have made views without saying so.
        self.invokes: tuple[Operation, ...] = ()

    def handle(self, *_: Any) -> None:
        raise RuntimeError(_ESCAPED)

    def detached(self) -> Payload:
        if not self.tracer.running:
            return self
        self.shared = True
        (value,) = self.tracer.add(detach, (self.value,), (self.value._type,))
        return Traced(self.tracer, value, True)

    def contiguous(self, tensor: Tensor) -> Tensor:
        if self.value._is_contiguous:
            return tensor
        # To autograd it is a copy. The graph leaves it to the replay whether to make one.
        result = ops.assign(tensor)
        payload = _core.payload_of(result)
        payload.value.producer._function = contiguous
        self.shared = payload.shared = True
        return result

    def why_no_data(self) -> str:
        if not self.tracer.running:
            return _ESCAPED
        return (
            "a traced tensor has no data: a program cannot depend on its values in Python. Use "
            "ops.where in place of a branch and ops.assign for a copy, on the thread that traces"
        )

    def describe(self) -> list[str]:
        return [f"traced=%{self.value._number}"]


class Tracer(Payload):
    def __init__(self, graph: Graph, before: Operation | None = None) -> None:
        self.graph = graph
        self.running = False
        self.added: list[Operation] = []
        # Whether ops under no_grad are marked so. A backward pass that is being traced is not.
        self.minds_no_grad = True
        # Whether gradients give way to their rules.
        self.decomposes = False
        # Set while the user's own code runs.
        self.watcher: Watcher | None = None
        self._before = before or graph.end
        self._expanding: Function | None = None
        self._expansions: list[Operation] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        """If the block raises, what it added is taken out again."""
        outer = _core.swap_tracer(self)
        self.running = True
        try:
            with Mode(_core.NO_GRAD | _core.TRACING, _core.TRACING):
                yield
        except BaseException:
            self.roll_back(0)
            raise
        finally:
            self.running = False
            _core.swap_tracer(outer)

    def note_use(self, subject: Any, use: str) -> None:
        payload = _core.payload_of(subject) if isinstance(subject, Tensor) else None
        if self.watcher and use == "pass":
            self.watcher.note_pass(*([self._end_of(each) for each in end] for end in subject))
        elif self.watcher and not isinstance(payload, Traced):
            self.watcher.note(subject, use, None)
        elif self.watcher and isinstance(payload, Traced) and payload.tracer is self:
            self.watcher.note(subject, use, payload.value)
        elif self.watcher and use != "type":
            raise RuntimeError(_ESCAPED + ", or pass it as an input")

    def _end_of(self, tensor: Tensor) -> Value | Tensor:
        return self.value_of(tensor) if isinstance(_core.payload_of(tensor), Traced) else tensor

    def roll_back(self, count: int) -> None:
        while len(self.added) > count:
            self.added.pop().erase()

    def drop_unused_expansions(self) -> None:
        for op in reversed(self._expansions):
            if not op._erased and op._is_unused:
                op.erase()

    def tensor_for(self, value: Value) -> Tensor:
        return _core.make_proxy(*value._type, Traced(self, value, True), None)

    def _fresh(self, value: Value) -> Tensor:
        return _core.make_proxy(*value._type, Traced(self, value, False), None)

    def _view_of(self, viewed: Tensor, value: Value) -> Tensor:
        """With its storage, so that the engine sees when two gradients share memory."""
        if payload := _core.payload_of(viewed):
            payload.shared = True
        return _core.make_proxy(*value._type, Traced(self, value, True), viewed)

    def value_of(self, tensor: Tensor) -> Value:
        payload = _core.payload_of(tensor)
        if isinstance(payload, Traced):
            if payload.tracer is not self:
                raise RuntimeError(_ESCAPED + ", or pass it as an input")
            return payload.value
        if payload is not None:
            raise NotImplementedError("trace: a sharded tensor cannot be a constant of a program")
        constants, address = self.graph.constants, _core.address_of(tensor)
        if address not in constants:
            # A handle of its own, so that the count of handles tells whether others hold it.
            constants[address] = Value(self.graph, type_of(tensor), constant=+tensor)
        if self.watcher:
            self.watcher.note_constant(constants[address])
        return constants[address]

    def add(
        self,
        function: Function,
        inputs: Slots,
        types: Slots,
        attributes: Slots = (),
        needs: Slots | None = None,
    ) -> Slots:
        recorded = not (self.minds_no_grad and _core.mode() & _core.NO_GRAD)
        op = Operation(self.graph, function, attributes, needs, recorded or function is detach)
        op._outputs = map_slots(lambda each: Value(self.graph, each, op), types)
        op._connect(inputs)
        self.graph.link(op, self._before)
        self.added.append(op)
        return op._outputs

    def handle(
        self,
        function: Function,
        inputs: Slots,
        attributes: Slots,
        needs: Slots | None,
        needs_history: bool,
    ) -> Sequence[Any] | None:
        described = schema_of(function)
        if self._expanding is function or (self.decomposes and _gives_way(function)):
            self._expanding = None
            return None
        for argument, slot in zip(described.inputs, inputs, strict=True):
            for state in members([slot]) if argument.mutated else ():
                self._note_update(described.name, argument.name, state)
        if any(each.overwrites for each in described.outputs):
            add = self._add_in_place if described.out_of_place else self._add_update
            return add(function, inputs, attributes)
        values = self._add_call(function, inputs, attributes, needs)
        if needs_history:
            return self._with_history(function, inputs, attributes, needs, values)
        results: list[Any] = []
        for output, slot in zip(described.outputs, values, strict=True):
            viewed = self._argument(function, inputs, output.view_of) if output.view_of else None
            if isinstance(viewed, Tensor) and isinstance(slot, Value):
                results.append(self._view_of(viewed, slot))
            else:
                results += map_slots(self._fresh, [slot])
        if described.invokes:
            for payload in filter(None, map(_core.payload_of, members([inputs, results]))):
                payload.invokes += (self.added[-1],)
        return results

    def why_no_data(self) -> str:
        return _ESCAPED

    def _note_update(self, name: str, argument: str, state: Tensor) -> None:
        """State outlives a call, so the op can update it at each replay as in eager mode."""
        if self.value_of(state).producer:
            raise NotImplementedError(
                f"trace: {name} updates {argument} in place, so that must be an input or a "
                "constant, but it is computed in the function"
            )
        self._note_write(state)

    def _note_write(self, target: Tensor) -> None:
        if self.watcher:
            for value in with_bases([self.value_of(target)]):
                self.watcher.note_update(value)
        # A backward pass in this trace must refuse what was saved of it before.
        _core.count_write(target)

    def _add_call(
        self, function: Function, inputs: Slots, attributes: Slots, needs: Slots | None
    ) -> Slots:
        values = map_slots(self.value_of, inputs)
        try:
            types = infer(function, map_slots(lambda v: v._type, values), attributes, needs)
        except NeedsData as error:
            if any(value._constant is None for value in members(values)):
                raise NotImplementedError(
                    f"trace: a graph's values are dense and have fixed shapes, but {error}"
                ) from None
            with unaffected():
                constants = map_slots(lambda value: value._constant, values)
                types = map_slots(type_of, call(function, constants, attributes, needs))
        return self.add(function, values, types, attributes, needs)

    def _with_history(
        self, function: Function, inputs: Slots, attributes: Slots, needs: Any, values: Slots
    ) -> Slots:
        """Traces the function's rule too, for a later backward pass in this trace to go through."""
        count, self._expanding = len(self.added), function
        with Mode(_core.TRACING, _core.TRACING):
            results = call(function, inputs, attributes, needs)
        self._expansions += self.added[count:]
        for result, value in zip(members(results), members(values), strict=True):
            _core.set_payload(result, Traced(self, value, True))
        return results

    def _add_update(self, function: Function, inputs: Slots, attributes: Slots) -> list[Any]:
        """For an op that has no other form, such as an optimizer's. A replay writes in place."""
        described = schema_of(function)
        if not _core.mode() & _core.NO_GRAD and any(each.requires_grad for each in members(inputs)):
            raise NotImplementedError(
                f"trace: {described.name} writes in place, and it has no other form that could be "
                "recorded; call it under no_grad"
            )
        targets = self._targets(function, inputs)
        types = infer(function, map_slots(type_of, inputs), attributes, None)
        for target, result in zip(map_slots(type_of, targets), types, strict=True):
            if target and result and target != result:
                raise NotImplementedError(
                    f"trace: {described.name} would change a tensor's shape or dtype in place"
                )
        for each in members(targets):
            self._note_write(each)
        fresh = map_slots(self._fresh, self._add_call(function, inputs, attributes, None))
        return [
            new if old is None or new is None else old
            for old, new in zip(targets, fresh, strict=True)
        ]

    def _targets(self, function: Function, inputs: Slots) -> list[Any]:
        """For each output, the input that it overwrites."""
        names = (each.overwrites for each in schema_of(function).outputs)
        return [self._argument(function, inputs, name) if name else None for name in names]

    def _add_in_place(self, function: Function, inputs: Slots, attributes: Slots) -> list[Any]:
        """Records the op that is not in place, and makes the target stand for its result."""
        described = schema_of(function)
        name = described.name
        targets = self._targets(function, inputs)
        functional = sibling(function, described.out_of_place)
        written = members(targets)
        if len({id(_core.payload_of(each) or each) for each in written}) < len(written):
            raise ValueError(f"trace: {name} writes in place to one tensor twice")
        for target in written:
            payload = _core.payload_of(target)
            if payload is None or payload.shared or any(map(_made_views, payload.invokes)):
                raise NotImplementedError(
                    f"trace: {name} writes in place to an input, a constant, or a tensor that "
                    f"shares memory with a view; use {functional.__name__}"
                )
            # The target would keep its history, which no value of a graph can.
            if _core.mode() & _core.NO_GRAD and payload.value.producer.recorded:
                raise NotImplementedError(
                    f"trace: {name} writes in place under no_grad to a tensor that was made "
                    f"outside it; use {functional.__name__}"
                )
        types = map_slots(type_of, inputs)
        if infer(function, types, attributes, None) != infer(functional, types, attributes, None):
            raise NotImplementedError(
                f"trace: {name} would convert its result in place; use {functional.__name__}"
            )
        values = self._add_call(functional, inputs, attributes, None)
        results = list(map_slots(self._fresh, values))
        for index, slot in enumerate(targets):
            if slot is None:
                continue
            for target, result in zip(members([slot]), members([results[index]]), strict=True):
                _core.rebind(target, result)
            results[index] = slot
        return results

    @staticmethod
    def _argument(function: Function, inputs: Slots, name: str) -> Any:
        return inputs[[each.name for each in schema_of(function).inputs].index(name)]


def _made_views(op: Operation) -> bool:
    def run(inputs: Slots, attributes: Slots) -> bool:
        assert op._function
        results = members(call(op._function, inputs, attributes, op._needs))
        return any(_core.shares_memory(a, b) for a in members(inputs) for b in results)

    assert op._function
    try:
        return on_meta(op._function, op._input_types, op._attributes, run)
    except NeedsData:
        # It was traced, so its inputs are constants.
        with unaffected():
            return run(map_slots(lambda value: value._constant, op._inputs), op._attributes)


def _gives_way(function: Function) -> bool:
    """Whether it is a composite op, or a gradient that is a rule, a formula or `invoke`."""
    described = schema_of(function)
    return described.has_composite or bool(described.forward and is_recorded_as_its_ops(described))

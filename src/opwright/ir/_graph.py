"""Values, operations and their order. Every edit is checked before it changes anything."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any, NamedTuple

from opwright._call.attributes import without_tensors
from opwright._call.boxed import (
    Function,
    Slots,
    Type,
    infer,
    is_list,
    map_slots,
    members,
    schema_of,
)
from opwright._core import Tensor
from opwright._dtypes import DType
from opwright._interop.structure import frozen
from opwright.ir._guards import Guard, PassGuard

_SPACING = 1 << 32


class Owner(enum.Enum):
    """Who holds a constant."""

    CALLER = enum.auto()
    # The traced function made it, and so would make another at each call.
    PROGRAM = enum.auto()
    # The same, but something may have kept it.
    BOTH = enum.auto()


class Use(NamedTuple):
    """One place where a value is read: `op.inputs[input]`, or a `member` of that list."""

    op: Operation
    input: int
    member: int | None

    @property
    def value(self) -> Value:
        """What the op reads there."""
        held = self.op._inputs[self.input]
        value: Value = held if self.member is None else held[self.member]
        return value

    def set(self, other: Value) -> None:
        """Read `other` here instead."""
        self.op._expect_alive()
        self.value._expect_replaceable(other, [self])
        self._move(other)

    def _move(self, other: Value) -> None:
        del self.value._uses[self]
        other._uses[self] = None
        if self.member is None:
            self.op._inputs[self.input] = other
        else:
            self.op._inputs[self.input][self.member] = other
        other._graph.changed()


class Value:
    """A tensor in a program: an input, a constant, or an op's output."""

    __slots__ = ("_constant", "_graph", "_number", "_owner", "_producer", "_type", "_uses")

    def __init__(
        self,
        graph: Graph,
        of: Type,
        producer: Operation | None = None,
        constant: Tensor | None = None,
    ) -> None:
        self._graph = graph
        self._type = of
        self._producer = producer
        self._constant = constant
        self._owner = Owner.CALLER
        self._uses: dict[Use, None] = {}
        self._number = graph.value_count
        graph.value_count += 1

    @property
    def shape(self) -> tuple[int, ...]:
        """As the trace saw it."""
        return self._type.shape

    @property
    def dtype(self) -> DType:
        """As the trace saw it."""
        return self._type.dtype

    @property
    def place(self) -> str:
        """As the trace saw it."""
        return self._type.place

    @property
    def producer(self) -> Operation | None:
        """None for an input or a constant."""
        return self._producer

    @property
    def constant(self) -> Tensor | None:
        """The tensor, if the traced function used one that was not among its inputs."""
        return self._constant

    @property
    def uses(self) -> tuple[Use, ...]:
        """Being returned is a use too, by an op named "return"."""
        return tuple(self._uses)

    def has_one_use(self) -> bool:
        """Whether exactly one input of one op reads it."""
        return len(self._uses) == 1

    def use_empty(self) -> bool:
        """Whether no op reads or returns it."""
        return not self._uses

    def replace_all_uses_with(self, other: Value) -> None:
        """Raises ValueError if `other` has another type, or is defined after one of the uses."""
        uses = list(self._uses)
        self._expect_replaceable(other, uses)
        for use in uses:
            use._move(other)

    def __repr__(self) -> str:
        return f"%{self._number}: {self._type}"

    @property
    def _is_contiguous(self) -> bool:
        """Whether it is at every replay. A rule may give a view where its kernel does not."""
        op = self._producer
        if op is None or not op._is_op:
            return op is not None and op._function is contiguous
        return not (op._gives_views or schema_of(op._function).has_composite)

    def _recorded_sources(self) -> list[Value]:
        """The inputs and constants that its gradient could reach."""
        seen, pending = {self: None}, [self]
        while pending:
            op = pending.pop()._producer
            if op and op._function is not detach and (op._recorded or not op._is_op):
                pending += (each for each in members(op._inputs) if each not in seen)
                seen.update(dict.fromkeys(members(op._inputs)))
        return [each for each in seen if each._producer is None]

    def _expect_replaceable(self, other: Value, uses: list[Use]) -> None:
        if not isinstance(other, Value):
            raise TypeError(f"a value can be replaced by a Value, not by a {type(other).__name__}")
        if other._type != self._type:
            raise ValueError(f"{self!r} cannot be replaced by {other!r}, which has another type")
        for use in uses:
            other._expect_defined_before(use.op)

    def _expect_defined_before(self, op: Operation) -> None:
        if self._graph is not op._graph:
            raise ValueError(f"{self!r} belongs to another program")
        producer = self._producer
        if producer and producer._erased:
            raise ValueError(f"{self!r} comes from {producer.name}, which was erased")
        if producer and producer._position >= op._position:
            raise ValueError(f"{self!r} would be used by {op.name} before it is defined")


class Operation:
    """One call. `inputs` and `outputs` follow its schema: a Value, None, or a tuple for a list."""

    __slots__ = (
        "_attributes",
        "_erased",
        "_function",
        "_graph",
        "_inputs",
        "_needs",
        "_next",
        "_outputs",
        "_position",
        "_previous",
        "_recorded",
    )

    def __init__(
        self,
        graph: Graph,
        function: Function | None,
        attributes: Slots = (),
        needs: Slots | None = None,
        recorded: bool = True,
    ) -> None:
        self._graph = graph
        self._function = function
        self._attributes = attributes
        self._needs = needs
        self._recorded = recorded
        self._inputs: list[Any] = []
        self._outputs: Slots = ()
        self._erased = False
        self._position = 0
        self._previous = self._next = self

    @property
    def name(self) -> str:
        """As in `opwright.ops` or the op's own library, or "detach", "contiguous" or "return"."""
        if self._function is None or not self._is_op:
            return self._function.__name__ if self._function else "return"
        return schema_of(self._function).brief

    @property
    def library(self) -> str:
        """The name of the library that defines it."""
        if self._function is None or not self._is_op:
            return "opwright"
        return schema_of(self._function).library

    @property
    def inputs(self) -> tuple[Any, ...]:
        """For each tensor argument a Value, a tuple of them, or None."""
        return tuple([tuple(each) if type(each) is list else each for each in self._inputs])

    @property
    def outputs(self) -> tuple[Any, ...]:
        """Intermediates too."""
        return self._outputs

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """An attribute can be set, as long as the outputs keep their types."""
        return _Attributes(self)

    @property
    def recorded(self) -> bool:
        """False if it was traced under `no_grad`, so that no gradient passes through it."""
        return self._recorded

    def erase(self) -> None:
        """Raises ValueError while an output is in use."""
        self._expect_alive()
        if self._function is None:
            raise ValueError("a program's return cannot be erased")
        for value in members(self._outputs):
            if value._uses:
                user = next(iter(value._uses)).op.name
                raise ValueError(f"{self.name} cannot be erased, as {user} uses {value!r}")
        for use in self._reads():
            del use.value._uses[use]
        self._previous._next, self._next._previous = self._next, self._previous
        self._erased = True
        self._graph.changed()

    def __repr__(self) -> str:
        def spell(slot: Any) -> str:
            if is_list(slot):
                return f"[{', '.join(map(spell, slot))}]"
            return "None" if slot is None else f"%{slot._number}"

        def declare(slot: Any) -> str:
            if is_list(slot):
                return f"[{', '.join(map(declare, slot))}]"
            return "_" if slot is None else repr(slot)

        arguments = list(map(spell, self._inputs))
        if self._function is None:
            return f"return {', '.join(arguments)}".rstrip()
        arguments += self._unusual_attributes()
        call = f"{self._qualified_name}({', '.join(arguments)})"
        return f"{', '.join(map(declare, self._outputs))} = {call}" + "  # no_grad" * (
            not self._recorded
        )

    @property
    def _is_op(self) -> bool:
        return self._function not in _NO_OPS

    @property
    def _gives_views(self) -> bool:
        """Whether it may. An entry with `invoke` does not say."""
        if not self._is_op:
            return True
        described = schema_of(self._function)
        return described.invokes or any(each.view_of for each in described.outputs)

    @property
    def _is_unused(self) -> bool:
        return not any(value._uses for value in members(self._outputs))

    @property
    def _updates_state(self) -> bool:
        return self._is_op and bool(written_inputs(self._function))

    @property
    def _written(self) -> list[Value]:
        positions = written_inputs(self._function) if self._is_op else ()
        return members(self._inputs[each] for each in positions)

    @property
    def _qualified_name(self) -> str:
        return self.name if self.library == "opwright" else f"{self.library}.{self.name}"

    @property
    def _input_types(self) -> Slots:
        return map_slots(lambda value: value._type, self._inputs)

    def _unusual_attributes(self) -> list[str]:
        if self._function is None or not self._is_op:
            return []
        pairs = zip(schema_of(self._function).attributes, self._attributes, strict=True)
        return [
            f"{each.name}={value if isinstance(value, DType) else repr(value)}"
            for each, value in pairs
            if not each.has_default or value != each.default
        ]

    def _reads(self) -> Iterator[Use]:
        for index, held in enumerate(self._inputs):
            if type(held) is list:
                yield from (Use(self, index, member) for member in range(len(held)))
            elif held is not None:
                yield Use(self, index, None)

    def _connect(self, inputs: Slots) -> None:
        self._inputs = [list(each) if is_list(each) else each for each in inputs]
        for use in self._reads():
            use.value._uses[use] = None

    def _expect_alive(self) -> None:
        if self._erased:
            raise ValueError(f"this {self.name} was erased")


@functools.cache
def written_inputs(function: Function) -> tuple[int, ...]:
    """The positions of those that it mutates or overwrites."""
    described = schema_of(function)
    overwritten = {each.overwrites for each in described.outputs}
    return tuple(i for i, a in enumerate(described.inputs) if a.mutated or a.name in overwritten)


def with_bases(values: Iterable[Value]) -> set[Value]:
    """These, and the values that they may be views of."""
    found = set(values)
    pending = list(found)
    while pending:
        op = pending.pop()._producer
        if op and op._gives_views:
            bases = set(members(op._inputs)) - found
            found |= bases
            pending += bases
    return found


def detach(x: Tensor) -> Tensor:
    """Stands in a graph as if it were an op."""
    return x.detach()


def contiguous(x: Tensor) -> Tensor:
    """So does this, as only a replay knows whether it copies."""
    return x.contiguous()


_NO_OPS = None, detach, contiguous


class _Attributes(MutableMapping[str, Any]):
    def __init__(self, op: Operation) -> None:
        self._op = op
        described = schema_of(op._function).attributes if op._is_op else ()
        self._positions = {each.name: index for index, each in enumerate(described)}

    def __getitem__(self, name: str) -> Any:
        return self._op._attributes[self._position_of(name)]

    def __setitem__(self, name: str, value: Any) -> None:
        op, index = self._op, self._position_of(name)
        op._expect_alive()
        assert op._function
        described = schema_of(op._function).attributes[index]
        if value is None and described.none_means_all:
            raise TypeError(f"{op.name}: a graph holds {name} as numbers, and not as None")
        value = without_tensors(value, f"{op.name}: {name}", described.kind)
        value = frozen(value.tolist() if hasattr(value, "tolist") else value)
        attributes = (*op._attributes[:index], value, *op._attributes[index + 1 :])
        types = infer(op._function, op._input_types, attributes, op._needs)
        if types != map_slots(lambda output: output._type, op._outputs):
            changed = ", ".join(map(str, members(types)))
            raise ValueError(f"{op.name}: {name}={value!r} would change its outputs to {changed}")
        op._attributes = attributes
        op._graph.changed()

    def __delitem__(self, name: str) -> None:
        raise TypeError(f"{self._op.name}: an attribute can be set, but not removed")

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _position_of(self, name: str) -> int:
        if name not in self._positions:
            raise KeyError(f"{self._op.name} has no attribute {name!r}, only {list(self)}")
        return self._positions[name]


class Graph:
    """A ring of operations, closed by the return. Their positions rise, for constant-time order."""

    def __init__(self) -> None:
        self.value_count = 0
        self.inputs: list[Value] = []
        # By the address of the tensor.
        self.constants: dict[int, Value] = {}
        self.guards: list[Guard] = []
        self.passes: list[PassGuard] = []
        self.needs_grad_mode = False
        # The positions of the inputs that required a gradient in the trace.
        self.trainable_examples: set[int] = set()
        self.end = Operation(self, None)
        self.end._position = 1 << 200
        # What was worked out from the graph as it stands.
        self.derived: dict[str, Any] = {}

    def changed(self) -> None:
        self.derived.clear()

    def used_constants(self) -> list[Value]:
        return [value for value in self.constants.values() if value._uses]

    def shared_with_caller(self) -> set[Value]:
        """The results, and the values that they may be views of."""
        return with_bases(self.end._inputs)

    def written(self) -> set[Value]:
        """The values that an op writes to, and those that they may be views of."""
        return with_bases(value for op in self for value in op._written)

    def __iter__(self) -> Iterator[Operation]:
        op = self.end._next
        while op is not self.end:
            yield op
            op = op._next

    def link(self, op: Operation, before: Operation) -> None:
        previous = before._previous
        low = 0 if previous is self.end else previous._position
        if before._position - low < 2:
            self._make_room(low, before)
        op._position = low + min(_SPACING, (before._position - low) // 2)
        op._previous, op._next = previous, before
        previous._next = before._previous = op
        self.changed()

    def _make_room(self, low: int, first: Operation) -> None:
        """Spreads out the fewest operations that are crowded, after Dietz and Sleator."""
        crowd, op = [first], first._next
        while op is not self.end and op._position - low <= 4 * (len(crowd) + 1) ** 2:
            crowd.append(op)
            op = op._next
        step = min(_SPACING, (op._position - low) // (len(crowd) + 1))
        for index, each in enumerate(crowd, 1):
            each._position = low + step * index

"""Follows what a traced function does besides calling ops, and guards or refuses it."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from opwright import _core
from opwright._call.modes import unaffected
from opwright._core import Tensor
from opwright._tensor.function_contents import members
from opwright.ir._graph import Graph, Owner, Value
from opwright.ir._guards import FACTS, Guard, PassGuard, address_of_data


class Watcher:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._older = set(graph.constants)
        self._guards: dict[tuple[str, bool, int], Guard] = {}
        self._needs_grad_mode = False
        # By the address of their data. Each eager call would make them anew.
        self._made: dict[int | None, Tensor] = {}
        # Held weakly, as an array that dies with the call can never change.
        self._arrays: list[tuple[weakref.ref[Any], object]] = []
        self._made_trainable: set[Value] = set()
        self._state: list[Value] = []
        # Of the constants that another library can write to, from their first use.
        self._fingerprints: dict[Value, int] = {}

    def note(self, subject: Any, use: str, value: Value | None) -> None:
        """`use` is a key of FACTS, or a deed. `value` is given if the subject is traced."""
        if use == "set grad":
            raise NotImplementedError(
                "trace: a program cannot assign .grad; do that outside the function"
            )
        if value is not None:
            self._note_traced(subject, use, value)
        elif use == "made":
            self._made[address_of_data(subject)] = subject
        elif use == "arrays":
            for each in members(subject):
                if isinstance(each, np.ndarray):
                    self.note(each, "array", None)
        elif use == "array" and subject.base is None:
            self._arrays.append((weakref.ref(subject), FACTS[use].read(subject)))
        elif use == "set frozen":
            self._guard("requires_grad", subject, False)
        elif use != "set trainable":
            with unaffected():
                if use == "values":
                    self._expect_not_updated(subject)
                self._guard(use, subject, FACTS[use].read(subject))

    def note_pass(self, outputs: list[Value | Tensor], inputs: list[Value | Tensor]) -> None:
        """For `opwright.grad`. Each of its arguments is a value if it is traced."""
        sources = [
            source
            for each in outputs
            for source in (each._recorded_sources() if isinstance(each, Value) else [each])
        ]
        if targets := self._given(inputs):
            self._graph.passes.append(PassGuard.of(self._given(sources), targets))

    def note_constant(self, value: Value) -> None:
        """A replay sees one state of a constant, so all uses must have seen the same."""
        tensor = value._constant
        assert tensor is not None
        with unaffected():
            if tensor.place != "cpu" or not address_of_data(tensor):
                return
            if _core.version_of(tensor) is not None:
                return
            now = _core.fingerprint(tensor)
            if self._fingerprints.setdefault(value, now) != now:
                raise NotImplementedError(
                    f"trace: the function writes to a constant of shape {tensor.shape} through an "
                    "array that shares its memory, which a replay would not do; use "
                    "opwright.tensor() for a copy"
                )

    def note_update(self, state: Value) -> None:
        self._state.append(state)

    def finish(self) -> None:
        """Hands all to the graph, once the function's own variables are gone."""
        for value in list(self._fingerprints):
            self.note_constant(value)
        graph, made = self._graph, self._made.keys() - {None}
        self._made.clear()
        # The replay checks the types of its constants itself.
        for value in graph.used_constants():
            assert value._constant is not None
            self._guards.pop(("type", False, _core.address_of(value._constant)), None)
        for value in (graph.constants[each] for each in graph.constants.keys() - self._older):
            assert value._constant is not None
            if _core.is_sole_owner(value._constant):
                value._owner = Owner.PROGRAM
            elif address_of_data(value._constant) in made:
                value._owner = Owner.BOTH
        graph.guards += self._guards.values()
        graph.guards += [
            Guard("array", array, elements)
            for reference, elements in self._arrays
            if (array := reference()) is not None
        ]
        graph.needs_grad_mode |= self._needs_grad_mode
        graph.changed()

    def _given(self, ends: list[Value | Tensor]) -> list[int | Tensor]:
        """The inputs among them, by position, and the constants."""
        given: list[int | Tensor] = []
        for each in ends:
            if isinstance(each, Tensor):
                given.append(each)
            elif each._constant is not None:
                given.append(each._constant)
            elif each._producer is None:
                given.append(self._graph.inputs.index(each))
        return given

    def _guard(self, fact: str, subject: Any, expected: object) -> None:
        is_input = type(subject) is int
        identify: Any = _core.address_of if isinstance(subject, Tensor) else id
        key = fact, is_input, subject if is_input else identify(subject)
        self._guards.setdefault(key, Guard(fact, subject, expected))

    def _note_traced(self, tensor: Tensor, use: str, value: Value) -> None:
        # Types are fixed, detach is recorded, and there are no values to read.
        if use in ("type", "memory", "values", "made"):
            return
        if use == "set trainable":
            self._made_trainable.add(value)
        elif value._producer is None:
            self._guard_given(tensor, use, value)
        elif use == "grad" or (use == "strides" and not value._is_contiguous):
            raise RuntimeError(
                f"trace: the function {FACTS[use].deed.format(repr(value))}, which only a replay "
                f"can know; {FACTS[use].cure}"
            )
        elif use == "placements":
            for position in range(len(self._graph.inputs)):
                self._guard(use, position, (None, None))
        elif use in ("requires_grad", "is_leaf") and value not in self._made_trainable:
            self._guard_history(tensor, value)

    def _guard_given(self, tensor: Tensor, use: str, value: Value) -> None:
        subject = self._graph.inputs.index(value) if value._constant is None else value._constant
        if use == "set frozen":
            self._guard("requires_grad", subject, False)
        elif use != "requires_grad" or value not in self._made_trainable:
            self._guard(use, subject, FACTS[use].read(tensor))

    def _guard_history(self, tensor: Tensor, value: Value) -> None:
        """Whether a result is recorded follows from the tensors that it was computed from."""
        self._needs_grad_mode |= tensor.requires_grad
        for source in value._recorded_sources():
            if source._constant is not None:
                self._guard("requires_grad", source._constant, source._constant.requires_grad)
            elif source not in self._made_trainable:
                position = self._graph.inputs.index(source)
                self._guard("requires_grad", position, position in self._graph.trainable_examples)

    def _expect_not_updated(self, tensor: Tensor) -> None:
        for state in (each._constant for each in self._state):
            if state is not None and _core.shares_memory(state, tensor):
                raise RuntimeError(
                    "trace: the function read the values of a tensor that it has updated, but "
                    "only a replay updates it; compute with the tensor itself"
                )

"""A composite op's lines, with a type for every value. Nothing here knows how C++ spells them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from opwright_gen.model import Kind

# What tensors may share memory with: an argument's name, or the syntax of the call that made them.
Owners = frozenset[object]
# The owner of a list whose members may share memory with each other.
REPEATED = object()


@dataclass(frozen=True)
class Value:
    """`form` is one of these, and says what `detail` is.

    constant: its value      name: the variable     member: a tensor's property, such as "shape"
    operator: its symbol     helper: its name       call: the op, and its syntax
    convert: what is said if the value does not fit each: the comprehension's variable
    by_hand: a C++ function  choice, list, absent: nothing
    """

    form: str
    # None for the several results of a call.
    kind: Kind | None
    operands: tuple[Value, ...] = ()
    detail: Any = None
    owners: Owners = frozenset()


class Assign(NamedTuple):
    # Several for the results of a call, or the members of a list. None drops one.
    targets: tuple[str | None, ...]
    value: Value
    unpacks: bool = False


class Branch(NamedTuple):
    test: Value
    then: tuple[Step, ...]
    otherwise: tuple[Step, ...]


class Loop(NamedTuple):
    target: str | None
    items: Value
    body: tuple[Step, ...]


class Raise(NamedTuple):
    error: str
    parts: tuple[Value, ...]


Step = Assign | Branch | Loop | Raise


class Composite(NamedTuple):
    steps: tuple[Step, ...]
    # Every name that is assigned, which may be an argument's.
    variables: dict[str, Kind]
    # The outputs that must be copied, to have memory of their own.
    copied: frozenset[str]
    # The inputs of which it needs more than the shape and the dtype.
    reads: frozenset[str]

"""An entry together with all that follows from the other entries. Every emitter reads these."""

from __future__ import annotations

import enum
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from opwright_gen.analyse.composite.steps import Composite
from opwright_gen.dtypes import DTYPES, FLOATS
from opwright_gen.formula.compile import Formula
from opwright_gen.formula.shapes import Shapes
from opwright_gen.model import Constant, Entry, Family, Kind, Output
from opwright_gen.spelling import python_name


class Origin(enum.Enum):
    """What a backward entry's argument is to the forward function."""

    INPUT = "input"
    OUTPUT = "output"
    GRADIENT = "output_grad"
    ATTRIBUTE = "attribute"

    # Enum's own hash is slow, and roles are keys.
    __hash__ = object.__hash__


class Role(NamedTuple):
    origin: Origin
    # Among the forward's inputs, outputs or attributes.
    position: int


@dataclass(frozen=True)
class Match:
    """How a backward entry fits its forward."""

    # Every name that the forward offers, as the backward entry spells it.
    offered: dict[str, Role]
    # Its arguments. An attribute that the forward lacks is missing.
    roles: dict[str, Role]
    # For each of its outputs, the forward input that it is the gradient of.
    targets: tuple[int, ...]

    @cached_property
    def names(self) -> dict[Role, str]:
        return {role: name for name, role in self.roles.items()}


class Variant(NamedTuple):
    """One of the functions that an entry gives."""

    name: str
    in_place: bool
    intermediates: bool
    # The variant that does the work, and the one that is named in its errors.
    full: str
    short: str


@dataclass(eq=False)
class Function:
    entry: Entry
    formula: Formula | None = None
    shapes: Shapes | None = None
    composite: Composite | None = None
    # The ops that its steps call.
    parts: tuple[Function, ...] = ()
    forward: Function | None = None
    match: Match | None = None
    backward: Function | None = None
    # The op that `invoke` names, if it is not a hand-written function.
    invoked: Function | None = None
    invokes_by_hand: bool = False
    is_standard: bool = False
    # The dense entry behind `on_values`. For a gradient that is derived, its forward's.
    dense: Function | None = None
    defaults: dict[str, Constant] = field(default_factory=dict)
    # Why this gradient, its own gradient, or its composite rule was left out.
    fault: str | None = None
    backward_fault: str | None = None
    rule_fault: str | None = None
    # The names that `output_grads` takes from the forward.
    extra_roles: dict[str, Role] = field(default_factory=dict)

    def __post_init__(self) -> None:
        entry = self.entry
        self.name = str(entry.full_name)
        self.is_gradient = entry.is_backward
        self.is_eager = entry.family is not Family.FUSED or entry.support_dygraph_mode

    @property
    def root(self) -> Function:
        return self.forward.root if self.forward else self

    @property
    def has_own_rule(self) -> bool:
        return bool(self.entry.composite) and not self.rule_fault and not self.fault

    @property
    def has_rule(self) -> bool:
        has_steps = self.is_gradient and bool(self.entry.steps)
        return self.has_own_rule or ((self.has_formula_rule or has_steps) and not self.fault)

    @property
    def has_formula_rule(self) -> bool:
        """Whether it is a gradient whose formula is its composite rule too."""
        entry = self.entry
        return self.is_gradient and bool(self.formula) and not (entry.composite or entry.steps)

    @property
    def reruns(self) -> bool:
        """Whether it is a gradient that goes back through the steps of its composite forward."""
        return self.is_gradient and self.entry.steps == "auto"

    @property
    def is_its_steps(self) -> bool:
        """Whether it is a composite op whose steps are recorded, in the place of a node."""
        has_own = self.backward_fault or (self.backward and not self.backward.reruns)
        return bool(self.composite and not self.is_gradient) and (
            self.entry.through_steps or not has_own
        )

    @property
    def callees(self) -> tuple[Function, ...]:
        return (self.invoked,) if self.invoked else self.parts

    @cached_property
    def only_views(self) -> bool:
        views = [name for name, _ in self.entry.view if name not in self.entry.mutates]
        return len(views) == len(self.entry.outputs)

    @cached_property
    def shape_only(self) -> frozenset[str]:
        """The inputs whose data is never read."""
        entry = self.entry
        names = set(map(str, entry.no_need_buffer))
        roles = self.match.roles if self.match else {}
        if self.formula or (self.is_gradient and self.composite and not entry.kernel):
            unused = [str(arg.name) for arg in entry.inputs if not self._reads(arg.name)]
            incoming = [name for name, role in roles.items() if role.origin is Origin.GRADIENT]
            names = set(unused) - set(incoming)
            # A loop needs an operand to go over.
            if len(names) == len(entry.inputs) or not self.is_gradient:
                names = set()
        elif self.forward and self.forward.is_gradient:
            lower = self.forward
            for name, (origin, position) in roles.items():
                if origin is Origin.INPUT and lower.entry.inputs[position].name in lower.shape_only:
                    names.add(name)
        return frozenset(names)

    def _reads(self, name: str) -> bool:
        in_steps = self.composite and python_name(name) in self.composite.reads
        return bool(in_steps or (self.formula and self.formula.uses(name)))

    @property
    def integers_differ(self) -> bool:
        formula = (self.dense or self).formula
        return bool(formula and formula.on_integers) and not self.is_gradient

    def dtypes_for(self, formula: Formula) -> tuple[str, ...]:
        """Those that its formula serves, or else that formula's form for integers."""
        if not (self.formula and self.formula.on_integers):
            return self.dtypes
        return tuple(each for each in self.dtypes if (each in FLOATS) == (formula is self.formula))

    @cached_property
    def readers(self) -> dict[str, list[int]]:
        """The inputs of a gradient that only some of its outputs read, with those outputs."""
        entry, found = self.entry, defaultdict[str, list[int]](list)
        if not self.is_gradient or len(entry.outputs) == 1:
            return {}
        for index, output in enumerate(entry.outputs):
            read = {str(name) for name, reader in entry.read_only_for if reader == output.name}
            if self.formula and self.has_formula_rule:
                read = set(self.formula.leaves_of([self.formula.outputs[index]]))
            for arg in entry.inputs:
                if arg.name in read:
                    found[arg.name].append(index)
        return {name: each for name, each in found.items() if len(each) < len(entry.outputs)}

    @cached_property
    def saved_readers(self) -> dict[Role, list[int]]:
        """The same for what its node saves, with the inputs whose gradients read each."""
        backward = self.backward
        if backward is None or (match := backward.match) is None:
            return {}
        # What a formula reads says nothing of its `output_grads`.
        if backward.formula and backward.extra_roles:
            return {}
        return {
            match.roles[name]: [match.targets[index] for index in outputs]
            for name, outputs in backward.readers.items()
        }

    @cached_property
    def dtypes(self) -> tuple[str, ...]:
        listed = self.entry.listed_dtypes
        if not listed and self.forward and (self.formula or self.forward.entry.dtypes):
            listed = set(self.forward.dtypes) & set(FLOATS)
        if self.formula and self.is_gradient:
            listed &= set(FLOATS)
        is_any_float = self.formula or self.entry.is_only_steps or self.autocast == "low"
        default = FLOATS if is_any_float else ("float32", "float64")
        return tuple(each for each in DTYPES if each in listed) or default

    @property
    def autocast(self) -> str:
        """A gradient follows its forward, unless it says otherwise."""
        return self.entry.autocast or (self.forward.autocast if self.forward else "inputs")

    @property
    def is_elementwise(self) -> bool:
        """Whether each element of a result comes from the inputs' elements in the same position."""
        return self.formula is not None and self.shapes is None

    @property
    def is_over_lists(self) -> bool:
        """Whether it is a formula whose kernel and rule run once for each member of its lists."""
        return self.formula is not None and bool(self.entry.lists)

    @cached_property
    def is_pure(self) -> bool:
        """Whether its results are known to depend on its arguments alone."""
        if self.invoked:
            return self.invoked.is_pure
        is_written_out = (
            self.composite and self.entry.is_only_steps and not self.entry.steps_by_hand
        )
        if self.reruns or (is_written_out and all(each.is_pure for each in self.callees)):
            return True
        reshapes = self.only_views and not self.entry.kernel
        return self._is_declared_pure or reshapes or bool(self.formula or self.entry.formula)

    @cached_property
    def has_inexact_gradient(self) -> bool:
        """Whether its gradient is not its derivative, on purpose."""
        if self.backward and self.backward.entry.inexact:
            return True
        if self.formula:
            # What is rounded to 16 bits is a staircase, which the gradient goes straight through.
            rounds = any(
                cast and cast.dtype in ("float16", "bfloat16") for cast in self.formula.casts
            )
            return rounds or self.formula.graph.is_detached_by_author
        others = (self.dense,) if self.dense else self.callees
        return any(each.has_inexact_gradient for each in others)

    @property
    def _is_declared_pure(self) -> bool:
        return self.entry.pure or bool(self.forward and self.forward._is_declared_pure)

    @property
    def native_16bit(self) -> bool:
        return not self.formula and (self.entry.native_16bit or self.only_views)

    @cached_property
    def visible_outputs(self) -> tuple[Output, ...]:
        hidden = () if self.is_gradient else self.entry.intermediate
        return tuple(output for output in self.entry.outputs if output.name not in hidden)

    @property
    def updates(self) -> bool:
        """Whether it is declared as `name_`, and so has no variant that leaves its inputs alone."""
        return self.name.endswith("_") and bool(self.entry.inplace) and not self.is_gradient

    @cached_property
    def variants(self) -> tuple[Variant, ...]:
        name = self.name
        writes = bool(self.entry.inplace) and not self.is_gradient and not self.entry.invoke
        forms = [(name, f"{name}_intermediate", writes and self.updates)]
        if writes and not self.updates:
            forms.append((f"{name}_", f"{name}_intermediate_", True))
        if len(self.visible_outputs) == len(self.entry.outputs):
            return tuple(Variant(short, place, False, short, short) for short, _, place in forms)
        return tuple(
            Variant(each, in_place, each == full, full, short)
            for short, full, in_place in forms
            for each in (full, short)
        )

    def kind_of(self, role: Role) -> Kind:
        """The type of what this function offers its backward entry in that role."""
        if role.origin is Origin.ATTRIBUTE:
            return self.entry.attributes[role.position].kind
        group = self.entry.inputs if role.origin is Origin.INPUT else self.entry.outputs
        return Kind.TENSORS if group[role.position].is_list else Kind.TENSOR

    @cached_property
    def saved(self) -> dict[Role, bool]:
        """What this function's node keeps, and for each whether it keeps the data."""
        backward = self.backward
        if backward is None or backward.match is None:
            return {}
        kept = {
            role: name not in backward.shape_only for name, role in backward.match.roles.items()
        }
        kept |= dict.fromkeys(backward.extra_roles.values(), True)
        return {
            role: data for role, data in kept.items() if role[0] in (Origin.INPUT, Origin.OUTPUT)
        }

"""What a sharding rule is given and what it returns, and the rules by name."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from opwright._call.boxed import Function, Slots, call
from opwright._dtypes import DType


@dataclass(frozen=True)
class Call:
    """A call as a sharding rule sees it. The same call must always get the same answer."""

    name: str
    shapes: Mapping[str, tuple[int, ...]]
    """Of the inputs and outputs that are present, or of a list's first member. Where a gradient
    function has `x_grad` and no `x`, that shape is under `x` too."""
    dtypes: Mapping[str, DType]
    attrs: Mapping[str, Any]
    is_gradient: bool
    mesh_size: int


@dataclass(frozen=True)
class LocalCall:
    """One rank's share of a call, which `Plan.compute` is given."""

    inputs: Mapping[str, Any]
    attrs: Mapping[str, Any]
    shapes: Mapping[str, tuple[int, ...]]
    """The shapes that this rank's outputs must have."""
    ranges: Mapping[Hashable, range]
    """For each label that is split, the indices that this rank has."""
    _function: Function = field(repr=False)
    _needs: Slots | None = field(repr=False)

    def run(self, **changed: Any) -> Any:
        """Calls the op on the pieces, with other values for these arguments."""
        arguments = {**self.inputs, **self.attrs, **changed}
        results = call(self._function, tuple(arguments.values()), (), self._needs)
        return results[0] if len(results) == 1 else results


@dataclass(frozen=True)
class Plan:
    """How an op's work can be split, as in einsum. The runtime picks the split that moves least.

    Splitting a label gives each rank a run of every axis that has it. Inputs that lack the label
    are replicated, and outputs that lack it are Partial: the ranks' results are to be summed.
    """

    axes: Mapping[str, Sequence[Hashable | None]]
    """A label for each axis of each tensor, aligned with its last axis. An axis with None or ".",
    or that is broadcast, stays whole. `x_grad` has the labels of `x`, unless it has its own."""
    linear: Sequence[Sequence[str]] = ()
    """Groups of inputs in which the op is linear. If all of one are Partial, so are the outputs."""
    addends: Mapping[str, Hashable] = field(default_factory=dict)
    """Inputs that are added once, after the sum over a label, such as a bias."""
    compute: Callable[[LocalCall], Any] | None = None
    """Gives a rank's outputs, if running the op on its pieces would not."""


# None runs the op replicated. A function gets the sharded inputs by name, and gives the outputs.
Answer: TypeAlias = Plan | Callable[..., Any] | None
_Rule = TypeVar("_Rule", bound=Callable[[Call], Answer])

rules: dict[str, Callable[[Call], Answer]] = {}


def register_rule(*names: str) -> Callable[[_Rule], _Rule]:
    """Decorates the sharding rule of the entries whose `infer_meta.spmd_rule` is one of these."""
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError('register_rule takes the names of a rule: @register_rule("MyInferSpmd")')

    def register(rule: _Rule) -> _Rule:
        rules.update(dict.fromkeys(names, rule))
        return rule

    return register

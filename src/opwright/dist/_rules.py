"""What a sharding rule is given and what it returns, and the rules by name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from opwright import _core
from opwright._call.boxed import Function, Slots, call
from opwright._call.modes import unaffected
from opwright._core import Tensor
from opwright._dtypes import DType
from opwright.dist import _collectives
from opwright.dist._job import compare
from opwright.dist._mesh import Mesh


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
    _mesh: Mesh = field(repr=False)
    # The label that each dimension of the mesh splits.
    _splits: Sequence[Hashable | None] = field(repr=False)

    def run(self, **changed: Any) -> Any:
        """Calls the op on the pieces, with other values for these arguments."""
        arguments = {**self.inputs, **self.attrs, **changed}
        results = call(self._function, tuple(arguments.values()), (), self._needs)
        return results[0] if len(results) == 1 else results

    def run_within(
        self, shape: Sequence[int], labels: Sequence[Hashable | None], /, **changed: Any
    ) -> Any:
        """As `run`. The kernel can ask where this rank's piece lies in a tensor with these axes."""
        pairs = zip(labels, shape, strict=True)
        box = [self.ranges.get(label, range(size)) for label, size in pairs]
        starts, sizes = [each.start for each in box], list(map(len, box))
        return _core.with_piece(functools.partial(self.run, **changed), shape, starts, sizes)

    def total(self, label: Hashable, tensor: Tensor) -> Tensor:
        """The sum of `tensor` over the ranks that share out that label. It needs `together`."""
        return self._all_reduce(label, tensor, largest=False)

    def largest(self, label: Hashable, tensor: Tensor) -> Tensor:
        """As `total`, but the maximum, of floats that are not NaN."""
        if not tensor.dtype.is_floating:
            raise TypeError(f"largest: tensor must be floating, but is {tensor.dtype}")
        return self._all_reduce(label, tensor, largest=True)

    def raise_together(self, error: Exception | None) -> None:
        """If any rank of the mesh gives an error, all raise the first. It needs `together`."""
        name = "a check of values"
        if compare(self._mesh._partners, name, 0, error is not None)[1]:
            errors = _collectives.from_every_rank(name, error, self._mesh._communicator())
            raise next(each for each in errors if each is not None)

    def _all_reduce(self, label: Hashable, tensor: Tensor, largest: bool) -> Tensor:
        with unaffected():
            for dimension, split in enumerate(self._splits):
                if split == label and self._mesh.shape[dimension] > 1:
                    line = self._mesh._communicator(dimension)
                    tensor = _collectives.all_reduce(line, tensor, largest)
        return tensor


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
    addends: Mapping[str, Hashable | set[Any]] = field(default_factory=dict)
    """Inputs that are added once, after the sum over a label or a set of them, such as a bias."""
    compute: Callable[[LocalCall], Any] | None = None
    """Gives a rank's outputs, if running the op on its pieces would not."""
    even: Mapping[Any, int] = field(default_factory=dict)
    """Labels that are made of so many blocks, and are split only if each rank gets as many."""
    together: bool = False
    """Every rank runs `compute`, even with an empty share, and all draw the same random streams."""
    complete: Sequence[str] = ()
    """Outputs that are replicated, and not Partial, where they lack a split label."""
    carries: Sequence[str] = ()
    """Inputs that the op only moves, scales or adds. Backward's unsummed gradients pass through."""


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

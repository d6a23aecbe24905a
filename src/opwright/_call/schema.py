"""What an op function takes, returns and runs on, read from its compiled descriptor."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from opwright import _core, _dtypes


class Role(NamedTuple):
    """What an argument or a result of a gradient function is to the forward function."""

    origin: str = "own"
    """One of "input", "output", "attribute", "output_grad" and "input_grad"; else "own"."""
    position: int = -1
    """Among the forward's inputs, outputs or attributes."""
    name: str | None = None
    """What the backward entry calls that input, output or attribute."""

    @property
    def gradient_of(self) -> str | None:
        return self.name if self.origin in ("output_grad", "input_grad") else None


class Axis(NamedTuple):
    """One of the axes that an entry's `shapes` names."""

    name: str
    """It is "..." for those axes together, and starts with a digit for a literal size."""
    size: str | None
    """The expression that `shapes` gives for its size."""
    least: int
    """The smallest size that the formula allows."""
    splits: bool
    """Whether each rank can compute a run of it alone."""


class Argument(NamedTuple):
    """One parameter of an op function."""

    name: str
    type: str
    """As in YAML, such as "Tensor", "Tensor[]" or "int[]"."""
    has_default: bool = False
    default: Any = None
    optional: bool = False
    """A tensor that may be None."""
    differentiable: bool = False
    shape_only: bool = False
    """Its data is never read."""
    mutated: bool = False
    """The op updates it, apart from any output that overwrites it."""
    kind: str = ""
    """Its type, with synonyms merged: "int[]" for "IntArray" too."""
    saved: bool = False
    """Backward reads its data."""
    picks_place: bool = False
    """The results are placed by such inputs alone."""
    role: Role = Role()
    shape: tuple[tuple[str, ...], ...] | None = None
    """With `shapes`: for each of its axes, the named ones that make it up."""
    positions_on: str | None = None
    """The axis that it holds positions on."""
    is_truth: bool = False
    """A formula takes it as a mask."""
    picks_dtype: bool = False
    """It takes part in choosing the kernel's dtype."""
    is_autocast: bool = False
    """Autocast converts it, if it is floating."""
    keeps_dtype: bool = False
    """It is not converted to the kernel's dtype."""
    takes_number: bool = False
    """A number may stand for this tensor."""
    none_means_all: bool = False
    """None may be given for all axes."""
    aliases: tuple[str, ...] = ()
    """Other keywords for it."""


class Output(NamedTuple):
    """One result of an op function."""

    name: str
    type: str
    optional: bool
    intermediate: bool
    differentiable: bool
    """Whether a gradient that reaches it can be passed on."""
    view_of: str | None
    overwrites: str | None
    saved: bool = False
    role: Role = Role()
    shape: tuple[tuple[str, ...], ...] | None = None
    shaped_like: tuple[int, ...] | None = None
    """The inputs that its shape is broadcast from, if that is all there is to it."""
    is_truth: bool = False
    dtype: _dtypes.DType | None = None
    """What a formula casts it to, or else `dtype_like` may name an input."""
    dtype_like: str | None = None


class Kernel(NamedTuple):
    """One implementation of an op."""

    name: str
    backend: str
    layouts: tuple[str, ...]
    """Of the inputs, then the outputs. Empty if all are dense."""
    dtypes: tuple[_dtypes.DType, ...]


class Schema(NamedTuple):
    """The description of an op function. Read it by attribute, as fields may be added."""

    library: str
    name: str
    doc: str
    arguments: tuple[Argument, ...]
    outputs: tuple[Output, ...]
    kernels: tuple[Kernel, ...]
    forward: str | None
    """The function whose gradient this is."""
    backward: str | None
    """The function that is its gradient."""
    has_composite: bool
    autocast: str
    """Its policy: "low", "float32" or "inputs"."""
    spmd_rule: str | None
    has_formula: bool
    invokes: bool
    """Whether it only calls another op."""
    pure: bool
    """Whether its results are known to depend on its arguments alone."""
    elementwise: bool
    """Whether each element of a result comes from the inputs' elements in the same position."""
    whole: str
    """The variant that returns the intermediates too, which may be this one."""
    brief: str
    """The variant that does not."""
    out_of_place: str | None
    """For a function that overwrites an input, the variant that returns a new tensor."""
    inputs: tuple[Argument, ...]
    """The arguments that are tensors."""
    attributes: tuple[Argument, ...]
    axes: tuple[Axis, ...] | None = None
    """None if the entry has no `shapes`."""
    promotes_integers: bool = False
    integers_differ: bool = False
    """Its formula tests `floating`, so integers need not give what floats do."""
    inexact_gradient: bool = False
    """Whether its gradient is not its derivative, on purpose."""

    @property
    def defaults(self) -> dict[str, Any]:
        """Of the arguments that have one, by name."""
        return {each.name: each.default for each in self.arguments if each.has_default}

    def __str__(self) -> str:
        arguments = ", ".join(
            f"{each.type}{'?' * each.optional} {each.name}"
            + (f" = {each.default!r}" if each.has_default else "")
            for each in self.arguments
        )
        outputs = ", ".join(f"{each.type} {each.name}" for each in self.outputs)
        kernels = (
            f"  {each.backend} kernel {each.name}: {', '.join(map(str, each.dtypes))}"
            for each in self.kernels
        )
        return "\n".join([f"{self.library}.{self.name}({arguments}) -> {outputs}", *kernels])


def descriptor_of(op: Callable[..., Any]) -> Any:
    module = sys.modules.get(getattr(op, "__module__", None) or "")
    descriptor = _core.descriptor_of(getattr(module, getattr(op, "__name__", ""), None))
    if descriptor is None:
        raise TypeError(f"schema: op must be a generated function, such as ops.add, but is {op!r}")
    return descriptor


def sibling(op: Callable[..., Any], name: str | None) -> Any:
    """Another function of the op's library, or None."""
    return getattr(sys.modules[op.__module__], name or "", None)


def schema(op: Callable[..., Any]) -> Schema:
    """The arguments, defaults, outputs and kernels of an op function from any library."""
    fields = _core.describe(descriptor_of(op))
    if shapes := fields.pop("shapes"):
        axes, sizes, tensors = shapes
        fields["axes"] = tuple(Axis(name, sizes.get(name), n, splits) for name, splits, n in axes)
        for entry, (dims, on) in zip(fields["inputs"] + fields["outputs"], tensors, strict=True):
            entry.update(shape=tuple(map(tuple, dims)), positions_on=on)
    attributes = [Argument(**entry) for entry in fields["attributes"]]
    inputs = [_tensor_field(Argument, entry) for entry in fields["inputs"]]
    outputs = [_tensor_field(Output, entry) for entry in fields["outputs"]]
    roles = iter(fields.pop("roles"))
    for name, group in ("inputs", inputs), ("attributes", attributes), ("outputs", outputs):
        fields[name] = tuple(each._replace(role=Role(*next(roles, ()))) for each in group)
    fields["arguments"] = fields["inputs"] + fields["attributes"]
    fields["kernels"] = tuple(
        Kernel(name, backend, tuple(layouts), tuple(dtypes))
        for name, backend, layouts, dtypes in fields["kernels"]
    )
    return Schema(**fields)


def is_recorded_as_its_ops(described: Schema) -> bool:
    """Whether autograd sees the ops that it invokes or is composed of, and no node of its own."""
    is_composite = described.has_composite and not described.forward
    return described.invokes and (is_composite or not described.backward)


def signature_of(op: Callable[..., Any]) -> inspect.Signature:
    described, parameter = schema(op), inspect.Parameter
    parameters = [
        parameter(each.name, parameter.POSITIONAL_OR_KEYWORD).replace(
            default=each.default if each.has_default else parameter.empty
        )
        for each in described.arguments
    ]
    if described.forward:
        taken = {each.name for each in parameters}
        keywords = (name for name in ("needs", "into") if name not in taken)
        parameters += (parameter(name, parameter.KEYWORD_ONLY, default=None) for name in keywords)
    # YAML may give a default before a required argument.
    return inspect.Signature(parameters, __validate_parameters__=False)


def _tensor_field(record: Any, entry: dict[str, Any]) -> Any:
    entry["type"] = entry["kind"] = "Tensor[]" if entry["is_list"] else "Tensor"
    return record(**{key: value for key, value in entry.items() if key in record._fields})

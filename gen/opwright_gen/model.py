"""What the YAML says, as frozen values. Nothing here knows how C++ or Python spell it.

Every name is a Text, so a finding can point at it. Positions take no part in equality.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from opwright_gen.diagnostics import Position, Text
from opwright_gen.dtypes import DTYPE_GROUPS, FLOATS

LAYOUTS = ("dense", "selected_rows", "sparse_coo", "sparse_csr")
GRAD = "_grad"


class Family(enum.Enum):
    DENSE = "dense"
    SPARSE = "sparse"
    FUSED = "fused"
    STRINGS = "strings"

    @property
    def prefix(self) -> str:
        """What its functions' names start with. Dense and fused entries are one pool of names."""
        return f"{self.value}_" if self in (Family.SPARSE, Family.STRINGS) else ""


class Kind(enum.Enum):
    """A parameter's type, with the dialect's synonyms merged."""

    TENSOR = "Tensor"
    TENSORS = "Tensor[]"
    BOOL = "bool"
    INT = "int"
    INT64 = "int64_t"
    FLOAT = "float"
    STRING = "str"
    SCALAR = "Scalar"
    DTYPE = "DataType"
    PLACE = "Place"
    BOOLS = "bool[]"
    INTS = "int[]"
    FLOATS = "float[]"
    STRINGS = "str[]"
    SCALARS = "Scalar[]"

    # Enum's own hash is slow, and kinds are the keys of every spelling table.
    __hash__ = object.__hash__


_TENSOR_KINDS = (Kind.TENSOR, Kind.TENSORS)
NUMBERS = (Kind.BOOL, Kind.INT, Kind.INT64, Kind.FLOAT, Kind.SCALAR)
ELEMENT_KIND = {
    Kind.BOOLS: Kind.BOOL,
    Kind.INTS: Kind.INT64,
    Kind.FLOATS: Kind.FLOAT,
    Kind.STRINGS: Kind.STRING,
    Kind.SCALARS: Kind.SCALAR,
}


class Constant(NamedTuple):
    """A value of its kind. A dtype or place is its name, or None if undefined; a list a tuple."""

    kind: Kind
    value: object


@dataclass(frozen=True)
class Expression:
    """A node of a C++ expression: a "name", a "literal", a "call", a "method", or an operator."""

    operator: str
    value: object
    operands: tuple[Expression, ...]
    at: Position = field(compare=False, repr=False)

    @staticmethod
    def length_of(name: str, at: Position) -> Expression:
        return Expression("method", "size", (Expression("name", name, (), at),), at)

    def names(self) -> list[Text]:
        own = [self.value] if self.operator == "name" and isinstance(self.value, Text) else []
        return own + [name for operand in self.operands for name in operand.names()]

    def divisions(self) -> list[Expression]:
        """Those whose results are part of the value, unlike one in an index or a test."""
        if self.operator not in ("+", "-", "*", "/", "unary-", "unary+", "?", "list"):
            return []
        operands = self.operands[1:] if self.operator == "?" else self.operands
        inner = [each for operand in operands for each in operand.divisions()]
        return [*inner, self] if self.operator == "/" else inner


class Parameter(NamedTuple):
    name: Text
    kind: Kind
    spelling: str
    default: Constant | None = None

    @property
    def is_tensor(self) -> bool:
        return self.kind in _TENSOR_KINDS

    @property
    def is_list(self) -> bool:
        return self.kind is Kind.TENSORS

    @property
    def takes_fractions(self) -> bool:
        """A Scalar does, unless its spelling or its default says that it is an integer."""
        kind = ELEMENT_KIND.get(self.kind, self.kind)
        if kind is not Kind.SCALAR:
            return kind is Kind.FLOAT
        has_whole_default = self.default is not None and isinstance(self.default.value, int)
        return "int" not in self.spelling and not has_whole_default


class Output(NamedTuple):
    name: Text
    is_list: bool = False
    size: Expression | None = None
    # Whether its name is made up from its position.
    is_numbered: bool = False


class ForwardLine(NamedTuple):
    """A backward entry's view of its forward. Without arguments, it borrows the op's own."""

    name: Text
    args: tuple[Parameter, ...] | None = None
    outputs: tuple[Output, ...] = ()


class Invocation(NamedTuple):
    name: Text
    args: tuple[Expression, ...]


class InferMeta(NamedTuple):
    name: Text
    params: tuple[Text | Constant, ...] | None = None


class KernelName(NamedTuple):
    name: Text
    input_layouts: tuple[str, ...] | None = None
    output_layouts: tuple[str, ...] = ()


class Kernel(NamedTuple):
    names: tuple[KernelName, ...]
    params: tuple[Text | Constant, ...] | None = None
    data_type: tuple[Text | Constant, ...] = ()
    backend: tuple[Text, ...] = ()
    layout: tuple[Text, ...] = ()


Pairs = tuple[tuple[Text, Text], ...]


@dataclass(frozen=True)
class Entry:
    """One `op` or `backward_op`."""

    name: Text
    family: Family
    args: tuple[Parameter, ...]
    outputs: tuple[Output, ...]
    forward: ForwardLine | None = None
    backward: Text | None = None
    doc: str = ""
    infer_meta: InferMeta | None = None
    kernel: Kernel | None = None
    invoke: Invocation | None = None
    composite: Invocation | None = None
    # A `composite` in Python's syntax. A gradient's may be "auto".
    steps: Text | None = None
    # Whether `steps` is instead the name of a C++ function.
    steps_by_hand: bool = False
    output_grads: Invocation | None = None
    formula: Pairs = ()
    # Empty for a backward entry that has only those of its forward.
    shapes: Text | None = None
    # The dense op, or its gradient, that a sparse one applies to its values.
    on_values: Text | None = None
    inplace: Pairs = ()
    view: Pairs = ()
    read_only_for: Pairs = ()
    accumulates: tuple[Text, ...] = ()
    optional: tuple[Text, ...] = ()
    intermediate: tuple[Text, ...] = ()
    no_need_buffer: tuple[Text, ...] = ()
    skip_transform: tuple[Text, ...] = ()
    support_trans_dtype: tuple[Text, ...] = ()
    mutates: tuple[Text, ...] = ()
    zero_grad: tuple[Text, ...] = ()
    dtypes: tuple[Text, ...] = ()
    autocast: str | None = None
    spmd_rule: str | None = None
    pure: bool = False
    strided: bool = False
    native_16bit: bool = False
    inplace_kernel: bool = False
    promote_integers: bool = False
    support_dygraph_mode: bool = False
    checks_shapes: bool = False
    inexact: bool = False
    through_steps: bool = False

    @property
    def is_backward(self) -> bool:
        return self.forward is not None

    @property
    def is_only_steps(self) -> bool:
        """Whether its steps are all that it has, and not the rule beside a kernel or a formula."""
        return bool(self.steps) and not (self.kernel or self.formula)

    @property
    def listed_dtypes(self) -> set[str]:
        return {each for name in self.dtypes for each in DTYPE_GROUPS.get(name, (name,))}

    @property
    def computes_floats(self) -> bool:
        """Whether its formula runs on floats, as a gradient's always does."""
        return self.is_backward or not self.dtypes or not self.listed_dtypes.isdisjoint(FLOATS)

    @property
    def computes_integers(self) -> bool:
        """Whether its formula runs on integers or bools."""
        is_promoted = self.is_backward or self.promote_integers
        return not is_promoted and not self.listed_dtypes <= set(FLOATS)

    @property
    def full_name(self) -> str:
        return self.family.prefix + self.name

    @cached_property
    def inputs(self) -> tuple[Parameter, ...]:
        return tuple(arg for arg in self.args if arg.is_tensor)

    @property
    def lists(self) -> list[Text]:
        """The names of the inputs and outputs that are lists."""
        inputs = [arg.name for arg in self.inputs if arg.is_list]
        return inputs + [output.name for output in self.outputs if output.is_list]

    @cached_property
    def attributes(self) -> tuple[Parameter, ...]:
        return tuple(arg for arg in self.args if not arg.is_tensor)

    @cached_property
    def by_name(self) -> dict[str, Parameter]:
        return {arg.name: arg for arg in self.args}

    def foreign_names(self, expression: Expression) -> list[Text]:
        """The names in it that are neither arguments nor constants."""
        unknown = (name for name in expression.names() if name not in self.by_name)
        return [name for name in unknown if "::" not in name and not name.isupper()]

"""An entry's `shapes`, as the tables that its descriptor points to."""

from __future__ import annotations

from opwright_gen.analyse.function import Function
from opwright_gen.analyse.splitting import splitting_axes
from opwright_gen.emit.text import braced, comment, cpp_string, wrap
from opwright_gen.formula.graph import GROUP
from opwright_gen.formula.shapes import Shape, Shapes, Token, rule_text


def tables(function: Function) -> list[str]:
    entry, shapes, name = function.entry, function.shapes, function.name
    assert shapes
    tensors = [*(arg.name for arg in entry.inputs), *(output.name for output in entry.outputs)]
    lines = [comment(", ".join(map(shapes.declaration, tensors)))]

    def table(kind: str, label: str, items: list[str]) -> str:
        if items:
            lines.append(wrap(f"constexpr {kind} {label}_of_{name}[] = {{", items, "};"))
        return f"{label}_of_{name}" if items else "{}"

    rules = []
    for number, (axis, rule) in enumerate(shapes.rules.items()):
        tokens = table("SizeToken", f"size{number}", [_token(each, shapes) for each in rule])
        rules.append(f"{{{shapes.axes.index(axis)}, {cpp_string(rule_text(rule))}, {tokens}}}")
    fields = [
        table("AxisSpec", "axes", _axes(function, shapes)),
        str(shapes.axes.index(GROUP) if GROUP in shapes.axes else -1),
        table("ShapeSpec", "tensors", [_shape(shapes.of(each), shapes) for each in tensors]),
        table("SizeRule", "rules", rules),
    ]
    return [*lines, wrap(f"constexpr Shapes shapes_of_{name}{{", fields, "};")]


def _axes(function: Function, shapes: Shapes) -> list[str]:
    formula = function.formula
    splitting = splitting_axes(function.entry, formula, shapes) if formula else set()
    specs = []
    for axis in shapes.axes:
        flags = ["kSplits"] * (axis in splitting)
        flags += ["kNotEmpty"] * bool(formula and axis in formula.not_empty)
        fields = [cpp_string(axis), " | ".join(flags) or "0"]
        if formula and axis in formula.read_at:
            fields.append(str(formula.read_at[axis]))
        specs.append("{" + ", ".join(fields).removesuffix(", 0" * (len(fields) == 2)) + "}")
    return specs


def _shape(shape: Shape, shapes: Shapes) -> str:
    axes = ", ".join(braced([str(shapes.axes.index(axis)) for axis in shape.axes]))
    continues = [position > 0 for dim in shape.dims for position in range(len(dim))]
    joined = sum(each << bit for bit, each in enumerate(continues))
    fields = [f"Listed{axes}", f"{joined:#b}"]
    if shape.positions_on:
        fields.append(str(shapes.axes.index(shape.positions_on)))
    return "{" + ", ".join(fields).removesuffix(", 0b0") + "}"


def _token(token: Token, shapes: Shapes) -> str:
    if token.kind == "size":
        return f"{{'s', {shapes.axes.index(str(token.value))}}}"
    if token.kind == "attribute":
        return f"{{'a', {shapes.attributes.index(str(token.value))}}}"
    return f"{{'n', {token.value}}}" if token.kind == "number" else f"{{'{token.kind[0]}'}}"

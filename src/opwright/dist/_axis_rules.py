"""The rules of ops that cut, join or rearrange along some axes, and leave the rest alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opwright.dist._rules import Call, LocalCall, Plan, register_rule
from opwright.dist._standard_rules import Labels, keeping_whole


def _all_but(call: Call, tensor: str, axes: Iterable[int], carries: Iterable[str] = ()) -> Plan:
    """For tensors that have as many axes as that one, and differ only along these."""
    labels = keeping_whole(len(call.shapes[tensor]), axes)
    return Plan(dict.fromkeys(call.shapes, labels), carries=["out_grad", *carries])


def _window(
    shape: tuple[int, ...], attrs: Any, steps: Iterable[int] | None, dropped: Iterable[int]
) -> tuple[Labels, Labels]:
    """The labels of a tensor and of a window on it. Bounds that take all of an axis do so of any
    run of it too, as they clamp."""
    axes, rank = attrs["axes"], len(shape)
    bounds = zip(axes, attrs["starts"], attrs["ends"], steps or [1] * len(axes), strict=True)
    cut = [
        axis
        for axis, start, end, step in bounds
        if step != 1 or end < shape[axis] or (start != 0 and start > -shape[axis])
    ]
    gone = {axis % rank for axis in dropped}
    labels = keeping_whole(rank, [*cut, *gone])
    return labels, [label for axis, label in enumerate(labels) if axis not in gone]


@register_rule("SliceInferSpmd", "SliceGradInferSpmd")
def slice_(call: Call) -> Plan:
    name, attrs = "input" if "input" in call.shapes else "x", call.attrs
    x, out = _window(call.shapes[name], attrs, attrs.get("strides"), attrs.get("decrease_axis", ()))
    return Plan({name: x, "out": out}, carries=["out_grad"])


@register_rule("SetValueInferSpmd", "SetValueGradInferSpmd")
def set_value(call: Call) -> Plan:
    attrs = call.attrs
    x, window = _window(call.shapes["out"], attrs, attrs["steps"], attrs["decrease_axes"])
    for axis in attrs["none_axes"]:
        window.insert(axis % (len(window) + 1), None)
    return Plan({"x": x, "out": x, "values": window})


@register_rule("PadInferSpmd", "PadGradInferSpmd")
def pad(call: Call) -> Plan:
    return _all_but(
        call, "x", [at // 2 for at, width in enumerate(call.attrs["paddings"]) if width]
    )


@register_rule("ConcatInferSpmd", "ConcatGradInferSpmd", "SplitInferSpmd")
def concat(call: Call) -> Plan:
    # The gradient of a split is a concat.
    return _all_but(call, "x", [int(call.attrs["axis"])], carries=["x"] * (call.name == "concat"))


@register_rule("StackInferSpmd", "StackGradInferSpmd")
def stack(call: Call) -> Plan:
    out = keeping_whole(len(call.shapes["out"]), [call.attrs["axis"]])
    x = [each for each in out if each is not None]
    return Plan({"x": x, "out": out}, carries=[] if call.is_gradient else ["x"])


@register_rule("UnstackInferSpmd")
def unstack(call: Call) -> Plan:
    x = keeping_whole(len(call.shapes["x"]), [call.attrs["axis"]])
    return Plan({"x": x, "out": [each for each in x if each is not None]})


@register_rule("TileInferSpmd", "TileGradInferSpmd")
def tile(call: Call) -> Plan:
    repeats = call.attrs["repeat_times"]
    return _all_but(call, "out", [at - len(repeats) for at, n in enumerate(repeats) if n != 1])


@register_rule("ExpandInferSpmd", "ExpandGradInferSpmd")
def expand(call: Call) -> Plan:
    def expanded(local: LocalCall) -> Any:
        shape = local.inputs["out_grad"].shape if call.is_gradient else local.shapes["out"]
        return local.run(shape=shape)

    labels = range(len(call.shapes["out"]))
    return Plan({"x": labels, "out": labels}, compute=expanded, carries=["out_grad"])


@register_rule("AlongAxesInferSpmd")
def along_axes(call: Call) -> Plan | None:
    """For an op that works along `axis`. With none, or `flatten`, it may go over all elements."""
    given = call.attrs["axis"]
    axes = given if isinstance(given, tuple) else (int(given),)
    if call.attrs.get("flatten") or (not axes and "shifts" in call.attrs):
        return None
    return Plan(_all_but(call, "x", axes).axes)


@register_rule("TriangleInferSpmd")
def triangle(call: Call) -> Plan:
    def shifted(local: LocalCall) -> Any:
        row, column = (local.ranges.get(axis, range(0)).start for axis in (-2, -1))
        rows, columns = call.shapes["x"][-2:]
        return local.run(diagonal=max(-rows, min(call.attrs["diagonal"], columns)) + row - column)

    labels = range(-len(call.shapes["x"]), 0)
    return Plan({"x": labels, "out": labels}, compute=shifted)


@register_rule("OneHotInferSpmd")
def one_hot(call: Call) -> Plan:
    labels = range(len(call.shapes["x"]))
    return Plan({"x": labels, "out": [*labels, None]})


@register_rule("GatherInferSpmd", "GatherGradInferSpmd")
def gather(call: Call) -> Plan:
    x = keeping_whole(len(call.shapes["x"]), [int(call.attrs["axis"])])
    index = ["index", None][: len(call.shapes["index"])]
    at = x.index(None)
    out = [*x[:at], *index[:1], *x[at + 1 :]]
    return Plan({"x": x, "index": index, "out": out}, carries=["out_grad"])


@register_rule("AtIndicesInferSpmd")
def at_indices(call: Call) -> Plan:
    """An axis on which `indices` is the shorter would be cut elsewhere than that of `arr`."""
    arr, indices = call.shapes["arr"], call.shapes["indices"]
    shorter = [axis for axis, (a, b) in enumerate(zip(arr, indices, strict=True)) if a != b]
    return Plan(_all_but(call, "arr", [call.attrs["axis"], *shorter]).axes)

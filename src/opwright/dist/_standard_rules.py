"""The rules that the standard ops name. Each serves a forward and its gradient.

Few let Partial through, even where they are linear. A tensor that is summed once keeps its sum for
all of its uses, whereas each Partial tensor made from it would need a collective of its own.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from opwright import ops
from opwright._core import Tensor
from opwright.dist._rules import Call, LocalCall, Plan, register_rule

Labels = list[Hashable | None]


def _aligned(call: Call) -> dict[str, range]:
    """Labels under which all tensors broadcast against each other."""
    return {name: range(-len(shape), 0) for name, shape in call.shapes.items()}


def keeping_whole(rank: int, axes: Any) -> Labels:
    whole = {axis % rank for axis in axes} if rank else set()
    return [None if axis in whole else axis for axis in range(rank)]


@register_rule(
    "ElementwiseInferSpmd",
    "ElementwiseUnaryInferSpmd",
    "ElementwiseUnaryGradInferSpmd",
    "ElementwiseBinaryInferSpmd",
    "ElementwiseBinaryGradInferSpmd",
)
def elementwise(call: Call) -> Plan:
    return Plan(_aligned(call))


@register_rule("LinearInferSpmd")
def linear(call: Call) -> Plan:
    """For sums and copies. Converting rounds, and so is not linear."""
    names, out = list(call.shapes), call.dtypes["out"]
    is_exact = all(
        each is out or (each.is_floating and out.is_floating and each.itemsize < out.itemsize)
        for each in call.dtypes.values()
    )
    groups = [names] * (len(set(call.dtypes.values())) == 1)
    return Plan(_aligned(call), groups, carries=names if is_exact else ())


@register_rule("ScaleInferSpmd", "ScaleGradInferSpmd")
def scale(call: Call) -> Plan:
    """A loss stays Partial when it is scaled, as a step need not know its value."""
    is_loss = call.dtypes["x"].is_floating and math.prod(call.shapes["x"]) == 1
    is_linear = call.attrs.get("bias", 0) == 0 and math.isfinite(call.attrs["scale"])
    # In float16 an addend overflows soon, even where the sum does not.
    is_safe = call.dtypes["x"].name != "float16" or abs(call.attrs["scale"]) <= 1
    if not (is_linear and is_safe):
        return elementwise(call)
    if call.is_gradient:
        return Plan(_aligned(call), carries=["out_grad"])
    return linear(call) if is_loss else elementwise(call)


@register_rule("MatmulInferSpmd", "MatmulGradInferSpmd")
def matmul(call: Call) -> Plan:
    x_rank, y_rank = len(call.shapes["x"]), len(call.shapes["y"])
    batch = range(2 - max(x_rank, y_rank, 2), 0)
    x = "k" if x_rank == 1 else "km" if call.attrs["transpose_x"] else "mk"
    y = "k" if y_rank == 1 else "nk" if call.attrs["transpose_y"] else "kn"
    out = "m" * (x_rank > 1) + "n" * (y_rank > 1)
    return Plan({"x": [*batch, *x], "y": [*batch, *y], "out": [*batch, *out]})


@register_rule("FusedGemmEpilogueInferSpmd", "FusedGemmEpilogueGradInferSpmd")
def fused_gemm_epilogue(call: Call) -> Plan:
    # An activation needs the whole sum.
    k = "k" if call.is_gradient or call.attrs["activation"] == "none" else None
    rows = range(len(call.shapes["x"]) - 1)
    x = [k, *rows] if call.attrs["trans_x"] else [*rows, k]
    y = ["n", k] if call.attrs["trans_y"] else [k, "n"]
    out = [*rows, "n"]
    axes: dict[str, Any] = {"x": x, "y": y, "bias": "n", "out": out, "reserve_space": out}
    return Plan(axes, addends={"bias": "k"})


def _reduced_axes(call: Call) -> set[int]:
    rank, given = len(call.shapes["x"]), call.attrs["axis"]
    axes = given if isinstance(given, tuple) else (int(given),)
    if not axes or not rank or call.attrs.get("reduce_all") or call.attrs.get("flatten"):
        return set(range(rank))
    return {axis % rank for axis in axes}


def _reduction_axes(call: Call, splits_reduced: bool) -> dict[str, Labels]:
    rank, reduced = len(call.shapes["x"]), _reduced_axes(call)
    out = keeping_whole(rank, reduced)
    x = list(range(rank)) if splits_reduced else out
    if len(call.shapes["out"]) != rank:
        out = [label for label in out if label is not None]
    return {"x": list(x), "out": out}


@register_rule("ReductionInferSpmd", "ReductionGradInferSpmd")
def reduction(call: Call) -> Plan:
    """For any reduction: the axes that it goes over stay whole."""
    return Plan(_reduction_axes(call, False))


@register_rule("ReductionSumInferSpmd", "ReductionSumGradInferSpmd", "ReductionSumInferSpmdDynamic")
def sum_(call: Call) -> Plan:
    x, out = call.dtypes["x"], call.dtypes["out"]
    return Plan(_reduction_axes(call, out.is_floating or not x.is_floating))


@register_rule(
    "ReductionMeanInferSpmd", "ReductionMeanGradInferSpmd", "ReductionMeanInferSpmdDynamic"
)
def mean(call: Call) -> Plan:
    reduced = _reduced_axes(call)
    shape = call.shapes["x"]

    def weighted(local: LocalCall) -> Tensor:
        share = math.prod(
            len(run) / shape[axis] for axis in reduced if (run := local.ranges.get(axis))
        )
        result: Tensor = local.run()
        return result if share == 1 else ops.scale_(result, share)

    return Plan(_reduction_axes(call, True), compute=weighted)


@register_rule("TransposeInferSpmd", "TransposeGradInferSpmd")
def transpose(call: Call) -> Plan:
    rank = len(call.shapes["x"])
    out = [axis % rank for axis in call.attrs["perm"]]
    return Plan({"x": range(rank), "out": out}, carries=["out_grad"])


@register_rule("ReshapeInferSpmd", "ReshapeGradInferSpmd")
def reshape(call: Call) -> Plan:
    """Two axes are cut alike if they start at the same element, and are equal or divide evenly."""
    x, out = call.shapes["x"], call.shapes["out"]

    def by_start(shape: tuple[int, ...]) -> dict[int, int]:
        return {math.prod(shape[:axis]): axis for axis, size in enumerate(shape) if size > 1}

    x_axes, out_axes = by_start(x), by_start(out)
    x_labels: Labels = [None] * len(x)
    out_labels: Labels = [None] * len(out)
    even: dict[Hashable, int] = {}
    for start in x_axes.keys() & out_axes.keys() if math.prod(x) else ():
        a, b = x_axes[start], out_axes[start]
        x_labels[a] = out_labels[b] = start
        if x[a] != out[b]:
            even[start] = math.gcd(x[a], out[b])
    source, result = ("out_grad", "x_grad") if call.is_gradient else ("x", "out")

    def reshaped(local: LocalCall) -> Tensor:
        return ops.reshape(local.inputs[source], local.shapes[result])

    return Plan(
        {"x": x_labels, "out": out_labels}, compute=reshaped, even=even, carries=["out_grad"]
    )


@register_rule("SoftmaxInferSpmd", "SoftmaxGradInferSpmd")
def softmax(call: Call) -> Plan:
    labels = keeping_whole(len(call.shapes["out"]), [call.attrs["axis"]])
    return Plan({"x": labels, "out": labels})


@register_rule("LayerNormInferSpmd", "LayerNormGradInferSpmd")
def layer_norm(call: Call) -> Plan:
    rank = len(call.shapes["x"])
    rows = range(rank)[: call.attrs["begin_norm_axis"]]
    x = [*rows, *[None] * (rank - len(rows))]
    return Plan({"x": x, "out": x, "mean": rows, "variance": rows})


@register_rule("EmbeddingInferSpmd", "EmbeddingGradInferSpmd")
def embedding(call: Call) -> Plan:
    ids, rows = range(len(call.shapes["x"])), call.shapes["weight"][0]

    def look_up(local: LocalCall) -> Any:
        own = local.ranges.get("row")
        if own is None:
            return local.run()
        x, padding = local.inputs["x"], local.attrs["padding_idx"]
        if bool(((x < 0) | (x >= rows)).any()):
            raise IndexError(f"{call.name}: x must hold ids in [0, {rows})")
        found = (x >= own.start) & (x < own.stop) & (x != padding)
        changed = {"x": ops.where(found, x - own.start, ops.full_like(x, 0)), "padding_idx": -1}

        def masked(values: Tensor) -> Tensor:
            return ops.where(ops.unsqueeze(found, [-1]), values, ops.full((), 0, values.dtype))

        if call.is_gradient:
            return local.run(**changed, out_grad=masked(local.inputs["out_grad"]))
        return masked(local.run(**changed))

    # A rank with no rows would not check the ids.
    weight = ["row" if rows >= call.mesh_size else None, "column"]
    axes: dict[str, Any] = {"x": ids, "weight": weight, "out": [*ids, "column"]}
    return Plan(axes, compute=look_up, carries=[] if call.attrs["sparse"] else ["out_grad"])

"""The rules of a network's layers: dropout, attention, fused products, convolution and pooling."""

from __future__ import annotations

import math
from typing import Any

from opwright import ops
from opwright._tensor.creation import tensor
from opwright.dist._rules import Call, LocalCall, Plan, register_rule
from opwright.dist._standard_rules import Labels, keeping_whole


@register_rule("DropoutInferSpmd")
def dropout(call: Call) -> Plan:
    """Every rank has one seed, and takes its piece of the mask that one process would draw."""
    shape = call.shapes["out"]
    labels = range(len(shape))
    return Plan(
        dict.fromkeys(("x", "y", "out", "mask"), labels),
        compute=lambda local: local.run_within(shape, labels),
        together=True,
        complete=["seed_offset"],
    )


@register_rule("FusedBiasDropoutResidualLnInferSpmd", "FusedBiasDropoutResidualLnGradInferSpmd")
def fused_bias_dropout_residual_layer_norm(call: Call) -> Plan:
    """The rows' statistics are flat, so only the first axis that has several rows can be split."""
    shape = call.shapes["x"]
    first = next((axis for axis, size in enumerate(shape[:-1]) if size != 1), None)
    labels = ["row" if axis == first else None for axis in range(len(shape))]
    like_x = "x", "residual", "y", "bias_dropout_residual_out", "dropout_mask_out"
    statistics = dict.fromkeys(("ln_mean", "ln_variance"), ["row"] * (first is not None))
    is_flat = first is None or shape[first] == math.prod(shape[:-1])
    return Plan(
        dict.fromkeys(like_x, labels) | statistics,
        compute=lambda local: local.run_within(shape, labels),
        together=not call.is_gradient,
        even={} if first is None or is_flat else {"row": shape[first]},
    )


@register_rule("AttentionInferSpmd", "AttentionGradInferSpmd")
def attention(call: Call) -> Plan:
    batch, queries, heads, _ = call.shapes["q"]
    _, keys, key_heads, _ = call.shapes["k"]
    # A mask counts the queries from the first.
    is_masked = call.attrs["mask_type_str"] != "none" or "cu_seqlen_q" in call.shapes
    query = None if is_masked else "query"
    q, k = ["batch", query, "head", None], ["batch", None, "head", None]
    scores = ["batch", "head", query, None]

    def attend(local: LocalCall) -> Any:
        own, changed = local.ranges.get("batch"), {}
        for name in ("cu_seqlen_q", "cu_seqlen_kv"):
            if own is not None and (totals := local.inputs[name]) is not None:
                # Less those of the sequences before, but a bad first total is still refused.
                changed[name] = totals[own.start : own.stop + 1] - (totals[own.start] - totals[0])
        return local.run_within((batch, heads, queries, keys), scores, **changed)

    return Plan(
        {"q": q, "out": q, "k": k, "v": k, "bias": scores, "softmax_out": scores},
        compute=attend,
        together=not call.is_gradient,
        complete=["rng_state"],
        # Heads that share keys stay together, unless all share the same.
        even={} if key_heads in (1, heads) else {"head": key_heads},
    )


@register_rule("FusedRopeInferSpmd", "FusedRopeGradInferSpmd")
def rotary_embedding(call: Call) -> Plan:
    tokens = ["step", "batch"] if call.attrs["time_major"] else ["batch", "step"]
    turned = "q", "k", "v", "out_q", "out_k", "out_v"
    axes: dict[str, Any] = dict.fromkeys(turned, (*tokens, "head", None))
    axes |= dict.fromkeys(("sin", "cos"), ("batch", None, None, None))

    def turn(local: LocalCall) -> Any:
        steps = local.ranges.get("step")
        if steps is None or "position_ids" in call.shapes:
            return local.run()
        batch = local.inputs["out_q_grad" if call.is_gradient else "q"].shape[tokens.index("batch")]
        ids = ops.expand(tensor(list(steps), "int64"), [batch, len(steps)])
        return local.run(position_ids=ids)

    # The tensors need not have as many heads, so a rank may hold some of one and none of another.
    axes["position_ids"] = "batch", "step"
    return Plan(axes, compute=turn, together=True, complete=turned)


@register_rule("SwiGLUInferSpmd", "SwiGLUGradInferSpmd")
def swiglu(call: Call) -> Plan:
    labels = keeping_whole(len(call.shapes["x"]), [] if "y" in call.shapes else [-1])
    return Plan(dict.fromkeys(call.shapes, labels))


@register_rule("AddmmInferSpmd", "AddmmGradInferSpmd")
def addmm(call: Call) -> Plan:
    # An infinite factor would turn an addend of zero into NaN.
    k = "k" if math.isfinite(call.attrs["alpha"]) and math.isfinite(call.attrs["beta"]) else "."
    return Plan({"input": "mn", "x": "m" + k, "y": k + "n", "out": "mn"}, addends={"input": "k"})


@register_rule("FusedLinearParamGradAddInferSpmd")
def fused_linear_param_grad_add(call: Call) -> Plan:
    """Over split rows its results are Partial, and the next call adds to them as they are."""
    x, dout = call.shapes["x"][:-1], call.shapes["dout"][:-1]
    x_rows: Labels = list(range(len(x)))
    dout_rows, even = x_rows, {}
    if x != dout:
        # They still have as many rows, so their first axes can be cut alike.
        x_rows = [None if axis else 0 for axis in range(len(x))]
        dout_rows = [None if axis else 0 for axis in range(len(dout))]
        even = {0: math.gcd(x[0], dout[0]) if x and dout and 0 not in x else 1}
    rows = {*x_rows, *dout_rows} - {None}
    axes: dict[str, Any] = {"x": [*x_rows, "k"], "dout": [*dout_rows, "n"]}
    axes |= {"dweight": "kn", "dweight_out": "kn", "dbias": "n", "dbias_out": "n"}
    return Plan(axes, addends={"dweight": rows, "dbias": rows, "dbias_out": "k"}, even=even)


def _images(call: Call, channels: str) -> str:
    return f"n..{channels}" if call.attrs.get("data_format") == "NHWC" else f"n{channels}.."


@register_rule("Conv2dInferSpmd", "Conv2dGradInferSpmd")
def conv2d(call: Call) -> Plan:
    """With several groups, a rank takes whole ones."""
    groups, (filters, depth, *_) = call.attrs["groups"], call.shapes["filter"]
    source, result, filter_ = ("c", "o", "oc..") if groups == 1 else ("g", "g", "g...")
    axes = dict.fromkeys(("input", "grad_input"), _images(call, source))
    axes |= dict.fromkeys(("out", "grad_out"), _images(call, result))
    axes |= dict.fromkeys(("filter", "grad_filter"), filter_)

    def convolve(local: LocalCall) -> Any:
        own = local.ranges.get("g")
        return local.run() if own is None else local.run(groups=len(own) // depth)

    is_depthwise = depth == 1 and filters == groups
    even = {} if is_depthwise else {"g": groups if depth and filters else 1}
    return Plan(axes, compute=convolve, even=even)


@register_rule("Pool2dInferSpmd", "Pool2dGradInferSpmd")
def pool2d(call: Call) -> Plan:
    return Plan(dict.fromkeys(call.shapes, _images(call, "c")))

"""sync_batch_norm_ and its gradient: x stays where it is, and only sums for each channel move."""

from __future__ import annotations

import math

from opwright import ops
from opwright._core import Tensor
from opwright._dtypes import float64
from opwright.dist._mesh import Mesh
from opwright.dist._placements import REPLICATE, Placements, Shard, summed
from opwright.dist._rules import Answer, Call, register_rule
from opwright.dist._tensors import reshard


class _Channels:
    """Puts a call's tensors where x is, in float64, where a large mean or variance is safe."""

    def __init__(self, call: Call, inputs: dict[str, Tensor]) -> None:
        shape = call.shapes["x"]
        axis = 1 if call.attrs["data_format"].startswith("NC") else len(shape) - 1
        self.others = [each for each in range(len(shape)) if each != axis]
        self.count = math.prod(shape[each] for each in self.others)
        self.mesh: Mesh = next(t.mesh for t in inputs.values() if t is not None and t.mesh)
        self.of_x = summed(tuple(inputs["x"].placements or [REPLICATE] * self.mesh.ndim))
        self.of_channels = tuple(Shard(0) if p == Shard(axis) else REPLICATE for p in self.of_x)
        self.broadcast_shape = [1 if each != axis else -1 for each in range(len(shape))]

    def _placed(self, tensor: Tensor, placements: Placements) -> Tensor:
        if tensor.placements != list(placements):
            tensor = reshard(tensor, self.mesh, placements)
        return tensor.to(float64)

    def like_x(self, tensor: Tensor) -> Tensor:
        return self._placed(tensor, self.of_x)

    def vector(self, tensor: Tensor) -> Tensor:
        return self._placed(tensor, self.of_channels)

    def spread(self, tensor: Tensor) -> Tensor:
        """A value for each channel, to broadcast against x."""
        return ops.reshape(self.vector(tensor), self.broadcast_shape)

    def total(self, values: Tensor) -> Tensor:
        """One all-reduce for each dimension of the mesh that cuts a channel's elements."""
        return self.vector(ops.sum(values, self.others))

    def factor(self, inverse_deviation: Tensor, scale: Tensor | None) -> Tensor:
        inverse = self.vector(inverse_deviation)
        return self.spread(inverse if scale is None else inverse * self.vector(scale))


def _uses_running_statistics(call: Call) -> bool:
    attrs = call.attrs
    return bool(
        attrs["use_global_stats"] or (attrs["is_test"] and not attrs["trainable_statistics"])
    )


@register_rule("SyncBatchNormInferSpmd")
def sync_batch_norm(call: Call) -> Answer:
    momentum, epsilon = call.attrs["momentum"], call.attrs["epsilon"]

    def forward(**inputs: Tensor) -> tuple[Tensor | None, ...]:
        channels = _Channels(call, inputs)
        x, running = channels.like_x(inputs["x"]), (inputs["mean"], inputs["variance"])
        if _uses_running_statistics(call):
            mean, variance = map(channels.vector, running)
            # A copy, as the running mean may change before backward.
            mean = ops.assign(mean)
            centered = x - channels.spread(mean)
        else:
            # Squares are taken about the mean of all ranks, so a large mean costs no digits.
            mean = channels.total(x) / channels.count
            centered = x - channels.spread(mean)
            variance = channels.total(centered * centered) / channels.count
            for kept, new in zip(running, (mean, variance), strict=True):
                kept[...] = channels.vector(kept) * momentum + new * (1 - momentum)
        inverse = ops.rsqrt(variance + epsilon)
        out = centered * channels.factor(inverse, inputs["scale"])
        if inputs["bias"] is not None:
            out = out + channels.spread(inputs["bias"])
        saved = (each.to(call.dtypes["saved_mean"]) for each in (mean, inverse))
        return out.to(call.dtypes["out"]), *running, *saved, None

    return forward if math.prod(call.shapes["x"]) else None


@register_rule("SyncBatchNormGradInferSpmd")
def sync_batch_norm_grad(call: Call) -> Answer:
    frozen = _uses_running_statistics(call)
    wanted = {name: call.dtypes.get(name) for name in ("x_grad", "scale_grad", "bias_grad")}

    def backward(**inputs: Tensor) -> tuple[Tensor | None, ...]:
        channels, inverse = _Channels(call, inputs), inputs["saved_variance"]
        x, g = channels.like_x(inputs["x"]), channels.like_x(inputs["out_grad"])
        found = {}
        if not frozen or wanted["scale_grad"] or wanted["bias_grad"]:
            # The saved mean may have been rounded by more than the elements differ.
            is_rounded = not frozen and call.dtypes["saved_mean"] is not float64
            mean = channels.total(x) / channels.count if is_rounded else inputs["saved_mean"]
            normalized = (x - channels.spread(mean)) * channels.spread(inverse)
            found = {"bias_grad": channels.total(g), "scale_grad": channels.total(g * normalized)}
        if wanted["x_grad"]:
            if not frozen:
                shift, slope = (channels.spread(each / channels.count) for each in found.values())
                g = g - shift - normalized * slope
            found["x_grad"] = g * channels.factor(inverse, inputs["scale"])
        return tuple(found[name].to(dtype) if dtype else None for name, dtype in wanted.items())

    return backward if math.prod(call.shapes["x"]) else None

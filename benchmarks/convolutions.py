"""conv2d with both gradients, in opwright and in torch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import frameworks
from workloads import Call, values


class Layer(NamedTuple):
    channels: int
    side: int
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1


BATCH = 8
WORKS = {
    "3 x 3, stride 2, 3 to 32 channels of 112 x 112": Layer(3, 112, 32, 3, stride=2),
    "3 x 3, 64 channels of 56 x 56": Layer(64, 56, 64, 3),
    "3 x 3, 256 channels of 7 x 7": Layer(256, 7, 256, 3),
    "1 x 1, 128 to 256 channels of 28 x 28": Layer(128, 28, 256, 1),
    "depthwise 3 x 3, stride 2, 96 channels of 56 x 56": Layer(96, 56, 96, 3, 2, groups=96),
    "depthwise 3 x 3, 256 channels of 14 x 14": Layer(256, 14, 256, 3, groups=256),
    "depthwise 7 x 7, 96 channels of 28 x 28": Layer(96, 28, 96, 7, groups=96),
}


def with_gradients(f: Any, layer: Layer, convolve: Callable[[Any, Any], Any]) -> Call:
    images = values(BATCH, layer.channels, layer.side, layer.side)
    filters = values(layer.filters, layer.channels // layer.groups, layer.kernel, layer.kernel)
    inputs = [f.tensor(images, True), f.tensor(filters, True)]
    seed = f.tensor(values(*convolve(*inputs).shape))

    def call() -> Any:
        out = convolve(*inputs)
        return [out, *f.grad([out], inputs, [seed])]

    return call


def in_opwright(threads: int, layer: Layer) -> Call:
    from opwright.ops import conv2d

    strides, paddings = [layer.stride] * 2, [layer.kernel // 2] * 2
    return with_gradients(
        frameworks.opwright(threads),
        layer,
        lambda x, w: conv2d(x, w, strides, paddings, groups=layer.groups),
    )


def in_torch(threads: int, layer: Layer) -> Call:
    from torch import conv2d

    return with_gradients(
        frameworks.torch(threads),
        layer,
        lambda x, w: conv2d(x, w, None, layer.stride, layer.kernel // 2, 1, layer.groups),
    )


BUILDERS = {"opwright": in_opwright, "torch": in_torch}

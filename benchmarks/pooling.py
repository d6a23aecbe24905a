"""Max pooling with its gradient, in opwright and in torch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import frameworks
from convolutions import BATCH
from workloads import Call, values


class Layer(NamedTuple):
    channels: int
    side: int
    kernel: int  # without a stride, the side of the output
    stride: int | None = None
    padding: int = 0
    after_relu: bool = False  # which leaves many ties
    layout: str = "NCHW"


LAYERS = {
    "2 x 2, stride 2, 64 channels of 56 x 56": Layer(64, 56, 2, 2),
    "2 x 2, stride 2, 256 channels of 8 x 8, after relu": Layer(256, 8, 2, 2, after_relu=True),
    "3 x 3, stride 2, 64 channels of 112 x 112, after relu": Layer(64, 112, 3, 2, 1, True),
    "3 x 3, stride 1, 64 channels of 28 x 28": Layer(64, 28, 3, 1, 1),
    "adaptive, 128 channels of 20 x 20 to 7 x 7": Layer(128, 20, 7),
    "global, 512 channels of 7 x 7": Layer(512, 7, 1),
}
WORKS = {
    f"{layout}, {title}": layer._replace(layout=layout)
    for layout in ("NCHW", "NHWC")
    for title, layer in LAYERS.items()
}


def arrays(layer: Layer) -> list[np.ndarray]:
    """The images and the incoming gradient, in the layer's layout."""
    side = layer.kernel
    if layer.stride:
        side = (layer.side + 2 * layer.padding - layer.kernel) // layer.stride + 1
    images, seed = (values(BATCH, layer.channels, each, each) for each in (layer.side, side))
    if layer.after_relu:
        images = images.clip(0)
    order = ["NCHW".index(axis) for axis in layer.layout]
    return [np.ascontiguousarray(each.transpose(order)) for each in (images, seed)]


def in_opwright(threads: int, layer: Layer) -> Call:
    from opwright.ops import pool2d

    f = frameworks.opwright(threads)
    images, incoming = arrays(layer)
    x, seed = f.tensor(images, True), f.tensor(incoming)
    sizes = [layer.kernel] * 2, [layer.stride or 1] * 2, [layer.padding] * 2
    attributes = *sizes, False, True, layer.layout, "max", False, not layer.stride, "EXPLICIT"

    def call() -> Any:
        out = pool2d(x, *attributes)
        return [out, *f.grad([out], [x], [seed])]

    return call


def in_torch(threads: int, layer: Layer) -> Call:
    from torch.nn.functional import adaptive_max_pool2d, max_pool2d

    f = frameworks.torch(threads)
    # Seen as NCHW, NHWC memory is torch's channels_last.
    there = [layer.layout.index(axis) for axis in "NCHW"]
    back = ["NCHW".index(axis) for axis in layer.layout]
    x, seed = (f.tensor(each).permute(there) for each in arrays(layer))
    x.requires_grad_()

    def call() -> Any:
        if layer.stride:
            out = max_pool2d(x, layer.kernel, layer.stride, layer.padding)
        else:
            out = adaptive_max_pool2d(x, layer.kernel)
        # Lazily, so that only the comparison pays for the views.
        return (each.permute(back) for each in (out, *f.grad([out], [x], [seed])))

    return call


BUILDERS = {"opwright": in_opwright, "torch": in_torch}

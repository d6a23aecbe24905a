"""Convolution and pooling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from samples import spread


def conv(
    images,
    filters,
    strides=(1, 1),
    paddings=(0, 0),
    algorithm="EXPLICIT",
    dilations=(1, 1),
    groups=1,
    layout="NCHW",
):
    tensors = spread(*images), spread(*filters, seed=1)
    return "conv2d", (
        *tensors,
        list(strides),
        list(paddings),
        algorithm,
        list(dilations),
        groups,
        layout,
    )


def pool(
    kind,
    images,
    kernel,
    strides=(1, 1),
    paddings=(0, 0),
    *,
    ceil_mode=False,
    exclusive=True,
    layout="NCHW",
    whole=False,
    adaptive=False,
    algorithm="EXPLICIT",
):
    sizes = list(kernel), list(strides), list(paddings)
    return "pool2d", (
        spread(*images),
        *sizes,
        ceil_mode,
        exclusive,
        layout,
        kind,
        whole,
        adaptive,
        algorithm,
    )


def samples():
    yield conv((2, 2, 2, 3), (2, 2, 2, 2))
    yield conv((1, 1, 4, 5), (1, 1, 2, 3), strides=(2, 3), paddings=(1, 2))
    yield conv((1, 1, 3, 4), (2, 1, 2, 2), paddings=(0, 1, 2, 0), dilations=(2, 1))
    yield conv((1, 4, 2, 2), (2, 2, 1, 2), groups=2)
    yield conv((1, 2, 3, 2), (4, 1, 2, 1), groups=2, layout="NHWC")
    yield conv((2, 2, 2, 2), (3, 2, 1, 1))
    yield conv((1, 1, 3, 4), (1, 1, 2, 3), strides=(1, 2), paddings=(5, 5), algorithm="SAME")
    yield conv((1, 1, 3, 4), (1, 1, 2, 2), algorithm="SAME", dilations=(2, 3))
    yield conv((1, 1, 3, 4), (1, 1, 2, 2), paddings=(1, 1), algorithm="VALID", dilations=(1, 2))
    yield conv((0, 2, 3, 3), (2, 2, 2, 2))
    volumes = spread(2, 1, 3, 2, 2), spread(2, 1, 2, 2, 1, seed=1)
    yield "conv3d", (*volumes, [2, 1, 1], [1, 0, 0])
    yield "unfold", (spread(2, 1, 2, 3), [2, 2], [1, 2], [1, 0, 0, 1], [1, 1])
    for kind in ("max", "avg"):
        yield pool(kind, (2, 2, 2, 3), (2, 2))
        yield pool(kind, (1, 1, 4, 5), (3, 2), (2, 3), (1, 1))
        yield pool(kind, (1, 1, 3, 4), (2, 3), (1, 2), (1, 0, 0, 2))
        yield pool(kind, (1, 1, 3, 5), (2, 2), (2, 2), ceil_mode=True)
        yield pool(kind, (1, 1, 2, 5), (1, 2), (1, 2), (0, 1), ceil_mode=True)
        yield pool(kind, (1, 3, 3, 2), (2, 2), (1, 2), (0, 1), layout="NHWC")
        yield pool(kind, (1, 2, 2, 3), (1, 1), (1, 1), (1, 1), whole=True)
        yield pool(kind, (1, 1, 4, 5), (3, 2), adaptive=True)
        yield pool(kind, (1, 2, 3, 2), (3, 2), adaptive=True, layout="NHWC")
        yield pool(kind, (1, 1, 3, 5), (2, 3), (2, 2), algorithm="SAME")
        yield pool(kind, (1, 1, 3, 4), (2, 2), (1, 2), (1, 1), algorithm="VALID")
        yield pool(kind, (0, 2, 3, 3), (2, 2))
    yield pool("avg", (1, 1, 4, 4), (3, 3), (2, 2), (1, 1), exclusive=False, ceil_mode=True)
    yield pool("avg", (1, 1, 3, 4), (2, 3), (1, 1), (1, 0, 0, 2), exclusive=False)
    for images, *attributes in [
        ((2, 2, 2, 3), [2, 2], [1, 1], [0, 0], False, False, False),
        ((1, 1, 4, 5), [3, 2], [2, 3], [1, 1], False, False, False),
        ((1, 1, 3, 5), [2, 2], [2, 2], [0, 0], False, False, True),
        ((1, 2, 2, 3), [1, 1], [1, 1], [1, 1], True, False, False),
        ((1, 1, 4, 5), [3, 2], [1, 1], [0, 0], False, True, False),
        ((0, 2, 3, 3), [2, 2], [1, 1], [0, 0], False, False, False),
    ]:
        yield "max_pool2d_with_index", (spread(*images), *attributes)


def differs_from_paddle(name, args):
    if name == "conv2d" and args[4] == "SAME" and args[5] != [1, 1]:
        return "Paddle ignores dilations under SAME"
    if name == "pool2d":
        _, _, _, paddings, ceil_mode, exclusive, _, kind, _, adaptive, _ = args
        if adaptive and kind == "max":
            return "Paddle's kernel for a maximum slides its windows even when they are adaptive"
        if ceil_mode and paddings == [0, 1]:
            return "Paddle keeps a last window that holds no element"
        if not exclusive and len(paddings) == 4:
            return "Paddle counts the padding before an axis in place of the padding after it"
    return None


def integer_calls(x, y):
    images, filters = x.reshape(1, 3, 7, 10), y[:2, :18].reshape(2, 3, 2, 3)
    windows = sliding_window_view(images, (2, 3), (2, 3))
    yield "conv2d", (images, filters), np.einsum("ncyxij,ocij->noyx", windows, filters)
    volumes = images[None], filters[:, None]
    yield "conv3d", volumes, np.einsum("ncyxij,ocij->noyx", windows, filters)[:, :, None]
    largest, tap = windows.max((4, 5)), windows.reshape(1, 3, 6, 8, 6).argmax(4)
    window = [2, 3], [1, 1], [0, 0]
    yield "pool2d", (images, *window, False, True, "NCHW", "max", False, False, "EXPLICIT"), largest
    mask = (np.arange(6)[:, None] + tap // 3) * 10 + np.arange(8) + tap % 3
    yield "max_pool2d_with_index", (images, *window), (largest, mask.astype("int32"))

"""The transposed and depthwise convolutions, and fold."""

from samples import spread


def operands(images, filters):
    return spread(*images), spread(*filters, seed=1)


def samples():
    pair = operands((2, 2, 2, 2), (2, 1, 2, 2))
    yield "depthwise_conv2d", (*pair, [1, 1], [0, 1], "EXPLICIT", 2)
    yield "depthwise_conv2d_transpose", (*pair, [1, 2], [0, 1], [], [], "EXPLICIT", 2)
    yield "conv2d_transpose", (*pair, [2, 1], [1, 0], [1, 0])
    last = operands((1, 2, 2, 2), (2, 1, 2, 3))
    yield "conv2d_transpose", (*last, [1, 2], [0, 0], [], [2, 5], "SAME", 1, [1, 1], "NHWC")
    yield "conv2d_transpose_bias", (*operands((2, 2, 1, 2), (2, 2, 1, 2)), spread(2))
    yield "conv3d_transpose", (*operands((1, 2, 2, 1, 2), (2, 1, 2, 2, 1)), [2, 1, 1], [1, 0, 0])
    narrow = operands((2, 2, 2, 1), (2, 1, 2, 1))
    yield "conv_transpose", (*narrow, [1, 1], [0, 0], [1, 0], [], "VALID", 1, [2, 1], "NCHW")
    yield "fold", (spread(2, 4, 3), [2, 3], [2, 2], [1, 2], [1, 0, 1, 0], [1, 1])


def differs_from_paddle(name, args):
    if name == "conv_transpose":
        return "Paddle has no such op"
    if name == "conv2d_transpose_bias":
        return "Paddle has a kernel only for oneDNN"
    return None

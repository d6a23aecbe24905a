"""Shuffles, shifts and padding of images."""

from samples import spread


def samples():
    yield "pixel_shuffle", (spread(2, 4, 1, 2), 2)
    yield "pixel_unshuffle", (spread(2, 2, 2, 2), 2, "NHWC")
    yield "channel_shuffle", (spread(2, 6, 1, 2), 2)
    yield "shuffle_channel", (spread(2, 6, 1, 2), 3)
    yield "temporal_shift", (spread(4, 4, 1, 2), 2)
    yield "pad3d", (spread(2, 1, 2, 1, 3), [2, 0, 0, 0, 0, 1], "reflect")
    yield "pad3d", (spread(1, 1, 2, 2, 2), [1, -1, 0, 1, 0, 0], "constant", 0.5, "NDHWC")
    yield "pad3d", (spread(1, 1, 1, 2, 2), [0, 3, 1, 0, 0, 0], "circular")


def differs_from_paddle(name, args):
    return (
        "Paddle's CPU kernel moves only part of each channel" if name == "shuffle_channel" else None
    )

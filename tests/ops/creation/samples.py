"""Copies within a place, so that they run on meta too. tests/backend crosses places."""

import numpy as np

from samples import spread


def samples():
    for shape in [(2, 3), (), (0, 2)]:
        yield "copy_to", (spread(*shape), None, True)
    yield "copy_to", (np.arange(3), None, False)


def differs_from_paddle_gradient(name, args):
    return "Paddle's copy_to op records no gradient"

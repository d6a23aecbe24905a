import numpy as np

from ops.messages.samples import EDGES
from samples import spread


def samples():
    x, y = spread(3, 2), spread(4, 2, seed=1)
    yield "send_u_recv", (x, *EDGES, "SUM", [0])
    yield "send_u_recv", (x, *EDGES, "MIN", [4])
    yield "send_ue_recv", (x, y, *EDGES, "MUL", "MEAN", [0])
    yield "send_uv", (x, spread(3, 1), *EDGES, "MUL")
    yield "segment_pool", (y, np.array([0, 0, 2, 2]), "MAX")


def needs_data(name, args):
    return name == "segment_pool"

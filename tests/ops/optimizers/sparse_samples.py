import numpy as np

from ops.optimizers.steps import ADAM, EACH, arguments
from ops.sparse_tensors import matrix


def samples():
    rows = matrix("selected_rows")
    for name, attributes in [*EACH, ("adam_", ADAM | {"lazy_mode": True})]:
        yield name, (arguments(name, attributes, (3, 3)) | {"grad": rows}).values()
    yield "sgd_", (rows, np.array(0.5), rows, None)


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

import opwright
from ops.sparse_tensors import LAYOUTS, matrix
from samples import spread


def samples():
    for layout in [*LAYOUTS, "selected_rows"]:
        yield "add_n", ([matrix(layout), matrix(layout, 1)],)
    rows = matrix("selected_rows")
    yield "add_n", ([spread(2, 3), spread(2, 3, seed=1), spread(2, 3, seed=2)],)
    yield "add_n", ([rows, opwright.tensor(spread(3, 3))],)


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

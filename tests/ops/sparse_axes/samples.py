from ops.sparse_tensors import of_each_kind


def samples():
    for x in of_each_kind():
        for name, *attributes in [
            ("softmax", -1),
            ("softmax", 0),
            ("reshape", [-1, 3]),
            ("transpose", [*range(1, x.ndim), 0]),
            ("slice", [0, -1], [1, -2], [9, 3]),
            ("sum",),
            ("sum", [1], None, True),
        ]:
            yield f"sparse_{name}", (x, *attributes)


def order(name, args):
    return 1


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

from samples import spread


def samples():
    x, y = spread(2, 3), spread(2, 3, seed=1)
    yield "broadcast_tensors", ([spread(2, 1), spread(3)],)
    yield "expand_as", (spread(3), None, [2, 3])
    yield "expand_as", (spread(2, 1), y, [2, 3])
    yield "meshgrid", ([spread(2), spread(3)],)
    yield "crop", (spread(3, 3), [2, -1], [0, 1])
    yield "unbind", (x, -1)
    yield "reverse", (x, [1])
    yield "view_shape", (x, [-1, 2])
    yield "trans_layout", (spread(2, 1, 3), [2, 0, 1])
    yield "share_data", (x,)
    yield "assign_out_", (x, y.astype("int64"))
    yield "set_value", (x, [1], [2], [1], [0], [0], [], [3], [7.0, 8.0, 9.0])
    yield "partial_concat", ([x, y], 1, -1)
    yield "partial_sum", ([x, y], 1, 2)


def integer_calls(x, y):
    yield "trans_layout", (x, [1, 0]), x.T
    yield "assign_out_", (x, y), x
    yield "partial_sum", ([x, y], -9, 4), (x + y)[:, -9:-5]


def differs_from_paddle_gradient(name, args):
    return "Paddle's records no gradient" if name == "share_data" else None

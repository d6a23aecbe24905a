from samples import spread


def samples():
    yield "concat", ([spread(2, 3), spread(1, 3)], 0)
    yield "concat", ([spread(2, 1), spread(2, 0), spread(2, 2)], -1)
    yield "concat", ([spread(3)], 0)
    yield "concat", ([spread(0, 2), spread(0, 1)], 1)
    for shape, axis in [((2, 3), 0), ((2, 3), 1), ((3,), -1), ((), 0), ((0, 2), 1)]:
        yield "stack", ([spread(*shape), spread(*shape, seed=1)], axis)
    yield "split", (spread(2, 5), [2, 3], 1)
    yield "split", (spread(5, 2), [1, -1, 2], -2)
    yield "split", (spread(0, 3), [1, 2], 1)
    yield "split_with_num", (spread(2, 6), 3, 1)
    yield "split_with_num", (spread(2, 6), 3, -1)
    yield "split_with_num", (spread(2, 3), 1, 0)
    yield "split_with_num", (spread(0, 2), 2, 1)
    yield "unstack", (spread(3, 2), 0, 3)
    yield "unstack", (spread(2, 3, 2), -2, 3)
    yield "unstack", (spread(2), 0, 0)
    yield "unstack", (spread(2, 0), 0, 2)


def differs_from_paddle(name, args):
    if name == "split_with_num" and args[2] < 0:
        return "Paddle's infer_meta refuses a negative axis"
    if name == "unstack" and args[2] == 0:
        return "Paddle refuses its own default for num"
    return None

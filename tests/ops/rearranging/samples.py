from samples import spread


def samples():
    for shape in [(2, 3), (), (0, 2)]:
        yield "assign", (spread(*shape),)
    for shape, times in [((2, 3), [2, 1]), ((2, 2), [3]), ((2,), [2, 1, 3]), ((), [2]), ((), [])]:
        yield "tile", (spread(*shape), times)
    yield "tile", (spread(0, 2), [2, 2])
    yield "tile", (spread(2), [0])
    for shape, axis in [((2, 3), [1]), ((2, 3, 2), [0, -1]), ((3,), []), ((), []), ((0, 2), [1])]:
        yield "flip", (spread(*shape), axis)
    yield "roll", (spread(3, 4), [1, -6], [0, 1])
    yield "roll", (spread(3, 4), [1, 2], [-1, 1])
    yield "roll", (spread(2, 3), [2], [])
    yield "roll", (spread(), [1], [])
    yield "roll", (spread(0, 3), [1], [1])
    for name in ("tril", "triu"):
        for shape, diagonal in [
            ((3, 4), 0),
            ((2, 3, 2), -1),
            ((3, 3), 1),
            ((2, 2), 5),
            ((0, 2), 0),
        ]:
            yield name, (spread(*shape), diagonal)

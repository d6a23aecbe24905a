from samples import spread


def samples():
    for shape, target in [((2, 3), [3, 2]), ((2, 3, 2), [0, -1]), ((), [1, 1]), ((0, 3), [3, 0])]:
        yield "reshape", (spread(*shape), target)
    for shape, perm in [((2, 3), [1, 0]), ((2, 3, 2), [1, -1, 0]), ((), []), ((0, 2), [1, 0])]:
        yield "transpose", (spread(*shape), perm)
    for shape, target in [((3,), [2, 3]), ((2, 1), [2, -1, 3]), ((), [2]), ((1, 2), [0, 2])]:
        yield "expand", (spread(*shape), target)
    for shape, axis in [
        ((1, 3, 1), []),
        ((1, 3, 1), [-1]),
        ((1, 3), [0, 1]),
        ((), []),
        ((0, 1), [1]),
    ]:
        yield "squeeze", (spread(*shape), axis)
    for shape, axis in [
        ((2, 3), [1]),
        ((2, 3), [2, 0]),
        ((2,), [-2, -1]),
        ((), [0]),
        ((0, 2), [1]),
    ]:
        yield "unsqueeze", (spread(*shape), axis)
    yield "flatten", (spread(2, 3, 2), 0, 1)
    yield "flatten", (spread(2, 3, 2), -2, -1)
    yield "flatten", (spread(), 0, -1)
    yield "flatten", (spread(2, 0, 3), 1, 2)

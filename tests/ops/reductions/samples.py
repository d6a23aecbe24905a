import itertools

import numpy as np

from samples import spread

AXES = [
    ((2, 3), [], False),
    ((2, 3), [0], True),
    ((2, 5), [-1], False),
    ((2, 3, 2), [1], False),
    ((2, 2, 3), [-1, 0], True),
    ((), [], False),
    ((), [0], True),
    ((0, 3), [1], False),
]

LINES = [((2, 4), -1), ((2, 3, 2), 1), ((3, 2), 0), ((), 0), ((0, 3), 1)]


def samples():
    for shape, axis, keepdim in [
        ((2, 3), [], False),
        ((2, 3), [0], True),
        ((2, 3, 2), [-1, 0], False),
        ((), [], False),
        ((), [0], True),
        ((0, 3), [1], False),
    ]:
        yield "sum", (spread(*shape), axis, None, keepdim)
        yield "mean", (spread(*shape), axis, keepdim)
    yield "sum", (spread(0, 3), [0], None, False)
    yield "sum", (np.arange(6, dtype="int32"), [], None, False)
    for axis, keepdims, flatten in [(0, False, False), (-1, True, False), (0, False, True)]:
        yield "argmax", (spread(2, 3), axis, keepdims, flatten, "int64")
    for shape, axis, keepdim in AXES:
        x = spread(*shape)
        for name in ("max", "min", "amax", "amin"):
            yield name, (x, axis, keepdim)
        for name in ("prod", "logsumexp"):
            yield name, (x, axis, keepdim, False)
        yield "all", (np.asarray(x > -1), axis, keepdim)
        yield "any", (np.asarray(x > 1), axis, keepdim)
    for name in ("prod", "logsumexp"):
        yield name, (spread(2, 3), [0], False, True)
    for name in ("max", "min", "amax", "amin"):
        yield name, (np.array([[3, -1, 3], [0, 7, -2]], "int32"), [1], False)
    for name in ("all", "any"):
        yield name, (np.array([[0.0, 0.5], [0.0, 0.0], [-1.0, 2.0]]), [1], False)
        yield name, (np.zeros((0, 2), bool), [0], False)
    zeros = np.array([[0.0, 1.5, -2, 0.5], [0, 0.7, 0, -1.2], [0, 0, 1.1, 0]])
    yield "prod", (zeros, [1], False, False)
    yield "prod", (spread(0, 3), [0], False, False)
    yield "prod", (np.array([[2, -3], [4, 5]], "int32"), [0], False, False)
    for axis, keepdims, flatten in [(0, False, False), (-1, True, False), (0, False, True)]:
        yield "argmin", (spread(2, 3), axis, keepdims, flatten, "int64")
    yield "argmin", (spread(), 0, False, False, "int32")
    for shape, axis in LINES:
        x = spread(*shape)
        yield "cumsum", (x, axis, False, False, False)
    for flatten, exclusive, reverse in itertools.product((False, True), repeat=3):
        yield "cumsum", (spread(3, 2), 0, flatten, exclusive, reverse)
    yield "cumsum", (spread(), -1, True, False, False)
    yield "cumsum", (np.arange(6, dtype="int32").reshape(2, 3), 1, False, True, False)


def for_installed_paddle(name, described):
    if name not in ("argmax", "argmin"):
        return described
    x, axis, keepdims, flatten, dtype = described
    return [x, ("int", None, False) if flatten[1] else axis, keepdims, dtype]


def differs_from_paddle_gradient(name, args):
    if name == "prod" and not args[0].all():
        return "Paddle's gradient divides by each element, which gives NaN at a zero"
    return None


def differs_from_paddle(name, args):
    if name == "logsumexp" and args[3]:
        return "Paddle ignores reduce_all when it is given axes"
    return None

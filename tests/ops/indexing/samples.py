import numpy as np

from samples import spread

ROWS = np.array([2, 0, 2])
MASK = np.array([True, False, True])


def samples():
    pair = [np.array([[2], [0]]), np.array([1, -1], np.int32)]
    yield "index_get", (spread(3, 2), pair)
    yield "index_get", (spread(3, 2), [MASK])
    yield "index_put", (spread(3, 2), [np.array([2, 0])], spread(2, 2), False)
    yield "index_put", (spread(3, 2), pair, spread(2), False)
    yield "index_put", (spread(3, 2), [ROWS], spread(3, 2, seed=1), True)
    yield "index_select", (spread(2, 3), ROWS, 1)
    yield "index_select_strided", (spread(2, 3), 1, 1)
    yield "index_sample", (spread(2, 3), np.array([[2, 2], [0, 1]]))
    yield "index_add", (spread(3, 2), ROWS, spread(3, 2, seed=1), 0)
    yield "index_add", (spread(2, 3), ROWS[:2], spread(2, 2), -1)
    yield "scatter", (spread(3, 2), ROWS[:2], spread(2, 2), True)
    yield "scatter", (spread(3, 2), ROWS, spread(3, 2, seed=1), False)
    yield "nonzero", (np.array([[0, 3, 0], [1, 0, -2]]),)
    yield "masked_select", (spread(2, 3), MASK)
    yield "repeat_interleave", (spread(2, 3), 2, -1)
    yield "repeat_positions", (ROWS,)
    yield "repeat_interleave_with_tensor_index", (spread(2, 3), ROWS, 1)
    yield "multiplex", ([spread(3, 2), spread(3, 2, seed=1)], np.array([[1], [0], [1]], np.int32))


def needs_data(name, args):
    if name == "index_get":
        return args[1][0].dtype == bool
    return name in (
        *("nonzero", "masked_select", "repeat_positions", "repeat_interleave_with_tensor_index"),
    )


def differs_from_paddle(name, args):
    return "Paddle has no such op" if name in ("index_get", "repeat_positions") else None


def differs_from_paddle_gradient(name, args):
    if name == "index_put" and len(args[1]) == 2:
        return "Paddle gives a gradient to values that were overwritten"
    return None


def for_installed_paddle(name, described):
    """Its repeats have since gained `output_size`."""
    return [*described, ("int64_t", -1, False)] if name.startswith("repeat_") else described


def integer_calls(x, y):
    yield "index_get", (x, [ROWS]), x[ROWS]
    assigned, added = x.copy(), x.copy()
    assigned[ROWS] = y
    np.add.at(added, ROWS, y)
    yield "index_put", (x, [ROWS], y), assigned
    yield "index_put", (x, [ROWS], y, True), added
    yield "index_add", (x, ROWS, y), added
    yield "nonzero", (x,), np.argwhere(x)
    yield "masked_select", (x, y > 9), x[y > 9]
    yield "repeat_interleave", (x, 2, 1), np.repeat(x, 2, 1)
    if x.dtype.itemsize >= 4:
        yield "repeat_positions", (x[0] % 3,), np.repeat(np.arange(70), x[0] % 3)

import numpy as np

from samples import spread


def samples():
    yield "zeros_like", (spread(2, 3), None, "cpu")
    yield "ones_like", (spread(2), "int32", "cpu")
    yield "eye", (2, 3, "float64", "cpu")
    yield "empty", ([2, 3], "float32", "cpu")
    yield "empty_like", (spread(2), None, "cpu")
    yield "fill", (spread(2, 3), 1.5)
    yield "full_", (np.arange(6), [2, 3], 7, "int64", None)
    yield "full_with_tensor", (spread(1), [2, 3], "float64")
    yield "full_batch_size_like", (spread(2, 3), [-1, 2], "float64", 1.5, 1, 0, "cpu")
    yield "from_values", ([2, 1], "float64", [1.5, 2], "cpu")
    yield "assign_value_", (np.arange(2), [2], "int64", [5, -2], None)
    yield "full_int_array", ([3, -1], "int64", "cpu")
    for name in ("numel", "is_empty", "shape", "shape64"):
        yield name, (spread(2, 3),)


def integer_calls(x, y):
    lowest, highest = int(x[0, 0]), int(x[0, 1])
    yield "fill", (x, lowest), np.full_like(x, lowest)
    yield "from_values", ([2], x.dtype, [lowest, highest]), x[0, :2]
    yield "full_", (y, [2], highest, x.dtype), np.full(2, highest, x.dtype)
    yield "assign_value_", (y, [2], x.dtype, [lowest, highest]), x[0, :2]


def differs_from_paddle(name, args):
    if name in ("empty", "empty_like"):
        return "Paddle leaves the elements unset"
    return "Paddle has only assign_value_" if name == "from_values" else None


def differs_from_paddle_gradient(name, args):
    return "Paddle's records no gradient" if name == "full_with_tensor" else None

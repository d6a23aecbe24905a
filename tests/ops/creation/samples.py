import numpy as np

from samples import spread


def samples():
    yield "full", ([2, 3], 1.5, "float64", "cpu")
    yield "full", ([], 7, "int32", "cpu")
    yield "full", ([0, 2], 1.0, "float32", "cpu")
    yield "zeros", ([2, 3], "float64", "cpu")
    yield "ones", ([2], "int32", "cpu")
    yield "one_hot", (np.array([[2, 0], [1, 2]]), 4)
    for dtype in ("float64", "float32", "int64"):
        yield "cast", (spread(2, 3), dtype)
    for bounds, dtype in [
        ((0.0, 1.0, 0.25), "float64"),
        ((0.0, 0.3, 0.1), "float32"),
        ((5, -2, -3), "int64"),
        ((1, 4, 1), "int32"),
        ((3, 3, 1), "int64"),
    ]:
        yield "arange", (*(np.array([each], dtype) for each in bounds), dtype, None)
    yield "full_like", (spread(2, 3), 1.5, "float64", "cpu")
    yield "full_like", (spread(), 7, "int32", "cpu")
    yield "full_like", (spread(0, 2), 1.0, "float32", "cpu")
    # Copies within a place, so that they run on meta too. tests/backend crosses places.
    for shape in [(2, 3), (), (0, 2)]:
        yield "copy_to", (spread(*shape), None, True)
    yield "copy_to", (np.arange(3), None, False)


def differs_from_paddle_gradient(name, args):
    if name == "copy_to":
        return "Paddle's copy_to op records no gradient"
    return None

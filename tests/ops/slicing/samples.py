from samples import spread


def samples():
    yield "slice", (spread(3, 4), [0, 1], [1, -3], [100, -1], [1, 1], [])
    yield "slice", (spread(3, 4), [1], [2], [3], [1], [1])
    yield "slice", (spread(4), [0], [-1], [4], [1], [0])
    yield "slice", (spread(3, 4), [0], [2], [1], [1], [])
    yield "slice", (spread(0, 4), [1], [1], [3], [1], [])
    yield "strided_slice", (spread(4, 5), [0, 1], [0, 1], [4, 5], [2, 3])
    yield "strided_slice", (spread(2, 5), [1], [4], [-6], [-2])
    yield "strided_slice", (spread(5), [0], [-1], [1], [-1])
    yield "strided_slice", (spread(0, 3), [1], [0], [3], [2])
    name = "set_value_with_tensor"
    yield name, (spread(3, 4), spread(3, 2), [0], [4], [2], [1], [], [])
    yield name, (spread(3, 4), spread(4), [1], [3], [1], [0], [], [])
    yield name, (spread(3, 4), spread(3), [1], [2], [1], [1], [1], [])
    yield name, (spread(3, 4), spread(3, 1), [1], [2], [1], [1], [1], [1])
    yield name, (spread(5), spread(3), [4], [-6], [-2], [0], [], [])
    yield name, (spread(2, 3), spread(), [0], [1], [1], [0], [], [])
    yield name, (spread(), spread(seed=1), [], [], [], [], [], [])
    yield name, (spread(0, 3), spread(2), [0], [2], [1], [1], [], [])
    yield "pad", (spread(2, 3), [1, 0, 0, 2], 1.5)
    yield "pad", (spread(3), [0, 0], 0.0)
    yield "pad", (spread(0, 2), [1, 1, 0, 1], -1.0)
    yield "pad", (spread(), [], 1.0)


def differs_from_paddle(name, args):
    if name in ("pad", "set_value_with_tensor") and args[0].ndim == 0:
        return "Paddle refuses a 0-d tensor, or aborts"
    return None


def differs_from_paddle_gradient(name, args):
    if name == "set_value_with_tensor" and args[0].size == 0:
        return "Paddle leaves values_grad uninitialised when x is empty"
    return None

from samples import spread


def samples():
    yield "zeros_like", (spread(2, 3), None, "cpu")
    yield "ones_like", (spread(2), "int32", "cpu")
    yield "eye", (2, 3, "float64", "cpu")

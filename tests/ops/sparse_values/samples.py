import opwright
from ops.sparse_tensors import LAYOUTS, hybrid, matrix, of_each_kind, stored
from opwright import ops
from samples import spread

VALUE_WISE = {
    **dict.fromkeys(
        [
            "abs",
            "asinh",
            "atan",
            "expm1",
            "relu",
            "relu6",
            "sin",
            "sinh",
            "square",
            "tanh",
            "isnan",
        ],
        (-2, 2),
    ),
    **dict.fromkeys(["acos", "asin", "atanh", "tan"], (-0.9, 0.9)),
    **dict.fromkeys(["acosh", "log1p", "sqrt"], (1.2, 3)),
}

# Their gradients are written with differentiable ops.
ANY_ORDER = {"sparse_scale", "sparse_divide_scalar"}


def samples():
    for x in of_each_kind():
        for name, *attributes in [
            ("leaky_relu", 0.3),
            ("pow", 3.0),
            ("scale", 2.0, 1.0, False),
            ("divide_scalar", 4.0),
            ("full_like", 2.5, "float32"),
            ("cast", "int32", "float32"),
        ]:
            yield f"sparse_{name}", (x, *attributes)
        yield "sparse_multiply", (x, x)
    for layout in LAYOUTS:
        for name, (low, high) in VALUE_WISE.items():
            yield f"sparse_{name}", (matrix(layout, 0, low, high),)
        for name in ("add", "subtract", "multiply"):
            yield f"sparse_{name}", (matrix(layout), matrix(layout, 1))
        yield "sparse_divide", (matrix(layout), stored(spread(3, 3, low=1), layout))
    yield "sparse_add", (hybrid(), spread(2))
    yield "sparse_add", (hybrid(), spread(1, 1))


def order(name, args):
    has_gradient = opwright.schema(getattr(ops, name)).backward
    return 1 if has_gradient and name not in ANY_ORDER else None


def differs_from_paddle(name, args):
    return "sparse ops are compared with their dense equivalents"

"""Compares every standard op that takes integers with NumPy, over each dtype's whole range."""

import itertools

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright._dtypes import INTEGERS
from samples import all_samples, convert

# The rows are long enough for a vector loop and its remainder.
SHAPE = (3, 70)
ROWS = np.array([2, 0, 2])
COLUMNS = np.array([[69, 0], [1, 2], [5, 3]])
MODULES = dict.fromkeys(each.module for each in all_samples())
OF_FAMILIES = [each.integer_calls for each in MODULES if hasattr(each, "integer_calls")]


def whole_range(dtype, seed=0):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng(seed)
    values = rng.integers(limits.min, limits.max, SHAPE, dtype, endpoint=True)
    values[:, 3::4] = 0
    values[0, :3] = limits.min, limits.max, limits.min + 1 if seed else 1
    return values


def assigned(array, key, values):
    result = array.copy()
    result[key] = values
    return result


def added_at(array, key, values):
    result = array.astype(np.result_type(array, values))
    np.add.at(result, key, values)
    return result


def joint_calls(x, y):
    """Each is the op's name, its arguments and NumPy's result. The two dtypes may differ."""
    spelt_otherwise = {"less_than": "less", "greater_than": "greater"}
    for name in (
        *("add", "subtract", "multiply", "maximum", "minimum", "equal", "not_equal", "less_equal"),
        *("greater_equal", "logical_and", "logical_or", "logical_xor", *spelt_otherwise),
    ):
        yield name, (x, y), getattr(np, spelt_otherwise.get(name, name))(x, y)
    yield "elementwise_pow", (x, y % 11), x ** (y % 11)
    yield "where", (x > 9, x, y), np.where(x > 9, x, y)
    yield "concat", ([x, y], 1), np.concatenate([x, y], 1)
    yield "stack", ([x, y], 1), np.stack([x, y], 1)
    yield "cast", (x, y.dtype), x.astype(y.dtype)
    yield "set_value_with_tensor", (x, y[0], [1], [2], [1], [0], [], []), assigned(x, 1, y[0])


def unmixed_calls(x, y):
    """These refuse two integer dtypes."""
    yield "matmul", (x, y, False, True), x @ y.T
    batches = x.reshape(3, 1, 7, 10), y.reshape(7, 10, 3)
    yield "matmul", batches, np.matmul(*batches)
    yield "matmul", (x[0], y[0]), np.asarray(x[0] @ y[0])
    yield "addmm", (x[0, :3], x, y.T, 2, 3), (x @ y.T) * 3 + x[0, :3] * 2
    yield "scatter_nd_add", (x, ROWS[:, None], y), added_at(x, ROWS, y)
    for name in ("add", "subtract", "multiply"):
        yield f"sparse_{name}", (coo(x), coo(y)), getattr(np, name)(x, y)


def coo(array):
    return ops.sparse_to_sparse_coo(opwright.tensor(array), 2)


def dense_calls(x, y):
    dtype, limits = x.dtype, np.iinfo(x.dtype)
    for name in ("abs", "sign", "square", "isnan", "isinf", "isfinite", "logical_not"):
        yield name, (x,), getattr(np, name)(x)
    for name in ("ceil", "floor", "trunc", "assign"):
        yield name, (x,), x
    for decimals in (0, 30, -1, -2):
        exact = [[round(each, decimals) % 2**64 for each in row] for row in x.tolist()]
        yield "round", (x, decimals), np.array(exact, "uint64").astype(dtype)
    ties = np.array([5, 15, 25, -5, -15, -25]).astype(dtype)[: 6 if limits.min else 3]
    yield "round", (ties, -1), np.array([0, 20, 20, 0, -20, -20]).astype(dtype)[: ties.size]
    yield "relu", (x,), np.maximum(x, 0)
    yield "relu6", (x,), np.clip(x, 0, 6)
    for name, top in (("sparse_relu", None), ("sparse_relu6", 6)):
        yield name, (coo(x),), np.clip(x, 0, top)
    yield "scale", (x, 3, 100), x * 3 + 100
    yield "scale", (x, 3, 100, False), (x + 100) * 3
    for power in (2, 3, 7):
        yield "pow", (x, power), x**power
    yield "clip", (x, 5, 100), np.clip(x, 5, 100)
    yield "clip", (x, -1e30, 1e30), x
    yield "full", ([2], limits.min, dtype), np.full(2, limits.min, dtype)
    yield "full_like", (x, limits.max), np.full_like(x, limits.max)
    bounds = [np.array(each, dtype) for each in (limits.min, limits.min + 100, 7)]
    yield "arange", (*bounds, None), np.arange(*map(int, bounds), dtype=dtype)

    yield "gather", (x, ROWS), x[ROWS]
    yield "gather_nd", (x, ROWS[:, None]), x[ROWS]
    yield "take_along_axis", (x, COLUMNS, 1), np.take_along_axis(x, COLUMNS, 1)
    key = np.arange(3)[:, None], COLUMNS
    yield "put_along_axis", (x, COLUMNS, y[:, :2], 1), assigned(x, key, y[:, :2])
    yield "put_along_axis", (x, COLUMNS, y[:, :2], 1, "add"), added_at(x, key, y[:, :2])
    yield "split", (x, [1, 69], 1), np.split(x, [1], 1)
    yield "split_with_num", (x, 2, 1), np.split(x, 2, 1)
    yield "unstack", (x,), list(x)
    yield "tile", (x, [2, 2]), np.tile(x, (2, 2))
    yield "flip", (x, [1]), x[:, ::-1]
    yield "roll", (x, [3], [1]), np.roll(x, 3, 1)
    yield "tril", (x, 1), np.tril(x, 1)
    yield "triu", (x, 1), np.triu(x, 1)
    yield "slice", (x, [1], [2], [9], [], []), x[:, 2:9]
    yield "strided_slice", (x, [1], [60], [2], [-3]), x[:, 60:2:-3]
    yield "pad", (x, [1, 1, 1, 1], limits.min), np.pad(x, 1, constant_values=limits.min)
    yield "transpose", (x, [1, 0]), x.T
    yield "expand", (x, [2, *SHAPE]), np.broadcast_to(x, (2, *SHAPE))

    for axis in (0, 1):
        for name in ("max", "min", "amax", "amin", "all", "any"):
            yield name, (x, [axis]), getattr(np, name)(x, axis)
        for name in ("argmax", "argmin"):
            yield name, (x, axis), getattr(np, name)(x, axis)
        yield "sum", (x, [axis]), x.sum(axis, "int64")
        yield "sum", (x, [axis], dtype), x.sum(axis, dtype)
        product = (x | 1).prod(axis, "int64" if dtype.itemsize < 4 else dtype)
        yield "prod", (x | 1, [axis], False, False), product
        yield "cumsum", (x, axis), x.cumsum(axis, dtype)
        yield "argsort", (x, axis), (np.sort(x, axis), np.argsort(x, axis, "stable"))
    order = np.argsort(~x, 1, "stable")[:, :5]
    yield "topk", (x, 5), (np.take_along_axis(x, order, 1), order)


def sparse_calls(x, y):
    s, at = coo(x), np.nonzero(x)
    crows = np.searchsorted(at[0], np.arange(4))
    for name in ("abs", "square", "isnan"):
        yield f"sparse_{name}", (s,), getattr(np, name)(x)
    yield "sparse_pow", (s, 3), x**3
    yield "sparse_scale", (s, 3, 0, True), x * 3
    yield "sparse_full_like", (s, 7), (x != 0).astype(x.dtype) * 7
    yield "sparse_cast", (s, None, "int8"), x.astype("int8")
    yield "sparse_reshape", (s, [70, 3]), x.reshape(70, 3)
    yield "sparse_transpose", (s, [1, 0]), x.T
    yield "sparse_slice", (s, [1], [2], [9]), x[:, 2:9]
    yield "sparse_sum", (s, [1]), x.sum(1, "int64")
    yield "sparse_sparse_coo_tensor", (np.tile(x[at], 2), np.tile(at, 2), SHAPE), x + x
    yield "sparse_sparse_csr_tensor", (x[at], crows, at[1], SHAPE), x
    yield "sparse_selected_rows", (x, ROWS, 3), added_at(0 * x, ROWS, x)
    yield "sparse_with_values", (s, y[at]), y * (x != 0)
    yield "sparse_mask_as", (y, s), y * (x != 0)
    yield "sparse_values", (s,), x[at]
    yield "sparse_indices", (s,), np.array(at)
    yield "sparse_crows", (ops.sparse_to_sparse_csr(s),), crows
    yield "sparse_to_sparse_coo", (x, 1), x
    for name in ("to_dense", "to_sparse_csr", "coalesce"):
        yield f"sparse_{name}", (s,), x


def all_calls(dtype):
    x, y = whole_range(dtype), whole_range(dtype, seed=1)
    sources = [joint_calls, unmixed_calls, dense_calls, sparse_calls, *OF_FAMILIES]
    return [call for source in sources for call in source(x, y)]


def compare(calls):
    for name, args, expected in calls:
        found = getattr(ops, name)(*convert(args))
        if isinstance(expected, np.ndarray):
            found, expected = [found], [expected]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours.to_dense().numpy(), theirs, name, strict=True)


def test_every_op_that_takes_integers_is_compared():
    schemas = [opwright.schema(getattr(ops, name)) for name in ops.__all__]
    taking = {
        schema.name.removesuffix("_")
        for schema in schemas
        if schema.forward is None and any("int32" in kernel.dtypes for kernel in schema.kernels)
    }
    # Its input holds indices, which are int32 or int64.
    assert taking - {name.removesuffix("_") for name, _, _ in all_calls("int32")} == {"one_hot"}


@pytest.mark.parametrize("dtype", INTEGERS)
def test_one_dtype(dtype):
    compare(all_calls(dtype))


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(INTEGERS, 2)))
def test_two_dtypes(first, second):
    x, y = whole_range(first), whole_range(second, seed=1)
    compare(joint_calls(x, y))
    for name, args, _ in unmixed_calls(x, y):
        with pytest.raises(TypeError, match=f"{first}.* is {second}"):
            getattr(ops, name)(*convert(args))

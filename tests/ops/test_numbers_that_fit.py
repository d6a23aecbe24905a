"""A number that a kernel op's dtype cannot hold is refused, and one that it can is not."""

import math

import pytest

from opwright import ir, ops, sparse, tensor

MAKERS = {
    "full": lambda x, value: ops.full([1], value, x.dtype, x.place),
    "full_like": ops.full_like,
    "pad": lambda x, value: ops.pad(x, [1, 0], value),
}
TOO_MUCH = [
    ("int32", 2**40),
    ("int32", 2**31),
    ("int32", -(2**31) - 1),
    ("int32", 0.5),
    ("int32", math.nan),
    ("int64", 2.0**63),
    ("int64", math.inf),
    ("uint8", -1),
    ("uint8", 256),
    ("float16", 65520),
    ("bfloat16", 3.4e38),
    ("float32", -1e39),
]
JUST_ENOUGH = [
    ("int32", -(2**31), -(2**31)),
    ("int32", 3.0, 3),
    ("int64", 2**63 - 1, 2**63 - 1),
    ("uint8", 255, 255),
    ("bool", 2, True),
    ("float16", 65519, 65504),
    ("float16", -math.inf, -math.inf),
    ("float32", 3.4028235e38, 3.4028234663852886e38),
    ("float32", 1e-60, 0),
]


@pytest.mark.parametrize(("dtype", "value"), TOO_MUCH)
@pytest.mark.parametrize("name", MAKERS)
def test_a_value_that_does_not_fit(name, dtype, value):
    message = f"{name}: .*value is .* does not fit {dtype}"
    for place in ("cpu", "meta"):
        with pytest.raises(ValueError, match=message):
            MAKERS[name](ops.full([1], 0, dtype, place), value)
    with pytest.raises(ValueError, match=message):
        ir.trace(lambda x: MAKERS[name](x, value), ops.full([1], 0, dtype))


@pytest.mark.parametrize(("dtype", "value", "element"), JUST_ENOUGH)
@pytest.mark.parametrize("name", MAKERS)
def test_a_value_that_fits(name, dtype, value, element):
    assert MAKERS[name](ops.full([1], 0, dtype), value).tolist()[0] == element


def arange(start, end, step, dtype):
    return ops.arange(tensor(start), tensor(end), tensor(step), dtype)


def stored(dtype):
    return sparse.coo([[0], [0]], tensor([1], dtype))


def attend(scale):
    x = ops.full([1, 1, 1, 1], 0)
    return ops.fused_dot_product_attention(x, x, x, None, None, None, scale, 0)


ZERO = [[0.0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.uniform([1], "float16", 0, 1e6, 0), "uniform: max"),
        (lambda: ops.uniform([1], "float32", -1e39, 0, 0), "uniform: min"),
        (lambda: ops.gaussian([1], 1e39, 1, 0, "float32"), "gaussian: mean"),
        (lambda: ops.gaussian([1], 0, 1e5, 0, "float16"), "gaussian: std"),
        (lambda: arange(0, 100_000, 10_000, "float16"), "arange: the last number"),
        (lambda: arange(0.5, 3, 1, "int64"), "arange: start"),
        (lambda: arange(0, 6, 1.5, "int32"), "arange: step"),
        (lambda: ops.arange(*[ops.full([], 1, place="meta")] * 3, None, "cpu"), "arange: .* meta"),
        (lambda: ops.addmm(*[tensor(ZERO)] * 3, alpha=1e39), "addmm: alpha"),
        (lambda: ops.addmm(*[tensor(ZERO)] * 3, beta=1e-50), "addmm: beta"),
        (lambda: ops.sparse_addmm(*[stored("float32")] * 3, 1e39), "sparse_addmm: beta"),
        (lambda: attend(1e39), "attention: scaling_factor"),
        (lambda: ops.sparse_full_like(stored("int32"), 2**40), "sparse_full_like: value"),
        (lambda: ops.sparse_scale(stored("int32"), 0.5, 0, True), "sparse_scale: scale"),
        (lambda: ops.sparse_scale(stored("int64"), 1, 2**53 + 1, True), "sparse_scale: bias"),
    ],
)
def test_other_attributes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_integers_up_to_a_fraction():
    assert arange(0, 2.5, 1, "int64").tolist() == [0, 1, 2]
    assert arange(0, -2.5, -1, "int32").tolist() == [0, -1, -2]


@pytest.mark.parametrize(("dtype", "value"), [("float16", 70_000), ("float32", 1e39)])
def test_assigning_a_number_that_does_not_fit(dtype, value):
    x = tensor([1], dtype)
    with pytest.raises(ValueError, match=f"does not fit .*{dtype}"):
        x[0] = value
    assert x.tolist() == [1]

"""The ops that make or convert tensors."""

import math

import numpy as np
import pytest

import opwright
from opwright import ops, tensor

FLOATS = ["float16", "bfloat16", "float32", "float64"]


def arange(start, end, step, dtype):
    return ops.arange(*(tensor(np.array(each)) for each in (start, end, step)), dtype)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("bounds", [(0, 10, 3), (10, -5, -5), (4, 4, 1), (4, 0, 1), (0, 4, -1)])
def test_arange_matches_range(bounds, dtype):
    result = arange(*bounds, dtype)
    assert result.dtype == dtype
    assert result.tolist() == list(range(*bounds))


def test_arange_is_exact_at_the_ends_of_int64():
    for bounds in [(-(2**63), 2**63 - 1, 2**62 + 1), (2**63 - 1, -(2**63), -(2**63))]:
        assert arange(*bounds, "int64").tolist() == list(range(*bounds))


def test_arange_does_not_accumulate_rounding():
    expected = np.arange(100_000) * np.float64(np.float32(0.1))
    assert np.array_equal(arange(0, 10_000, 0.1, "float32").numpy(), expected.astype("float32"))


def test_arange_promotes_without_a_dtype():
    assert ops.arange(tensor(0), tensor(2), tensor(0.5), None).tolist() == [0, 0.5, 1, 1.5]
    assert ops.arange(tensor(0, "int32"), tensor(2**33), tensor(2**32), None).tolist() == [0, 2**32]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((0, 1, 0, "int64"), "step cannot be zero"),
        ((0, 1, 0.5, "int64"), "step cannot be zero"),
        ((0, math.inf, 1, "float32"), "end must be a finite"),
        ((math.nan, 1, 1, "int64"), "start must be a finite"),
        ((0, 1, 1e-300, "float64"), "too many elements"),
        ((2**31 - 2, 2**31 + 2, 1, "int32"), "does not fit int32"),
        (([0, 1], 4, 1, "int64"), "start must hold one element"),
    ],
)
def test_arange_refuses(args, message):
    with pytest.raises(ValueError, match=f"arange: .*{message}"):
        arange(*args)


def test_arange_does_not_drop_a_gradient():
    result = ops.arange(tensor(0.0, requires_grad=True), tensor(2.0), tensor(1.0), "float32")
    with pytest.raises(RuntimeError, match="arange"):
        result.sum().backward()


def test_full_like_takes_only_the_shape():
    x = tensor(np.ones((2, 3)), requires_grad=True).T
    result = ops.full_like(x, 2.5)
    assert (result.dtype, result.requires_grad) == ("float64", False)
    assert result.tolist() == [[2.5, 2.5]] * 3
    assert ops.full_like(x, 2**60 + 1, "int64").tolist() == [[2**60 + 1] * 2] * 3
    meta = ops.full_like(x, 0, place="meta")
    assert (meta.place, ops.full_like(meta, 1).place) == ("meta", "meta")
    assert ops.full_like(meta, 1, place="cpu").tolist() == [[1, 1]] * 3


M, V = tensor(np.ones((2, 3))), tensor(np.ones(2))

MISTAKES = [
    ("cast_grad", (M, V), ValueError, "out_grad must have shape"),
    ("full", ([2], 1, "float32", "gpu"), ValueError, "'cpu', 'meta'"),
]


@pytest.mark.parametrize("mode", [opwright.no_grad, opwright.composite_gradients])
@pytest.mark.parametrize(("name", "args", "error", "message"), MISTAKES)
def test_mistakes_name_the_op_and_the_argument(name, args, error, message, mode):
    with mode(), pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*args)

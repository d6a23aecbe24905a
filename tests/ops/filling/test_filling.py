"""The ops that need no tensor's elements, against NumPy."""

import itertools

import numpy as np
import pytest

from opwright import ops, tensor


def assert_same(found, expected):
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("name", ["zeros_like", "ones_like"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_like(name, shape):
    x = np.full(shape, np.nan)
    for dtype in (None, "bool", "int8"):
        found = getattr(ops, name)(tensor(x, requires_grad=True), dtype)
        assert_same(found, getattr(np, name)(x, dtype))
        assert not found.requires_grad


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64"])
def test_eye(dtype):
    for rows, columns in np.ndindex(4, 4):
        assert_same(ops.eye(rows, columns, dtype), np.eye(rows, columns, dtype=dtype))
    assert_same(ops.eye(3, -1, dtype), np.eye(3, dtype=dtype))


def test_eye_takes_only_sizes():
    with pytest.raises(ValueError, match="cannot have 2 rows and -2 columns"):
        ops.eye(2, -2)
    with pytest.raises(ValueError, match=r"2\.5"):
        ops.eye(2.5, 2)


def test_empty_never_shows_old_memory():
    for make in (lambda: ops.empty([100]), lambda: ops.empty_like(tensor(np.ones(100, "float32")))):
        ops.full([100], 7)
        assert_same(make(), np.zeros(100, "float32"))


def test_fill_writes_through_a_strided_view():
    x = ops.zeros([2, 3])
    ops.fill_(x[:, 1], 4)
    assert x.tolist() == [[0, 4, 0]] * 2


def test_fill_has_a_zero_gradient_whatever_arrives():
    x = tensor([1.0, 2.0], requires_grad=True)
    ops.fill(x, 3).backward(tensor([np.nan, np.inf]))
    assert x.grad.tolist() == [0, 0]


OVERWRITES = [
    lambda x, shape, dtype: ops.full_(x, shape, 7, dtype),
    lambda x, shape, dtype: ops.assign_value_(x, shape, dtype, [7] * int(np.prod(shape))),
    lambda x, shape, dtype: ops.assign_out_(ops.full(shape, 7, dtype), x),
]


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_an_output_takes_the_shape_and_dtype_that_it_is_given(overwrite):
    for before, after in itertools.product(["float16", "float64", "int8"], repeat=2):
        for shape in ([2], [], [3, 1], [0]):
            x = ops.zeros([2], before)
            assert overwrite(x, shape, after) is x
            assert_same(x, np.full(shape, 7, after))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_an_output_that_is_a_view_is_written_through(overwrite, dtype):
    x = ops.zeros([2, 2], dtype)
    overwrite(x[:, 1], [2], dtype)
    assert x.tolist() == [[0, 7]] * 2
    with pytest.raises(RuntimeError, match="needs new memory"):
        overwrite(x[:, 1], [3], dtype)


@pytest.mark.parametrize("overwrite", OVERWRITES)
def test_no_gradient_reaches_what_was_overwritten(overwrite):
    x = tensor([1.0, 2.0], "float32", requires_grad=True)
    y = x * 2
    overwrite(y, [2], "float32")
    (y + x).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_sizes():
    x = ops.zeros([3, 0, 2**40])
    assert_same(ops.shape64(x), np.array(x.shape))
    assert_same(ops.shape(tensor(1.0)), np.zeros(0, "int32"))
    assert_same(ops.numel(x), np.array(0))
    assert_same(ops.is_empty(x), np.array(True))
    with pytest.raises(ValueError, match="does not fit int32"):
        ops.shape(x)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("fill", (ops.zeros([2], "int8"), 300), "does not fit int8"),
        ("from_values", ([3], "int8", [1, 2]), "does not hold 2 values"),
        ("from_values", ([1], "int8", [1.5]), "does not fit int8"),
        ("full_int_array", ([300], "int8"), "does not fit int8"),
        ("full_with_tensor", (ops.zeros([2]), [2]), "must hold one element"),
        ("full_with_tensor", (ops.zeros([]), [-1]), "negative size"),
        ("full_batch_size_like", (ops.zeros([2]), [1], "int8", 0, 0, 1), "axis must be in"),
    ],
)
def test_refusals(name, args, message):
    with pytest.raises((ValueError, IndexError), match=message):
        getattr(ops, name)(*args)

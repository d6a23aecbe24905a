"""Making tensors, and sharing their memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from opwright import ops
from opwright._dtypes import BY_NAME

DTYPES = [name for name in BY_NAME if name != "bfloat16"]


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (1.5, "float32", ()),
        (True, "bool", ()),
        ([[1, 2]], "int64", (1, 2)),
        ([1, 2.5], "float32", (2,)),
        ([], "float32", (0,)),
        (np.float64(2), "float64", ()),
        ([np.ones(2), np.ones(2)], "float64", (2, 2)),
        (np.arange(3, dtype=">i4"), "int32", (3,)),
        (np.broadcast_to(np.float16(1), (2, 2)), "float16", (2, 2)),
    ],
)
def test_tensor_infers_its_dtype(data, dtype, shape):
    made = opwright.tensor(data)
    assert (made.dtype, made.shape) == (dtype, shape)
    assert_array_equal(made, data)


def test_a_dtype_has_three_spellings_and_loses_no_digits():
    for dtype in (opwright.float64, "float64", np.float64, np.dtype("float64")):
        made = opwright.tensor(0.1, dtype)
        assert made.dtype is opwright.float64
        assert made.item() == 0.1
    assert opwright.tensor(2**62 + 1).item() == 2**62 + 1


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1], [2, 3]], None, ValueError),
        ("text", None, TypeError),
        (None, None, TypeError),
        ([1j], "float32", TypeError),
        (np.ones(2, "uint16"), None, TypeError),
        ([1.0], "float128", TypeError),
        ([300], "uint8", ValueError),
        ([float("nan")], "int32", ValueError),
    ],
)
def test_tensor_refuses(data, dtype, error):
    with pytest.raises(error, match="tensor: "):
        opwright.tensor(data, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensor_copies_and_from_dlpack_shares(dtype):
    array = np.zeros((2, 3), dtype)
    copied, shared = opwright.tensor(array), opwright.from_dlpack(array)
    array[1, 2] = 1
    assert not copied.numpy().any()
    for view in (shared.numpy(), np.asarray(shared), np.from_dlpack(shared)):
        assert view.dtype == dtype
        assert np.shares_memory(view, array)


def test_negative_strides():
    array = np.arange(6.0).reshape(2, 3)[::-1]
    shared = opwright.from_dlpack(array)
    assert shared.contiguous().tolist() == (shared + 0).tolist() == [[3, 4, 5], [0, 1, 2]]
    assert_array_equal(np.from_dlpack(shared.T), array.T)


def test_no_write_escapes_through_numpy():
    x = opwright.tensor([1.0], requires_grad=True)
    for view in (x.numpy(), np.asarray(x), np.from_dlpack(x)):
        assert not view.flags.writeable
    np.array(x)[0] = 5
    assert x.item() == 1


def test_memory_lives_as_long_as_either_side():
    view = ops.full([1000], 3.0).numpy()
    shared = opwright.from_dlpack(np.full(1000, 4.0, "float32"))
    for _ in range(4):
        ops.full([1000], 0.0), np.zeros(1000, "float32")
    assert (view == 3).all()
    assert shared.sum().item() == 4000


def test_from_dlpack_refuses():
    with pytest.raises(TypeError, match="__dlpack__"):
        opwright.from_dlpack([1.0])
    with pytest.raises(TypeError, match="complex64"):
        opwright.from_dlpack(np.ones(2, "complex64"))


def test_torch_shares_both_ways():
    torch = pytest.importorskip("torch")
    original = torch.arange(6.0).reshape(2, 3).to(torch.bfloat16).T
    shared = opwright.from_dlpack(original)
    shared += 1
    assert shared.numpy().dtype == np.float32
    assert torch.from_dlpack(shared).tolist() == original.tolist() == [[1, 4], [2, 5], [3, 6]]
    with pytest.raises(BufferError):
        opwright.from_dlpack(torch.ones(1, requires_grad=True))


def test_every_float16_converts_as_in_numpy():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    assert_array_equal(opwright.tensor(halves, "float32"), halves.astype("float32"))
    finite = np.sort(halves[np.isfinite(halves)].astype("float64"))
    ties = np.append((finite[1:] + finite[:-1]) / 2, [65520, 1e30, np.inf, np.nan])
    for values in (ties, np.nextafter(ties, np.inf), ties.astype("float32")):
        with np.errstate(over="ignore"):
            assert_array_equal(opwright.tensor(values, "float16"), values.astype("float16"))


def test_bfloat16_rounds_to_nearest_even():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40, 3.4e38, np.nan])
    with pytest.raises(ValueError, match="bfloat16 cannot"):
        opwright.tensor(values.tolist(), "bfloat16")
    assert_array_equal(
        opwright.tensor(values, "bfloat16"), [1, 1 + 2**-6, 1 + 2**-7, np.inf, np.nan]
    )

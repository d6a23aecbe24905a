"""Copies and pickles of tensors."""

import copy
import pickle

import numpy as np
import pytest

import opwright
from opwright import tensor
from opwright._dtypes import BY_NAME

DTYPES = list(BY_NAME)
PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
DUPLICATORS = [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]

# Written once, in format 1. Every later release must read these bytes.
VERSION_1 = bytes.fromhex(
    "800495bd000000000000005d94288c126f707772696768742e5f7069636b6c696e67948c0772656275696c649493"
    "94284b018c0862666c6f61743136944b024b0286944308c03f00c0803e4040948a050ad5b3ed00886803284b0168"
    "044b024b0286944308803f004040408040948a0567db109600894e74945294749452946803284b018c05696e7433"
    "32944b028594430801000000fefeffff948a0546f24dce00894e749452946803284b018c04626f6f6c9429430101"
    "948a051bdf05a500894e74945294652e"
)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trip(dtype, protocol):
    whole = tensor(np.arange(24).reshape(2, 3, 4) * 1.7, dtype)
    for x in (
        whole,
        whole.T[::-2],
        whole[1, 1, 1],
        whole[:, :0],
        opwright.ops.expand(whole[0], [2, 3, 4]),
    ):
        loaded = pickle.loads(pickle.dumps(x, protocol))
        assert (loaded.dtype, loaded.requires_grad, loaded.grad) == (x.dtype, False, None)
        np.testing.assert_array_equal(loaded.numpy(), x.numpy(), strict=True)
        loaded[...] = 1


@pytest.mark.parametrize("dtype", [name for name in DTYPES if BY_NAME[name].is_floating])
def test_special_floats_survive(dtype):
    x = tensor([np.nan, -np.inf, -0.0, 1e-7, 1e-40], dtype)
    assert pickle.loads(pickle.dumps(x)).numpy().tobytes() == x.numpy().tobytes()


def test_a_view_is_stored_without_its_base():
    assert len(pickle.dumps(tensor(np.zeros(10000))[5:7])) < 200


def test_version_1_is_still_read():
    weights, counts, flags = pickle.loads(VERSION_1)
    assert (weights.dtype, weights.tolist()) == ("bfloat16", [[1.5, -2.0], [0.25, 3.0]])
    assert weights.requires_grad
    assert weights.grad.tolist() == [[1, 2], [3, 4]]
    assert (counts.dtype, counts.tolist()) == ("int32", [1, -258])
    assert (flags.dtype, flags.shape, flags.item()) == ("bool", (), True)


def test_elements_are_little_endian():
    assert b"\x04\x03\x02\x01" in pickle.dumps(tensor([0x01020304], "int32"))


def rebuilt_with(position, value):
    rebuild, args = tensor([1.0, 2.0]).__reduce__()
    return rebuild(*args[:position], value, *args[position + 1 :])


def test_a_newer_format_is_refused():
    with pytest.raises(pickle.UnpicklingError, match=r"format 2.*upgrade"):
        rebuilt_with(0, 2)


@pytest.mark.parametrize(
    ("position", "value"),
    [
        (0, 0),
        (0, "1"),
        (1, "complex64"),
        (1, "float64"),
        (2, (2**70,)),
        (2, (-1, -2)),
        (2, None),
        (3, b"short"),
        (3, bytes(8)),
        (3, None),
        (5, "yes"),
        (6, tensor([1.0])),
        (6, 1.0),
    ],
)
def test_damage_is_reported(position, value):
    with pytest.raises(pickle.UnpicklingError, match="damaged"):
        rebuilt_with(position, value)


@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_a_duplicate_is_a_leaf_of_its_own(duplicate):
    x = tensor([1.0, 2.0], requires_grad=True)
    (x * x).sum().backward()
    y = duplicate(x)
    assert y.is_leaf
    y.sum().backward()
    with opwright.no_grad():
        y[0] = 9
    assert (y.tolist(), y.grad.tolist()) == ([9, 2], [3, 5])
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [2, 4])


def test_only_a_shallow_copy_shares_the_grad():
    x = tensor([1.0], requires_grad=True)
    x.sum().backward()
    assert np.shares_memory(copy.copy(x).grad.numpy(), x.grad.numpy())
    assert not np.shares_memory(copy.deepcopy(x).grad.numpy(), x.grad.numpy())


@pytest.mark.parametrize("duplicate", DUPLICATORS[1:])
def test_tied_tensors_stay_tied(duplicate):
    x = tensor([1.0])
    first, second = duplicate([x, x])
    assert first is second
    assert first is not x


@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_history_is_never_dropped_silently(duplicate):
    y = tensor([1.0], requires_grad=True) * 2
    with pytest.raises(RuntimeError, match="detach"):
        duplicate(y)
    assert duplicate(y.detach()).tolist() == [2]

"""When DLPack shares and when it copies, and what its flags say, under any NumPy."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from opwright import ops

READ_ONLY, IS_COPIED = 1, 2
VERSIONED = {"max_version": (1, 0)}
pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def flags_and_address(x, **options):
    """An unversioned capsule has no flags."""
    capsule = x.__dlpack__(**options)
    if "max_version" not in options:
        return None, ctypes.c_uint64.from_address(pointer_in(capsule, b"dltensor")).value
    words = (ctypes.c_uint64 * 5).from_address(pointer_in(capsule, b"dltensor_versioned"))
    return words[3], words[4]


def address_of(x):
    return x.numpy().ctypes.data


def read_only(array):
    array.flags.writeable = False
    return array


READ_ONLY_TENSORS = {
    "requires_grad": lambda: opwright.tensor([1.0, 2.0], requires_grad=True),
    "imported": lambda: opwright.from_dlpack(read_only(np.array([1.0, 2.0]))),
}
read_only_tensors = pytest.mark.parametrize(
    "make", READ_ONLY_TENSORS.values(), ids=READ_ONLY_TENSORS
)


@pytest.mark.parametrize("copy", [None, False, True])
def test_the_flag_is_set_exactly_for_a_copy(copy):
    x = opwright.tensor([[1.0, 2.0], [3.0, 4.0]])
    for view in (x, x.T, x[:, 1], x[1, 1]):
        flags, address = flags_and_address(view, copy=copy, **VERSIONED)
        assert (flags, address != address_of(view)) == ((IS_COPIED, True) if copy else (0, False))


def test_a_copy_that_nobody_asked_for_is_flagged_too():
    x = opwright.tensor([1.0, 2.0])[::-1]
    assert flags_and_address(x, **VERSIONED)[0] == IS_COPIED
    with pytest.raises(BufferError, match="negative strides"):
        x.__dlpack__(copy=False, **VERSIONED)


@read_only_tensors
def test_only_the_copy_of_a_read_only_tensor_is_writable(make):
    x = make()
    assert flags_and_address(x, **VERSIONED) == (READ_ONLY, address_of(x))
    assert flags_and_address(x, copy=True, **VERSIONED)[0] == IS_COPIED


@read_only_tensors
def test_a_consumer_without_flags_gets_no_read_only_memory(make):
    x = make()
    assert flags_and_address(x)[1] != address_of(x)
    assert np.from_dlpack(x).tolist() == [1, 2]
    for options in ({}, {"max_version": None}, {"max_version": (0, 8)}):
        with pytest.raises(BufferError, match="read-only"):
            x.__dlpack__(copy=False, **options)


def test_a_consumer_without_flags_shares_writable_memory():
    x = opwright.tensor([1.0, 2.0, 3.0])[::2]
    assert flags_and_address(x) == flags_and_address(x, copy=False) == (None, address_of(x))


@pytest.mark.parametrize("copy", [None, False, True])
def test_another_device_is_refused(copy):
    with pytest.raises(BufferError, match="dl_device"):
        opwright.tensor([1.0]).__dlpack__(dl_device=(2, 0), copy=copy, **VERSIONED)


def test_from_dlpack_refuses_a_copy_and_tensor_takes_it():
    class Copying:
        def __dlpack__(self, **options):
            return opwright.tensor([1.0, 2.0]).__dlpack__(copy=True, **options)

    with pytest.raises(ValueError, match=r"gave a copy.*opwright\.tensor"):
        opwright.from_dlpack(Copying())
    assert opwright.tensor(Copying()).tolist() == [1, 2]


def test_a_producer_without_flags_gives_read_only_memory():
    class Unversioned:
        def __dlpack__(self, stream=None):
            return np.ones(2).__dlpack__()

    with pytest.raises(ValueError, match="read-only"):
        opwright.from_dlpack(Unversioned())[0] = 2


VIEWS = {
    "whole": lambda array: array,
    "reversed": lambda array: array[::-1, ::-2].T,
    "0-d": lambda array: array[1, 1, ...],
}


@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float64"])
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_an_imported_array_is_as_writable_as_it_was(view, dtype):
    array = view(np.zeros((2, 3), dtype))
    writable, locked = map(opwright.from_dlpack, (array, read_only(array.view())))
    writable[...] = True
    assert array.all()
    assert_array_equal(locked, array)
    with pytest.raises(ValueError, match="read-only"):
        locked[...] = False


def test_a_read_only_array_lives_as_long_as_its_tensor():
    array = read_only(np.ones(2))
    alive, x = weakref.ref(array), opwright.from_dlpack(array)
    del array
    gc.collect()
    assert not alive().flags.writeable
    del x
    assert alive() is None


def test_the_array_protocol_copies_as_it_is_told():
    x = ops.full([2], 1.0)
    for copy in (None, False, True):
        array = x.__array__(copy=copy)
        assert np.shares_memory(array, x.numpy()) != array.flags.writeable == bool(copy)
    assert np.asarray(x, "float64").dtype == np.float64
    assert np.array([x, x]).tolist() == [[1, 1], [1, 1]]
    for source, dtype in [(x, "float64"), (x.astype("bfloat16"), None)]:
        with pytest.raises(ValueError, match="without a copy"):
            source.__array__(dtype, copy=False)

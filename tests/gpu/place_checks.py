"""The place itself: devices, copies, errors and DLPack."""

import ctypes
import gc
import itertools

import numpy as np
import pytest

import opwright
from frameworks.kinds import normal
from gpu.form_checks import on_cuda
from gpu.toolkit import emulator, forms, only_emulated, variable
from opwright import _dtypes, ops

pytestmark = pytest.mark.filterwarnings("ignore:.*falls back to the CPU")


@pytest.fixture(autouse=True)
def library():
    return forms()


def test_names():
    assert opwright.tensor(1.0).to("cuda:0").place == "cuda"
    with pytest.raises(ValueError, match=r"there is no cuda:99, as CUDA has \d+ devices"):
        opwright.tensor(1.0).to("cuda:99")


@only_emulated
def test_a_second_device_has_the_same_kernels(library):
    first = on_cuda([3, 4])
    second = first.to("cuda:1")
    with opwright.no_fallback():
        out = library.rms_norm(second, second)
    assert out.place == "cuda:1" and out.tolist() == library.rms_norm(first, first).tolist()
    with pytest.raises(ValueError, match="rms_norm: x is on cuda, but weight is on cuda:1"):
        library.rms_norm(first, second)


def test_autograd_with_standard_ops_between(library):
    found = []
    for place in ("cpu", "cuda"):
        weight = opwright.tensor(normal(4), requires_grad=True)
        out = library.rms_norm(
            ops.tanh(on_cuda(normal(3, 4), "float64").to(place)), weight.to(place)
        )
        (slope,) = opwright.grad([(out * out).sum()], [weight], create_graph=True)
        (slope * slope).sum().backward()
        found.append(weight.grad.numpy())
    np.testing.assert_allclose(*found, rtol=1e-10)


def test_conversions_are_those_of_the_cpu(library):
    values = np.array([0, -0.0, 1, -2.5, 300, 1 + 2**-11 + 2**-40, 7e4, 1e-8, 2**40 + 1, np.inf])
    for source, target in itertools.product(_dtypes.BY_NAME, repeat=2):
        x = ops.cast(opwright.tensor(values), source)
        if not _dtypes.BY_NAME[target].is_floating:
            continue
        zeros = opwright.tensor(np.zeros(10), target)
        expected = library.assign_(zeros.to("cpu") * 1, x)
        found = library.assign_(zeros.to("cuda"), x.to("cuda"))
        assert found.to("cpu").to("float64").tolist() == expected.to("float64").tolist(), (
            source,
            target,
        )


@only_emulated
def test_nothing_goes_through_the_cpu(library):
    x, scalar, index = on_cuda(normal(5, 6)), on_cuda(2.0), on_cuda([0] * 5, "int32")
    before = variable("downloads").value, variable("waits").value
    packed = x.transpose(1, 0)[::-1].contiguous()
    library.snake_grad(x, scalar, x[0], x)
    library.descend_grad([x, x], [x, x], scalar, [x, x])
    library.segments(x, index, 1)
    assert (variable("downloads").value, variable("waits").value) == before
    np.testing.assert_array_equal(packed, x.numpy().T[::-1])


def test_the_check_on_nans(library):
    with opwright.check_nan_inf():
        library.rms_norm(on_cuda([1, 2]), on_cuda([1, 2]))
        with pytest.raises(
            opwright.NonFiniteError, match=r"rms_norm: the output out has nan at index \[0\]"
        ):
            library.rms_norm(on_cuda([0, 0]), on_cuda([1, 2]))


@only_emulated
def test_empty_tensors_launch_nothing(library):
    x, weight, index = on_cuda(np.zeros((0, 3))), on_cuda([1, 2, 3]), on_cuda([], "int64")
    before = variable("launches").value
    library.snake(x, weight, None), library.rms_norm(x, weight), library.recurrence(x, x)
    library.segments(x, index, 0), library.row_sums(x)
    assert variable("launches").value == before


@pytest.mark.parametrize("bad", [-1, 2, 2**40])
def test_a_bad_index_raises_late_and_once(library, bad):
    x = on_cuda(np.ones((3, 2)))
    total, _ = library.segments(x, on_cuda([0, bad, 1], "int64"), 2)
    with pytest.raises(
        IndexError, match=rf"segments on cuda, index held {bad}, .* s are in \[0, 2\)"
    ):
        total.numpy()
    assert np.isnan(total.numpy()).all()
    assert library.segments(x, on_cuda([0, 1, 1], "int64"), 2)[0].tolist() == [[1, 1], [2, 2]]


def test_a_bad_index_raises_before_a_write_in_place(library):
    total, x = on_cuda([1, 2]), on_cuda([10, 20])
    with pytest.raises(IndexError, match="index held 5"):
        library.add_picked_(total, x, on_cuda([0, 5], "int64"))
    assert library.add_picked_(total, x, on_cuda([1, 0], "int64")).tolist() == [21, 12]


def test_ending_an_export_hides_no_bad_index(library):
    x, weight = on_cuda([1, 2]), on_cuda([1, 1])
    weight.requires_grad = True
    _saves_x, capsule = library.rms_norm(x, weight), x.__dlpack__(max_version=(1, 0))
    out = library.add_picked(x, x, on_cuda([0, 5], "int64"))
    del capsule
    with pytest.raises(IndexError, match="index held 5"):
        out.tolist()


def test_exhausted_memory(library):
    with pytest.raises(MemoryError, match=r"room: cannot allocate \d+ bytes on cuda"):
        library.room(on_cuda([0]), 2**45)
    assert library.row_sums(on_cuda([[1, 2]])).tolist() == [3]


@only_emulated
def test_memory_is_given_back(library):
    def in_use():
        gc.collect()
        on_cuda(0).item(), on_cuda(0).item()
        return emulator.emulator_blocks_in_use()

    before = in_use()
    library.rms_norm_grad(on_cuda(normal(3000, 4)), on_cuda(normal(4)), on_cuda(normal(3000, 4)))
    assert in_use() == before


class Foreign:
    """Another library's view of a tensor."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def test_dlpack_shares_memory_both_ways(library):
    x = on_cuda([1, 2, 3])
    assert x.__dlpack_device__() == (2, 0)
    shared = opwright.from_dlpack(Foreign(x[1:]))
    library.assign_(shared, on_cuda(7))
    assert (shared.place, x.tolist()) == ("cuda", [1, 7, 7])


def test_backward_notices_a_write_through_dlpack(library):
    x, weight = on_cuda([1, 2]), on_cuda([1, 1])
    weight.requires_grad = True
    out = library.rms_norm(x, weight)
    library.assign_(opwright.from_dlpack(Foreign(x)), on_cuda(5))
    with pytest.raises(RuntimeError, match="rms_norm"):
        out.backward(on_cuda([1, 1]))


@only_emulated
def test_a_consumers_stream_waits(library):
    emulator.emulator_new_stream.restype = ctypes.c_void_p
    stream = emulator.emulator_new_stream(0, False)
    out = library.row_sums(on_cuda([[1, 2]]))
    capsule = out.__dlpack__(stream=stream, max_version=(1, 0))
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    value = ctypes.c_float.from_address(ctypes.c_void_p.from_address(managed + 32).value)
    assert np.isnan(value.value)
    emulator.emulator_run(ctypes.c_void_p(stream))
    assert value.value == 3


@only_emulated
@pytest.mark.parametrize("mistake", ["no barrier", "unset shared"])
def test_the_emulator_spoils_a_wrong_kernels_result(library, mistake):
    assert np.isnan(library.row_sums(on_cuda(np.ones((2, 100))), mistake).numpy()).all()


@only_emulated
@pytest.mark.parametrize(
    ("mistake", "message"),
    [("divergent barrier", "different barriers"), ("too many threads", "invalid configuration")],
)
def test_the_emulator_refuses_a_wrong_launch(library, mistake, message):
    with pytest.raises(RuntimeError, match=message):
        library.row_sums(on_cuda(np.ones((2, 100))), mistake).numpy()
    assert library.row_sums(on_cuda([[1, 2]])).tolist() == [3]

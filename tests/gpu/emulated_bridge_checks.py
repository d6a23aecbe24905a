"""The bridges' paths for a GPU, given the frameworks' CPU arrays as if they were on one."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

import opwright
from frameworks.kinds import flat, of_arrays
from gpu.form_checks import CALLS
from gpu.toolkit import HERE, emulator, forms, variable
from opwright._call.schema import descriptor_of

POINTER = ctypes.c_void_p
API_NAME = b"dlpack_exchange_api"
# In a DLManagedTensorVersioned, and in the DLTensor that it ends with.
TENSOR_AT, DEVICE_AT = 32, 8
pointer_of = ctypes.PYFUNCTYPE(POINTER, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
capsule_of = ctypes.PYFUNCTYPE(ctypes.py_object, POINTER, ctypes.c_char_p, POINTER)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class AsIfOnCuda:
    """torch's table of DLPack functions, which now says that its tensors are on a GPU."""

    def __init__(self, capsule):
        self.table = (POINTER * 7).from_buffer_copy(
            (POINTER * 7).from_address(pointer_of(capsule, API_NAME))
        )
        emulator.emulator_new_stream.restype = POINTER
        self.stream, self.loans, self.kept = emulator.emulator_new_stream(0, True), 0, []
        allocate = self.replace(2, self.allocate, 4)
        export = self.replace(3, self.export, 2)
        self.replace(6, self.current_stream, 3)
        self.real = {"allocate": allocate, "export": export}
        self.capsule = capsule_of(ctypes.addressof(self.table), API_NAME, None)

    def replace(self, slot, function, count):
        kind = ctypes.PYFUNCTYPE(ctypes.c_int, *[POINTER] * count)
        real = kind(self.table[slot])
        self.kept.append(kind(function))
        self.table[slot] = ctypes.cast(self.kept[-1], POINTER)
        return real

    def allocate(self, like, *rest):
        self.loans += 1
        ctypes.c_int.from_address(like + DEVICE_AT).value = 1
        return self.real["allocate"](like, *rest)

    def export(self, tensor, result):
        status = self.real["export"](tensor, result)
        ctypes.c_int.from_address(
            POINTER.from_address(result).value + TENSOR_AT + DEVICE_AT
        ).value = 2
        return status

    def current_stream(self, kind, number, result):
        POINTER.from_address(result).value = self.stream
        return 0


def costs():
    return [variable(name).value for name in ("allocations", "waits", "downloads")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def pretend(monkeypatch):
    from opwright.torch import _functions, _running

    api = AsIfOnCuda(_running.EXCHANGE)
    monkeypatch.setattr(_running, "EXCHANGE", api.capsule)
    monkeypatch.setattr(_functions, "_run_planned", lambda *_: None)
    return api


@pytest.mark.parametrize("name", CALLS)
def test_torch_lends_its_stream_and_its_memory(torch, name, monkeypatch):
    function, arrays = of_arrays(getattr(forms().torch, name), CALLS[name](40, 70))

    def both_passes():
        tensors = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
        outputs, leaves = function(*tensors), [x for x in tensors if x.requires_grad]
        return outputs, torch.autograd.grad(
            outputs, leaves, [y.detach().clamp(-1, 1) for y in outputs]
        )

    expected = both_passes()
    api, before, launches = pretend(monkeypatch), costs(), variable("launches").value
    torch.testing.assert_close(both_passes(), expected)
    assert costs() == before and variable("launches").value > launches
    assert api.loans or name == "recurrence"


def test_torch_never_falls_back_to_the_cpu(torch, monkeypatch):
    api = pretend(monkeypatch)
    x = torch.ones(2, 3, requires_grad=True)
    out = forms().torch.row_sums(x)
    assert out.tolist() == [3, 3] and not api.loans
    with pytest.raises(NotImplementedError, match="row_sums_grad: no kernel for float32 on cuda"):
        out.sum().backward()


def test_torch_traces_the_operator_on_a_gpu(torch):
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    with FakeTensorMode():
        x = torch.empty(3, 4, device="cuda"), torch.empty(4, device="cuda")
        graph = make_fx(lambda *x: forms().torch.rms_norm(*x))(*x)
    assert "forms.rms_norm.default" in graph.code


@pytest.fixture(scope="module")
def jax(tmp_path_factory):
    jax = pytest.importorskip("jax")
    package, built = Path(opwright.__file__).parent, tmp_path_factory.mktemp("jax") / "handler.so"
    folders = package / "jax" / "native", package / "include", jax.ffi.include_dir()
    command = ["g++", "-std=c++17", "-w", "-fPIC", "-shared", *(f"-I{each}" for each in folders)]
    libraries = package / "ops" / "libopwright.so", emulator._name
    subprocess.run([*command, HERE / "jax_on_cpu.cc", *libraries, "-o", built], check=True)
    handler = ctypes.CDLL(str(built))
    jax.ffi.register_ffi_target("emulated", jax.ffi.pycapsule(handler.emulated_handler))
    for op in (getattr(forms(), name) for name in forms().__all__):
        key = f"{op.__module__}.{op.__name__}".encode()
        handler.opwright_jax_register(key, POINTER(pointer_of(descriptor_of(op), b"opwright.Op")))
    return jax


@pytest.mark.parametrize("name", CALLS)
def test_jax(jax, name, monkeypatch):
    function, arrays = of_arrays(getattr(forms().jax, name), CALLS[name](40, 70))
    floats = [i for i, each in enumerate(arrays) if each.dtype.kind == "f"]

    def both_passes():
        jax.clear_caches()
        total = lambda *x: sum(y.clip(-9, 9).sum() for y in function(*x))  # noqa: E731
        return [np.asarray(each) for each in flat(jax.value_and_grad(total, floats)(*arrays))]

    lowered = jax.jit(function).trace(*arrays).lower(lowering_platforms=("cuda",))
    assert "custom_call @opwright" in lowered.as_text()
    expected = both_passes()
    monkeypatch.setattr("opwright.jax._handler.TARGET", "emulated")
    before, launches = costs(), variable("launches").value
    for found, wanted in zip(both_passes(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    assert costs() == before and variable("launches").value > launches

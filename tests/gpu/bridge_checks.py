"""torch and JAX on a real GPU: side streams, capture, compilation and DLPack.

With none, the same lines run on the frameworks' CPU devices, which checks only these checks.
"""

import contextlib

import numpy as np
import pytest

import opwright
from frameworks.kinds import flat, of_arrays
from gpu.form_checks import CALLS
from gpu.toolkit import KIND, forms

DEVICE = "cuda" if KIND == "real" else "cpu"
CLOSE = {"rtol": 2e-4, "atol": 2e-4, "check_device": False}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Step:
    """Both passes of an op under torch."""

    def __init__(self, torch, name):
        self.torch = torch
        self.function, self.arrays = of_arrays(getattr(forms().torch, name), CALLS[name](40, 70))

    def inputs(self, device, scale=1):
        def make(x):
            if x.dtype.kind != "f":
                return self.torch.tensor(x, device=device)
            return self.torch.tensor(x * scale, device=device).float().requires_grad_()

        return [*map(make, self.arrays)]

    def __call__(self, tensors, function=None):
        outputs = (function or self.function)(*tensors)
        leaves = [x for x in tensors if x.requires_grad]
        seeds = [y.detach().clamp(-1, 1) for y in outputs]
        return [y.detach() for y in outputs], self.torch.autograd.grad(outputs, leaves, seeds)


@contextlib.contextmanager
def on_a_side_stream(torch):
    streams = torch.get_device_module(DEVICE)
    streams.synchronize()
    with streams.stream(streams.Stream()):
        yield
    streams.synchronize()


@pytest.mark.parametrize("name", CALLS)
def test_a_side_stream(torch, name):
    step = Step(torch, name)
    with on_a_side_stream(torch):
        tensors, later = step.inputs(DEVICE), step.inputs(DEVICE, 0.5)
        # CUDA may wait when it first loads a kernel.
        with torch.no_grad():
            torch._foreach_copy_(tensors, step.inputs(DEVICE))
        step(tensors)
        # A kernel on any other stream would read the inputs before they change.
        if DEVICE == "cuda":
            torch.cuda._sleep(2_000_000_000)
        with torch.no_grad():
            torch._foreach_copy_(tensors, later)
        found = step(tensors)
        assert DEVICE != "cuda" or not torch.cuda.current_stream().query(), "something waited"
    torch.testing.assert_close(found, step(step.inputs("cpu", 0.5)), **CLOSE)


@pytest.mark.parametrize("name", CALLS)
def test_capture(torch, name):
    step = Step(torch, name)
    with on_a_side_stream(torch):
        tensors = step.inputs(DEVICE)
        step(tensors)
    if DEVICE == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            found = step(tensors)
    for scale in (0.5, 0.25):
        with torch.no_grad():
            torch._foreach_copy_(tensors, step.inputs(DEVICE, scale))
        if DEVICE == "cuda":
            graph.replay()
        else:
            found = step(tensors)
        torch.testing.assert_close(found, step(step.inputs("cpu", scale)), **CLOSE)


def test_torch_compile(torch):
    step = Step(torch, "rms_norm")
    rms_norm = forms().torch.rms_norm
    backend = "inductor" if DEVICE == "cuda" else "aot_eager"
    compiled = torch.compile(lambda *x: [rms_norm(*x, 0.01)], fullgraph=True, backend=backend)
    found = step(step.inputs(DEVICE), compiled)
    torch.testing.assert_close(found, step(step.inputs("cpu")), **CLOSE)


def test_a_hand_written_kernel_and_dlpack(torch):
    x = torch.arange(6.0, device=DEVICE).reshape(2, 3)
    assert forms().torch.row_sums(x).tolist() == [3, 12]
    shared = opwright.from_dlpack(x)
    assert shared.place == DEVICE
    assert torch.from_dlpack(shared).data_ptr() == x.data_ptr()
    assert torch.from_dlpack(forms().row_sums(shared)).tolist() == [3, 12]


@pytest.mark.parametrize("name", CALLS)
def test_jax(name):
    jax = pytest.importorskip("jax")
    function, arrays = of_arrays(getattr(forms().jax, name), CALLS[name](40, 70))
    floats = [i for i, each in enumerate(arrays) if each.dtype.kind == "f"]
    step = jax.jit(
        jax.value_and_grad(lambda *x: sum(y.clip(-9, 9).sum() for y in function(*x)), floats)
    )
    found, expected = (
        flat(step(*jax.device_put(list(arrays), jax.devices(each)[0]))) for each in (DEVICE, "cpu")
    )
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-4, atol=2e-4)

"""Arrays that DLPack describes badly, or that its consumers cannot take."""

import subprocess
import sys

import numpy as np
import pytest

import opwright
from exports import writable_export
from opwright import ops


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


# In a process of their own, as each would end it if it failed.
DEADLY = """
import numpy as np, opwright, pytest, torch

x = opwright.tensor([[1.0, 2.0], [3.0, 4.0]])
for view in (x[::-1], x[:, ::-1].T, x.astype("bfloat16")[::-1]):
    for options in ({}, {"copy": True}, {"device": "cpu"}):
        assert torch.from_dlpack(view, **options).tolist() == view.tolist()
    assert torch.from_dlpack(view.__dlpack__()).tolist() == view.tolist()
    for options in ({}, {"device": "cpu"}):
        with pytest.raises(BufferError, match="negative strides"):
            torch.from_dlpack(view, copy=False, **options)

for size in (0, 8):
    for take in (lambda t: t, lambda t: t[500_000:], lambda t: t[::2].T if t.ndim > 1 else t[::2]):
        base = torch.ones(1_000_000)
        view = take(base)
        base.untyped_storage().resize_(size)
        for convert in (opwright.tensor, opwright.from_dlpack):
            with pytest.raises(ValueError, match=f"its storage has {size}"):
                convert(view)

base = torch.ones(1_000_000)
shared = opwright.from_dlpack(base)
for free in (lambda: base.untyped_storage().resize_(0), lambda: base.resize_(4_000_000)):
    with pytest.raises(RuntimeError, match="not resizable"):
        free()
assert shared.sum().item() == 1_000_000

zeros = torch._efficientzerotensor(3)
assert opwright.tensor(zeros).tolist() == [0, 0, 0]
with pytest.raises(ValueError, match="has no memory"):
    opwright.from_dlpack(zeros)

with torch._subclasses.FakeTensorMode():
    fake = torch.ones(3)
for hollow in (fake, torch.ones(3, device="meta"), torch.ones(3).to_sparse()):
    for convert in (opwright.tensor, opwright.from_dlpack):
        with pytest.raises((ValueError, BufferError, RuntimeError)):
            convert(hollow)
"""


def test_exchange_with_torch_does_not_end_the_process(torch):
    done = subprocess.run([sys.executable, "-c", DEADLY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("options", [{}, {"copy": False}, {"device": "cpu"}])
def test_numpy_shares_negative_strides(options):
    x = opwright.tensor([1.0, 2.0])
    writable_export(x[::-1], **options)[0] = 5
    assert x.tolist() == [1, 5]


def test_an_unknown_consumer_gets_no_negative_strides():
    class Forwarding:
        def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
            view = opwright.tensor([1.0, 2.0])[::-1]
            return view.__dlpack__(
                stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
            )

    array = np.from_dlpack(Forwarding())
    assert (array.tolist(), array.strides) == ([2, 1], (4,))


def test_copying_leaves_a_torch_storage_resizable(torch):
    original = torch.ones(2)
    copied = opwright.tensor(original)
    original.untyped_storage().resize_(0)
    assert copied.tolist() == [1, 1]


def test_lazily_negated_and_unaligned_tensors_are_copied_but_not_shared(torch):
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    buffer = bytearray(b"\0" + np.float32([-2, -4]).tobytes())
    unaligned = torch.frombuffer(buffer, dtype=torch.float32, offset=1)
    for given, message in [(negated, "lazily negated"), (unaligned, "not aligned")]:
        assert opwright.tensor(given).tolist() == [-2, -4]
        with pytest.raises(ValueError, match=f"from_dlpack: .*{message}.*opwright.tensor"):
            opwright.from_dlpack(given)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_bools_that_are_not_0_or_1(library):
    odd = np.array([0, 2, 255, 1], "uint8").view(bool)
    if library == "torch":
        odd = pytest.importorskip("torch").from_numpy(odd)
    made = opwright.tensor(odd)
    assert (made.sum().item(), ops.logical_not(made).sum().item()) == (3, 1)
    assert opwright.tensor(odd, "float32").tolist() == [0, 1, 1, 1]
    assert opwright.tensor(odd[1:2].reshape(())).astype("int32").item() == 1
    with pytest.raises(ValueError, match="not 0 or 1"):
        opwright.from_dlpack(odd)


@pytest.mark.parametrize("nest", [lambda t: [t], lambda t: ([t, t], [t, t])])
def test_a_freed_torch_tensor_in_a_list_raises(torch, nest):
    whole = torch.ones(100_000)
    view = whole[5:]
    assert opwright.tensor(nest(view.clone())).min().item() == 1
    whole.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        opwright.tensor(nest(view))

"""A consumer of DLPack may ask for a device's tensor on the CPU."""

import numpy as np
import pytest

import opwright

pytestmark = pytest.mark.builds


def test_it_gets_a_copy_unless_it_forbids_one():
    x = opwright.tensor([1.0, 2.0], requires_grad=True).to("toy:0")
    assert np.from_dlpack(x[::-1], device="cpu").tolist() == [2, 1]
    with pytest.raises(BufferError, match="copy is False, but the tensor is on toy:0"):
        np.from_dlpack(x, device="cpu", copy=False)

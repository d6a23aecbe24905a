"""The toolkit that OPWRIGHT_TEST_CUDA chooses: "emulated", "sanitized" or "real".

A process can have only one, so test_emulated.py and scripts/check_gpu run the checks in their own.
"""

import ctypes
import functools
import os
from pathlib import Path

import pytest

import opwright
from gpu import emulated

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
KIND = os.environ.get("OPWRIGHT_TEST_CUDA", "emulated")
emulator = None if KIND == "real" else emulated.install(sanitized=KIND == "sanitized")
only_emulated = pytest.mark.skipif(emulator is None, reason="it looks into the emulator")


def variable(name):
    return ctypes.c_int.in_dll(emulator, f"emulator_{name}")


@functools.cache
def forms():
    """An op of each form, and kernels that are written by hand."""
    return opwright.load(HERE / "forms.yaml", HERE / "kernels.cu", name="forms", cuda=True)

"""For tests that write to a tensor from outside."""

import numpy as np
import pytest


def writable_export(x, **options):
    if not np.from_dlpack(np.ones(1)).flags.writeable:
        pytest.skip("this NumPy makes every array from DLPack read-only")
    return np.from_dlpack(x, **options)

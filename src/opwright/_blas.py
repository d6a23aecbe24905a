"""Loads the runtime without the threads of its OpenBLAS.

We split products among our own threads. OpenBLAS would still start one for each processor as it is
loaded, and they would spin for a while. Only this variable stops that.
"""

import importlib
import os

_VARIABLE = "OPENBLAS_NUM_THREADS"


def _load_runtime() -> None:
    # NumPy has an OpenBLAS of its own, which must see the user's setting.
    importlib.import_module("numpy")
    before = os.environ.get(_VARIABLE)
    os.environ[_VARIABLE] = "1"
    try:
        importlib.import_module("opwright._core")
    finally:
        if before is None:
            del os.environ[_VARIABLE]
        else:
            os.environ[_VARIABLE] = before


_load_runtime()

"""`matmul`, against the OpenBLAS that opwright ships, called directly and on its own threads."""

from __future__ import annotations

import ctypes
import importlib.util
from functools import partial
from pathlib import Path

import numpy as np

from workloads import Call, values

ROW_MAJOR, NOT_TRANSPOSED = 101, 111
_SIZES = [(127, 129, 131), (500, 500, 500), (499, 503, 501), (256, 784, 512), (1077, 1077, 1077)]
WORKS = {f"{m} x {k} by {k} x {n}": (m, k, n) for m, k, n in _SIZES}


def library() -> ctypes.CDLL:
    package = Path(importlib.util.find_spec("opwright").origin).parent
    return ctypes.CDLL(str(package / "ops" / "libscipy_openblas.so"))


def description() -> str:
    """Its version, and the processor whose routines it chose."""
    blas = library()
    blas.scipy_openblas_get_config.restype = ctypes.c_char_p
    blas.scipy_openblas_get_corename.restype = ctypes.c_char_p
    version = " ".join(blas.scipy_openblas_get_config().decode().split()[:2])
    return f"{version} with its {blas.scipy_openblas_get_corename().decode()} routines"


def in_opwright(threads: int, sizes: tuple[int, int, int]) -> Call:
    import opwright

    opwright.set_num_threads(threads)
    a, b = opwright.tensor(values(*sizes[:2])), opwright.tensor(values(*sizes[1:]))
    return lambda: [opwright.ops.matmul(a, b)]


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, as a tensor does."""
    room = np.empty(array.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: array.size].reshape(array.shape)
    copy[...] = array
    return copy


def in_openblas(threads: int, sizes: tuple[int, int, int]) -> Call:
    m, k, n = sizes
    blas = library()
    blas.scipy_openblas_set_num_threads(threads)
    arrays = [aligned(values(*shape)) for shape in [(m, k), (k, n), (m, n)]]
    a, b, c = (each.ctypes.data_as(ctypes.c_void_p) for each in arrays)
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    layout = ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED
    product = partial(blas.scipy_cblas_sgemm, *layout, m, n, k, one, a, k, b, n, zero, c, n)

    def call() -> list[np.ndarray]:
        product()
        return arrays[2:]

    return call


BUILDERS = {"opwright": in_opwright, "bare OpenBLAS": in_openblas}

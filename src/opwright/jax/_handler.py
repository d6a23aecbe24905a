"""Builds the C++ handler against the installed jaxlib, and tells it and JAX about each other."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from opwright._build import cache, toolchain
from opwright._build.toolchain import PACKAGE
from opwright._call.schema import descriptor_of

TARGET = "opwright"

_NATIVE = Path(__file__).parent / "native"
_FILE = "handler.so"
_loading_lock = threading.Lock()
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def register(op: Callable[..., Any]) -> str:
    """Makes `op` known to the handler, and returns the key that names it there."""
    key = f"{op.__module__}.{op.__name__}"
    with _loading_lock:
        library = _library()
    address = ctypes.c_void_p(_capsule_pointer(descriptor_of(op), b"opwright.Op"))
    library.opwright_jax_register(key.encode(), address)
    return key


@functools.cache
def _library() -> ctypes.CDLL:
    entry = cache.cache_folder() / f"jax-handler_{_digest()}"
    cache.provide(entry, "the JAX handler", _build)
    library = ctypes.CDLL(str(entry / _FILE))
    library.opwright_jax_register.restype = None
    handlers = {"cpu": library.opwright_jax_handler, "CUDA": library.opwright_jax_cuda_handler}
    for platform, handler in handlers.items():
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), platform=platform)
    return library


def _digest() -> str:
    digest = hashlib.sha256(toolchain.identity())
    headers = Path(jax.ffi.include_dir(), "xla", "ffi", "api").glob("*.h")
    for path in [Path(__file__), *sorted(_NATIVE.rglob("*.[ch]*")), *sorted(headers)]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:20]


def _build(work: Path) -> Path:
    print("opwright: compiling the JAX handler", file=sys.stderr, flush=True)
    built = work / "handler"
    built.mkdir()
    # No search path is recorded: the handler must use the libopwright that is already loaded.
    command = [
        *toolchain.compiler(),
        *("-std=c++17", "-O1", "-fPIC", "-shared", "-w"),
        *toolchain.flags_in("CXXFLAGS"),
        *(f"-I{folder}" for folder in (_NATIVE, PACKAGE / "include", jax.ffi.include_dir())),
        str(_NATIVE / "handler.cc"),
        *toolchain.flags_in("LDFLAGS"),
        *(f"-L{PACKAGE / 'ops'}", "-lopwright", "-o", str(built / _FILE)),
    ]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if result.returncode != 0:
        raise RuntimeError(
            f"wrap: the handler does not build against JAX {jax.__version__}:\n{result.stderr}"
        )
    return built

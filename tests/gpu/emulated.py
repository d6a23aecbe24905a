"""A CUDA toolkit whose kernels run on the CPU, for `opwright.load(cuda=True)`."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from opwright._build import cache

SOURCES = Path(__file__).with_name("emulator")
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"]


def install(sanitized):
    """Makes it this process's toolkit, and returns the emulator's library."""
    flags = SANITIZERS if sanitized else []
    texts = [each.read_bytes() for each in sorted(SOURCES.iterdir())]
    digest = hashlib.sha256(repr([texts, flags]).encode()).hexdigest()[:20]
    toolkit = cache.cache_folder() / f"emulator_{digest}"
    library = toolkit / "libemulator.so"

    def build(work):
        made = work / "toolkit"
        for folder, name in [("bin", "nvcc"), ("include", "cuda_runtime.h"), ("lib", None)]:
            (made / folder).mkdir(parents=True)
            if name:
                shutil.copy(SOURCES / name, made / folder)
        command = ["g++", "-std=c++17", "-O2", "-shared", "-fPIC", *flags, *SOURCES.glob("*.cc")]
        subprocess.run(
            [*command, "-Wl,-soname,libemulator.so", "-o", made / library.name], check=True
        )
        # The linker takes a script for a library.
        (made / "lib" / "libcudart_static.a").write_text(f'INPUT("{library}")')
        return made

    cache.provide(toolkit, "the emulator", build)
    os.environ.update(CUDACXX=str(toolkit / "bin" / "nvcc"), CUDAFLAGS=" ".join(flags))
    if sanitized:
        os.environ["LDFLAGS"] = SANITIZERS[0]
    return ctypes.CDLL(str(library))

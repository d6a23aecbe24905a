"""NVIDIA's compiler, for `opwright.load(cuda=True)`."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from opwright._build import toolchain
from opwright._build.commands import GENERATED
from opwright._build.toolchain import PACKAGE

DRIVER = PACKAGE / "cuda" / "driver.cu"


def program() -> Path:
    """Where CMake would find it, or else in NVIDIA's Python packages."""
    toolkits = [*filter(None, [os.environ.get("CUDA_PATH")]), "/usr/local/cuda"]
    toolkits += [str(each) for site in sys.path for each in Path(site).glob("nvidia/cu[0-9]*")]
    folders = os.pathsep.join([*os.get_exec_path(), *(f"{each}/bin" for each in toolkits)])
    name = os.environ.get("CUDACXX") or "nvcc"
    if found := shutil.which(name, path=folders):
        return Path(found).resolve()
    raise RuntimeError(
        f"load: cuda=True needs NVIDIA's compiler, but there is no '{name}'; "
        "run `pip install 'opwright[cuda]'`, or set CUDACXX"
    )


def identity() -> bytes:
    version = toolchain.version_of((str(program()),), None)
    return repr([version, _architectures(), toolchain.flags_in("CUDAFLAGS")]).encode()


def _architectures() -> list[str]:
    """From a list as CMake takes it."""
    flags = []
    for each in filter(None, os.environ.get("CUDAARCHS", "").split(";")):
        if match := re.fullmatch(r"(\d+[af]?)(-real|-virtual)?", each):
            kinds = {"-real": ["sm"], "-virtual": ["compute"], None: ["sm", "compute"]}[match[2]]
            flags += [f"-gencode=arch=compute_{match[1]},code={kind}_{match[1]}" for kind in kinds]
        else:
            flags.append(f"-arch={each}")
    return flags


def compiling(source: Path, options: Iterable[str]) -> list[str]:
    host = ["-fPIC", "-fwrapv", *([] if toolchain.is_clang() else ["-fno-gnu-unique"]), *options]
    return [
        *(str(program()), "-std=c++17", "-O2", "-DNDEBUG", f"-ccbin={toolchain.compiler()[-1]}"),
        *(f"-I{GENERATED}", f"-I{PACKAGE / 'include'}", "--expt-relaxed-constexpr"),
        *(f"-Xcompiler={each}" for each in host),
        *(*_architectures(), *toolchain.flags_in("CUDAFLAGS"), "-c", str(source)),
    ]


def libraries() -> list[str]:
    """CUDA's runtime is linked in, so that the library loads where there is none."""
    # The program may be a script that calls the real one.
    steps = subprocess.run([program(), "--dryrun", "-c", DRIVER], capture_output=True, text=True)
    (toolkit,) = re.findall(r"^#\$ TOP=(.*)", steps.stderr, re.M)
    folders = (f"-L{toolkit}/{name}" for name in ("lib64", "lib"))
    return [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]

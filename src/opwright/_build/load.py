"""The public face of `opwright.load`. Its work is imported on first use, to keep imports quick."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opwright._build.inputs import Given


def load(
    yaml: Given, sources: Given = (), *, name: str = "myops", cuda: bool = False
) -> ModuleType:
    """Builds a library of ops, or finds it in the cache, and returns its module.

    `yaml` is YAML text, a file, a folder or a list of them, and `sources` the same for C++.
    `name` is the library's C++ namespace and the folder of its headers: a source includes
    "myops/declarations.h" and defines `myops::kernels::...`. Libraries may share a name.
    With `cuda`, formulas get CUDA kernels too, and `sources` may hold .cu files.

    The cache is in OPWRIGHT_CACHE_DIR, else ~/.cache/opwright. Mistakes in the YAML raise
    ValueError, and C++ that does not build raises RuntimeError.
    """
    from opwright._build import cached_library

    return cached_library.load(yaml, sources, name, cuda)

"""The compiler's commands for `opwright.load`, which run in the folder of the build.

They make what cmake/opwright_add_library.cmake does. CMake would take longer to start than they do
to run.
"""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import nanobind

from opwright._build.toolchain import PACKAGE, compiler, flags_in, is_clang

GENERATED = Path("generated")
# The layers only pass arguments along, and gain nothing from the slower levels.
LAYER_OPTIONS = ("-O1",)

_IS_APPLE = sys.platform == "darwin"
_SUFFIX = ".dylib" if _IS_APPLE else ".so"
_RUNTIME = str(PACKAGE / "ops" / f"libopwright{_SUFFIX}")


def binding_options() -> list[str]:
    """What nanobind's split mode needs."""
    folders = (*map(sysconfig.get_path, ("include", "platinclude")), nanobind.include_dir())
    return [
        *LAYER_OPTIONS,
        *("-DNB_BACKEND_MODULE=nanobind_backend", "-DNB_BACKEND_PYPI=nanobind-backend"),
        *("-DPy_LIMITED_API=0x30a0000", "-fvisibility=hidden"),
        *(f"-I{folder}" for folder in folders),
    ]


def compiling(source: Path, options: Iterable[str]) -> list[str]:
    shared = (PACKAGE / "cmake" / "compile_options.txt").read_text().splitlines()
    return [
        *(*compiler(), "-std=gnu++17", f"-I{GENERATED}", "-isystem", str(PACKAGE / "include")),
        *flags_in("CXXFLAGS"),
        *("-O3", "-DNDEBUG", "-fPIC", "-fvisibility-inlines-hidden"),
        *("-Wno-unused-parameter", "-Wno-missing-field-initializers"),
        *(each for each in shared if each.startswith("-")),
        # GCC would share inline variables among all libraries of one name.
        *([] if is_clang() else ["-fno-gnu-unique"]),
        *(*options, "-c", str(source)),
    ]


def library_in(package: Path) -> Path:
    return package / f"lib{package.name}{_SUFFIX}"


def linking_library(
    package: Path, objects: Iterable[Path], version_script: Path, libraries: Iterable[str]
) -> list[str]:
    library = library_in(package)
    options = ["--no-undefined", "-Bsymbolic-functions", f"--version-script={version_script}"]
    options += ["-soname", library.name]
    return _linking(
        library,
        [*objects, *libraries],
        ["-install_name", f"@rpath/{library.name}"] if _IS_APPLE else options,
    )


def linking_extension(package: Path, objects: Iterable[Path]) -> list[str]:
    # A back end with no ops is never called by its extension, but must be loaded with it.
    options = ["--no-as-needed", "-s", "-rpath", "$ORIGIN"]
    apple = ["-undefined", "dynamic_lookup", "-rpath", "@loader_path"]
    inputs = [*objects, library_in(package)]
    return _linking(package / "_extension.abi3.so", inputs, apple if _IS_APPLE else options)


def _linking(output: Path, inputs: Iterable[Path | str], options: list[str]) -> list[str]:
    # No folder is recorded for the runtime, as the one that is already loaded must serve.
    return [
        *(*compiler(), *flags_in("CXXFLAGS"), "-shared", f"-Wl,{','.join(options)}"),
        *(*map(str, inputs), _RUNTIME, *flags_in("LDFLAGS"), "-o", str(output)),
    ]

"""The user's compiler, and all else that a binary depends on apart from its sources."""

from __future__ import annotations

import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import nanobind

import opwright_gen
from opwright._build.headers import SEARCH_PATHS, digest_of

PACKAGE = Path(__file__).parents[1]
GENERATOR = Path(opwright_gen.__file__).parent


def identity() -> bytes:
    flags = [os.environ.get(name, "") for name in ("CXXFLAGS", "LDFLAGS", *SEARCH_PATHS)]
    # The compiler reads more flags from a file that is named so.
    files = [each[1:] for each in (*flags_in("CXXFLAGS"), *flags_in("LDFLAGS")) if each[:1] == "@"]
    flags += [digest_of(Path(each)) or "" for each in files]
    python = [sysconfig.get_platform(), sysconfig.get_config_var("SOABI"), nanobind.__version__]
    return repr([_package_digest(), compiler(), _version(), flags, python]).encode()


def compiler() -> list[str]:
    command = os.environ.get("CXX") or "c++"
    return [os.path.abspath(command)] if os.path.isfile(command) else shlex.split(command)


def is_clang() -> bool:
    return b"clang" in _version()


def flags_in(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def _version() -> bytes:
    return version_of(tuple(compiler()), os.environ.get("PATH"))


@functools.cache
def version_of(command: tuple[str, ...], search_path: str | None) -> bytes:
    if not command or not shutil.which(command[0], path=search_path):
        raise RuntimeError(
            f"load: found no C++ compiler '{shlex.join(command)}'; install one, or set CXX"
        )
    return subprocess.run([*command, "--version"], capture_output=True).stdout


@functools.cache
def _package_digest() -> str:
    paths = [*GENERATOR.rglob("*.py"), *GENERATOR.rglob("*.j2"), *PACKAGE.glob("include/**/*.*h")]
    for pattern in ("yaml/*.yaml", "cmake/*.txt", "_build/*.py", "cuda/*.cu"):
        paths += PACKAGE.glob(pattern)
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths))).hexdigest()

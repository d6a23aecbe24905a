"""Builds a library for `opwright.load`, as a CMake project that calls opwright_add_library."""

from __future__ import annotations

import functools
import hashlib
import importlib
import marshal
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import opwright_gen
from opwright import _version
from opwright._build.headers import SEARCH_PATHS
from opwright._build.inputs import Inputs, Item, contents

_PACKAGE = Path(__file__).parents[1]
_GENERATOR = Path(opwright_gen.__file__).parent
_STEP = re.compile(r"\[(\d+/\d+)\] (?:(Building|Linking) CXX \w+(?: \w+)? .*?([^/]+?)(?:\.o)?$)?")
# Ninja's own lines, around those of the compiler.
_NINJA_NOISE = re.compile(r"^(FAILED: .*\n.*|\[\d+/\d+\] .*|ninja: (Entering|build st).*)\n", re.M)


def toolchain() -> bytes:
    """All that a binary depends on, apart from the user's files."""
    flags = [os.environ.get(name, "") for name in ("CXXFLAGS", "LDFLAGS", *SEARCH_PATHS)]
    python = [sysconfig.get_platform(), sysconfig.get_config_var("SOABI")]
    compiler = _compiler_version(os.environ.get("CXX") or "c++", os.environ.get("PATH"))
    return repr([_version.ABI, _package_digest(), compiler, flags, python]).encode()


def compiler_command() -> list[str]:
    """What runs the C++ compiler that `toolchain` describes."""
    return _as_command(os.environ.get("CXX") or "c++")


def _as_command(compiler: str) -> list[str]:
    return [compiler] if os.path.exists(compiler) else shlex.split(compiler)


@functools.cache
def _compiler_version(compiler: str, search_path: str | None) -> tuple[str, bytes]:
    command = _as_command(compiler)
    if not command or not shutil.which(command[0], path=search_path):
        raise RuntimeError(f"load: found no C++ compiler '{compiler}'; install one, or set CXX")
    return compiler, subprocess.run([*command, "--version"], capture_output=True).stdout


@functools.cache
def _package_digest() -> str:
    """The ABI tag covers only headers, but generated code follows these files too."""
    paths = [*_GENERATOR.rglob("*.py"), *_GENERATOR.rglob("*.j2")]
    paths += [*_PACKAGE.glob("yaml/*.yaml"), *_PACKAGE.glob("cmake/*.cmake")]
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sorted(paths))).hexdigest()


class Built(NamedTuple):
    package: Path
    warnings: str
    read: set[Path]
    """The files that the compiler read, apart from opwright's own and the generated ones."""


def build(inputs: Inputs, package: str, work: Path) -> Built:
    """Builds in the empty folder `work`."""
    started = time.monotonic()
    project = _Project(inputs, work)
    warnings = project.check_yaml()
    project.configure(package)
    project.compile()
    _say(f"built {inputs.name} in {time.monotonic() - started:.1f} s")
    return Built(work / "build" / "python" / package, warnings, project.files_read())


class _Project:
    def __init__(self, inputs: Inputs, work: Path) -> None:
        self.inputs = inputs
        self.work = work
        # What messages call the files that hold text.
        self.labels: dict[str, str] = {}
        self.yaml = self._as_files(inputs.yaml, "yaml", ".yaml")
        self.sources = self._as_files(inputs.sources, "source", ".cc")

    def _as_files(self, items: Sequence[Item], kind: str, suffix: str) -> list[Path]:
        paths = []
        for number, item in enumerate(items, 1):
            path = item if isinstance(item, Path) else self.work / f"{kind}{number}{suffix}"
            if isinstance(item, str):
                path.write_bytes(contents(item))
                label = f"<{kind} {number}>" if len(items) > 1 else f"<{kind}>"
                self.labels[str(path)] = self.labels[f"../{path.name}"] = label
            paths.append(path)
        return paths

    def check_yaml(self) -> str:
        """Returns the warnings."""
        name = self.inputs.name
        failed, output = self._run(
            [sys.executable, _GENERATOR, "check", "--name", name, *self.yaml]
        )
        findings = re.sub(r"^checked \d+ ops? and .*\n", "", output, flags=re.MULTILINE).rstrip()
        if failed:
            raise ValueError(f"load: the YAML of {name} has errors:\n{findings}")
        if findings:
            print(findings, file=sys.stderr)
        return findings

    def configure(self, package: str) -> None:
        name = self.inputs.name
        _say(f"configuring {name}")
        lines = [
            "cmake_minimum_required(VERSION 3.25)",
            f"project({name} LANGUAGES CXX)",
            "find_package(opwright CONFIG REQUIRED)",
            f"opwright_add_library({name} PACKAGE {package}",
            f"  YAML {' '.join(map(_quoted, self.yaml))}",
            f"  SOURCES {' '.join(map(_quoted, self.sources))})",
            *(
                f"target_compile_options({name} PRIVATE {_quoted(f'-idirafter{folder}')})"
                for folder in self.inputs.header_folders
            ),
        ]
        (self.work / "CMakeLists.txt").write_bytes(os.fsencode("\n".join(lines) + "\n"))
        settings = {
            "CMAKE_MAKE_PROGRAM": _program("ninja", "BIN_DIR"),
            "CMAKE_BUILD_TYPE": "Release",
            "Python_EXECUTABLE": sys.executable,
            "opwright_DIR": _PACKAGE / "cmake",
        }
        command = [_program("cmake", "CMAKE_BIN_DIR"), "-GNinja", "--log-level=WARNING"]
        command += [f"-D{key}={value}" for key, value in settings.items()]
        failed, output = self._run([*command, "-S", self.work, "-B", self.work / "build"])
        if failed:
            raise RuntimeError(f"load: CMake could not configure {name}:\n{output.rstrip()}")

    def compile(self) -> None:
        def show_progress(line: str) -> None:
            if (step := _STEP.match(line.rstrip())) and step[2]:
                _say(f"[{step[1]}] {'compiled' if step[2] == 'Building' else 'linked'} {step[3]}")

        _say(f"compiling {self.inputs.name}")
        command = [_program("ninja", "BIN_DIR"), "-C", str(self.work / "build")]
        if jobs := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL"):
            command += ["-j", jobs]
        failed, output = self._run(command, show_progress)
        if failed:
            messages = _NINJA_NOISE.sub("", output).strip()
            raise RuntimeError(f"load: {self.inputs.name} does not build:\n{messages}")

    def files_read(self) -> set[Path]:
        """From the records that cmake/watch_inputs.py makes of the compiler's depfiles."""
        records = (self.work / "build" / "opwright_inputs").glob("*.o.*")
        paths = {Path(name) for each in records for name in marshal.loads(each.read_bytes())[1]}
        ours = (self.work.resolve(), _PACKAGE.resolve())
        return {
            # ccache names files from the build folder, which will soon be gone.
            path.resolve() if path.is_relative_to(ours[0]) else path
            for path in paths
            if not any(map(path.resolve().is_relative_to, ours))
        }

    def _run(
        self, command: Sequence[str | Path], watch: Callable[[str], None] | None = None
    ) -> tuple[bool, str]:
        """Whether the command failed, and what it printed."""
        # With its base set, ccache gives hits although the folder is new each time.
        environment = {**os.environ, "NINJA_STATUS": "[%f/%t] ", "CCACHE_BASEDIR": str(self.work)}
        # Its direct mode overlooks a new header that hides another.
        environment["CCACHE_NODIRECT"] = "1"
        lines = []
        with subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            try:
                for line in process.stdout or ():
                    lines.append(line)
                    if watch:
                        watch(line)
            except BaseException:
                process.terminate()
                raise
        output = "".join(lines)
        for path, label in self.labels.items():
            output = output.replace(path, label)
        return process.returncode != 0, output


def _program(name: str, folder_attribute: str) -> str:
    """From its Python package if there is one, as that is known to be new enough; else PATH's."""
    try:
        folder = getattr(importlib.import_module(name), folder_attribute, None)
    except ImportError:
        folder = None
    if found := (folder and shutil.which(name, path=folder)) or shutil.which(name):
        return found
    raise RuntimeError(f"load: found no {name}; run `pip install {name}`")


def _quoted(value: object) -> str:
    return f"[==[{value}]==]"


def _say(text: str) -> None:
    print(f"opwright: {text}", file=sys.stderr, flush=True)

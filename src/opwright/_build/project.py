"""Builds a library for `opwright.load`: generates, compiles what has changed, and links."""

from __future__ import annotations

import hashlib
import marshal
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from opwright import _version
from opwright._build import commands, nvcc, toolchain
from opwright._build.inputs import Inputs, Item, contents, suffix_of
from opwright._build.objects import Objects


class Built(NamedTuple):
    package: Path
    warnings: str
    read: set[Path]
    """The files that the compiler read, apart from opwright's own and the generated ones."""


def identity(inputs: Inputs) -> bytes:
    return toolchain.identity() + (nvcc.identity() if inputs.cuda else b"")


def build(inputs: Inputs, package: str, work: Path, earlier: Sequence[Path]) -> Built:
    """Builds in the empty folder `work`, with any objects of the `earlier` entries that hold."""
    started = time.monotonic()
    project = _Project(inputs, package, work.resolve(), earlier)
    warnings = project.generate()
    _say(f"compiling {inputs.name}")
    units = list(project.units())
    read = project.compile(units)
    read |= project.link(units)
    _say(f"built {inputs.name} in {time.monotonic() - started:.1f} s")
    return Built(work / package, warnings, {each for each in read if each.is_absolute()})


class _Unit(NamedTuple):
    source: Path
    command: list[str]
    key: str
    is_binding: bool


class _Project:
    def __init__(self, inputs: Inputs, package: str, work: Path, earlier: Sequence[Path]) -> None:
        self.inputs = inputs
        self.work = work
        # Paths inside `work` are relative, so that the commands are the same in every build.
        self.package = Path(package)
        self.generated = commands.GENERATED / inputs.name
        (work / package).mkdir()
        self.objects = Objects(work, work / package, earlier)
        # What messages call the files that hold text.
        self.labels: dict[str, str] = {}
        self.yaml = self._as_files(inputs.yaml, "yaml")
        self.sources = self._as_files(inputs.sources, "source")

    def _as_files(self, items: Sequence[Item], kind: str) -> list[Path]:
        paths = []
        for number, item in enumerate(items, 1):
            suffix = ".yaml" if kind == "yaml" else suffix_of(item)
            path = item if isinstance(item, Path) else Path("given-text", f"{kind}{number}{suffix}")
            if isinstance(item, str):
                (self.work / path.parent).mkdir(exist_ok=True)
                (self.work / path).write_bytes(contents(item))
                self.labels[str(path)] = f"<{kind} {number}>" if len(items) > 1 else f"<{kind}>"
            paths.append(path)
        return paths

    def generate(self) -> str:
        """Returns the warnings."""
        name = self.inputs.name
        options = [f"--name={name}", f"--out={self.generated}"]
        options += [
            f"--built-against={_version.VERSION}:{_version.ABI}",
            *["--cuda"] * self.inputs.cuda,
        ]
        status, findings = self._run(
            [sys.executable, toolchain.GENERATOR, "generate", *options, *self.yaml]
        )
        if findings.startswith("opwright: error:"):
            raise RuntimeError(f"load: {name} could not be generated:\n{findings}")
        if status:
            raise ValueError(f"load: the YAML of {name} has errors:\n{findings}")
        if findings:
            print(findings, file=sys.stderr)
        for module in self._generated("*.py", "*.pyi", "py.typed"):
            shutil.copyfile(self.work / module, self.work / self.package / module.name)
        return findings

    def _generated(self, *patterns: str) -> list[Path]:
        folder = self.work / self.generated
        return [at.relative_to(self.work) for each in patterns for at in sorted(folder.glob(each))]

    def units(self) -> Iterator[_Unit]:
        """The slowest come first."""
        tools = identity(self.inputs)

        def unit(source: Path, options: Sequence[str], digest: str = "") -> _Unit:
            command = (nvcc if source.suffix == ".cu" else commands).compiling(source, options)
            key = hashlib.sha256(tools + repr([command, digest]).encode()).hexdigest()[:20]
            return _Unit(source, command, key, source in bindings)

        bindings = self._generated("bindings*.cc")
        loops = [*self._generated("*.cu"), *[nvcc.DRIVER] * self.inputs.cuda]
        yield from (unit(each, []) for each in [*loops, *self._generated("formulas*.cc")])
        searches = [f"-idirafter{folder}" for folder in self.inputs.header_folders]
        for source, item in zip(self.sources, self.inputs.sources, strict=True):
            yield unit(source, searches, self.inputs.digest_of(item))
        yield from (unit(each, commands.binding_options()) for each in bindings)
        layers = self._generated(
            "detail/unit*.cc", "on_values.cc", "cuda_kernels.cc", "standard_infer_meta.cc"
        )
        yield from (unit(each, commands.LAYER_OPTIONS) for each in layers)

    def compile(self, units: Sequence[_Unit]) -> set[Path]:
        """Returns the files that they were compiled from."""
        reused = {unit.key: self.objects.reuse(unit.key) for unit in units}
        read = {path for paths in reused.values() for path in paths or ()}
        changed = [unit for unit in units if reused[unit.key] is None]
        jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or _processors())
        pool = ThreadPoolExecutor(max(jobs, 1))
        try:
            names = {pool.submit(self._compile, unit): unit.source for unit in changed}
            for count, each in enumerate(as_completed(names), 1):
                read.update(each.result())
                name = self.labels.get(str(names[each]), names[each].name)
                _say(f"[{count}/{len(names)}] compiled {name}")
        finally:
            pool.shutdown(cancel_futures=True)
        return read

    def _compile(self, unit: _Unit) -> list[Path]:
        language = "CUDA" if unit.source.suffix == ".cu" else "CXX"
        launcher = filter(
            None, os.environ.get(f"CMAKE_{language}_COMPILER_LAUNCHER", "").split(";")
        )
        outputs = ["-MD", "-MF", f"{unit.key}.d", "-o", str(self._object(unit))]
        self._launch([*launcher, *unit.command, *outputs])
        (record,) = self.work.glob(f"records/{unit.key}.o.*")
        named = (self._lasting(Path(name)) for name in marshal.loads(record.read_bytes())[1])
        read = [path for path in named if not path.is_relative_to(toolchain.PACKAGE)]
        self.objects.keep(unit.key, read)
        return read

    def _lasting(self, path: Path) -> Path:
        """A name for the file that does not lead through this build's folder."""
        if path.is_relative_to(self.work) and (path := path.resolve()).is_relative_to(self.work):
            return path.relative_to(self.work)
        return path

    def _object(self, unit: _Unit) -> Path:
        return self.package / f"{unit.key}.o"

    def link(self, units: Sequence[_Unit]) -> set[Path]:
        """Returns the static libraries that it has taken code from."""
        # Libraries may share a name, and so their symbols. Versions keep those apart.
        script = Path("versions.map")
        (self.work / script).write_text(f"{self.package} {{ global: *; }};\n")
        own, bindings = (
            [self._object(unit) for unit in units if unit.is_binding == each]
            for each in (False, True)
        )
        # This has the linker name each file that it opens.
        trace = ["-Wl,-t"] if toolchain.flags_in("LDFLAGS") else []
        libraries = nvcc.libraries() if self.inputs.cuda else []
        traced = self._launch(
            [*commands.linking_library(self.package, own, script, libraries), *trace]
        )
        self._launch(commands.linking_extension(self.package, bindings))
        return set(map(Path, re.findall(r"^\(?(/.*\.[ao])\b", traced, re.MULTILINE)))

    def _launch(self, command: Sequence[str]) -> str:
        launcher = toolchain.PACKAGE / "cmake" / "launcher.py"
        status, output = self._run(
            [sys.executable, "-IS", launcher, self.generated, "records", *command]
        )
        if status:
            raise RuntimeError(f"load: {self.inputs.name} does not build:\n{output}")
        return output

    def _run(self, command: Sequence[str | Path]) -> tuple[int, str]:
        # ccache must name files from this folder, and its direct mode overlooks a new header that
        # hides another.
        environment = {**os.environ, "CCACHE_BASEDIR": str(self.work), "CCACHE_NODIRECT": "1"}
        done = subprocess.run(
            command,
            cwd=self.work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        output = done.stdout.strip()
        for path, label in self.labels.items():
            output = output.replace(path, label)
        return done.returncode, output


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _say(text: str) -> None:
    print(f"opwright: {text}", file=sys.stderr, flush=True)

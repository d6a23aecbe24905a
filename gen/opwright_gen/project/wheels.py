"""`opwright wheel`: a project's wheel, and the opwright wheel that it needs, for other machines."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opwright_gen.diagnostics import CommandError
from opwright_gen.project import installed, installed_package, requirement, tools

_RUNTIME = "libopwright.so"
# The soname of opwright._core, which links the runtime.
_CORE = "opwright_core.so"
_OPENMP = re.compile(r"^\s*(lib[gi]?omp\S*\.so\S*) => (/.*) \(0x", re.MULTILINE)
_REQUIRES = "Requires-Dist: "


def write(project: Path, out: Path, opwright: str | None) -> None:
    needed = requirement.given(opwright) if opwright else None
    if needed and requirement.is_local(needed) and "file:" not in str(opwright):
        raise CommandError(
            f"--opwright would have the wheel name '{opwright}', which is a path on this machine; "
            "give a requirement or a URL, or leave it out"
        )
    if sys.platform != "linux":
        raise CommandError("`opwright wheel` makes manylinux wheels, and so needs Linux")
    if not (project / "pyproject.toml").is_file():
        raise CommandError(f"'{project}' is no project, as it has no pyproject.toml")
    if not next(filter(os.path.lexists, (out, *out.absolute().parents))).is_dir():
        raise CommandError(f"--out must be a folder, but '{out}' is a file or lies in one")
    with tools.workplace() as work:
        _say(f"building {project.resolve().name}")
        own = tools.unpack(_build(project, work), work)
        _require(own, needed)
        _use_loaded_runtime(own)
        _say("packing it, and opwright")
        runtime = installed.unpacked(work / "opwright")
        _add_openmp(runtime / "opwright" / "ops")
        wheels = [_repair(tools.pack(each), work) for each in (own, runtime)]
        written = tools.deliver(wheels, out)
    print(*written, sep="\n")
    names = {each.name.partition("-")[0] for each in written}
    for other in sorted(set(out.glob("*.whl")) - set(written)):
        if other.name.partition("-")[0] in names:
            _say(f"warning: '{other}' is from another build; remove it before you install *.whl")


def _build(project: Path, work: Path) -> Path:
    """Against the installed opwright, and in a new folder, so that no earlier setting counts."""
    settings = {
        "build-dir": work / "build",
        "cmake.define.opwright_DIR": installed_package() / "cmake",
    }
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", work / "built"]
    options += [f"--config-setting={key}={value}" for key, value in settings.items()]
    tools.run_module("build", *map(str, options), project.resolve())
    return next((work / "built").iterdir())


def _require(folder: Path, needed: Requirement | None) -> None:
    """pip would refuse the opwright wheel beside this one, if this one asked for another by URL."""
    path = next(folder.glob("*.dist-info/METADATA"))
    head, _, description = path.read_text("utf-8").partition("\n\n")
    lines = []
    for line in head.split("\n"):
        if line.startswith(_REQUIRES):
            found = Requirement(line.removeprefix(_REQUIRES))
            if canonicalize_name(found.name) == "opwright" and (needed or found.url):
                continue
            if requirement.is_local(found):
                raise CommandError(
                    f"the project requires '{found}', which is a path on this machine; "
                    "require it by name, or by a URL that others can reach"
                )
        lines.append(line)
    lines += [f"{_REQUIRES}{needed}"] if needed else []
    path.write_text("\n".join(lines) + "\n\n" + description, "utf-8")


def _use_loaded_runtime(folder: Path) -> None:
    """A manylinux wheel must hold each library that it links, but a process has one runtime.

    So the binaries ask for opwright._core, which the package imports first. The loader then has
    that name already, and never opens the empty library that stands in for it.
    """
    binaries = [
        each
        for each in folder.rglob("*.so*")
        if re.search(r"\.so[.\d]*$", each.name)
        and _RUNTIME in tools.run("patchelf", "--print-needed", each).split()
    ]
    if not binaries:
        raise CommandError("the project installs no op library; call opwright_add_library in it")
    for each in binaries:
        tools.run("patchelf", "--replace-needed", _RUNTIME, _CORE, each)
        folders = tools.run("patchelf", "--print-rpath", each).strip().split(":")
        if not {"$ORIGIN", "$ORIGIN/."} & set(folders):
            tools.run("patchelf", "--add-rpath", "$ORIGIN", each)
    compiler = os.environ.get("CXX") or "c++"
    command = [os.path.abspath(compiler)] if os.path.isfile(compiler) else shlex.split(compiler)
    for place in {each.parent for each in binaries}:
        tools.run(*command, "-shared", "-nostdlib", "-s", "-xc++", os.devnull, "-o", place / _CORE)


def _add_openmp(folder: Path) -> None:
    """auditwheel would rename it, and its threads would then compete with those of torch's."""
    for name, path in _OPENMP.findall(tools.run("ldd", installed_package() / "ops" / _RUNTIME)):
        shutil.copyfile(path, folder / name)


def _repair(wheel: Path, work: Path) -> Path:
    out = Path(tempfile.mkdtemp(dir=work))
    tools.run_module("auditwheel", "repair", "--plat=auto", "-z1", "--wheel-dir", out, wheel)
    repaired = next(out.glob("*.whl"))
    with zipfile.ZipFile(repaired) as archive:
        if any("/libopwright-" in name for name in archive.namelist()):
            raise CommandError("the project installs a program that links opwright; leave that out")
    return repaired


def _say(text: str) -> None:
    print(f"opwright: {text}", file=sys.stderr, flush=True)

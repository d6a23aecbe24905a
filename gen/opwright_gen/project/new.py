"""`opwright new`: copies the scaffold, with the project's name filled in."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from opwright_gen.diagnostics import CommandError
from opwright_gen.project import requirement
from opwright_gen.spelling import library_name_fault

_SCAFFOLD = Path(__file__).with_name("scaffold")
# Installing a project of one of these names would replace what it is built or tested with.
_NEEDED_PACKAGES = (
    *("cmake", "jinja2", "markupsafe", "nanobind", "nanobind_backend", "ninja", "numpy", "yaml"),
    *("opwright", "packaging", "pathspec", "pip", "pytest", "pyyaml", "scikit_build_core"),
    *("auditwheel", "build", "elftools", "patchelf", "pyelftools", "pyproject_hooks", "wheel"),
    "torch",
)
_CMAKE_TARGETS = ("all", "clean", "help", "install", "package", "test")


def create(folder: Path, opwright: str | None) -> None:
    name = _checked_name(folder.name)
    if os.path.lexists(folder):
        raise CommandError(f"'{folder}' exists already; choose another name")
    needed = requirement.given(opwright) if opwright else requirement.of_installed()
    quoted = json.dumps(str(needed), ensure_ascii=False)
    # A path would be of no use in a wheel, or to CI.
    shared = "" if requirement.is_local(needed) else quoted
    values = {"NAME": name, "OPWRIGHT": quoted, "DEPENDENCIES": shared, "SHARED": shared or '""'}
    # This fails if the folder has appeared meanwhile, so all that is in it is ours to remove.
    folder.mkdir(parents=True)
    try:
        for template in _SCAFFOLD.rglob("*.in"):
            relative = str(template.relative_to(_SCAFFOLD).with_suffix(""))
            target = folder / relative.replace("dot_", ".")
            target.parent.mkdir(parents=True, exist_ok=True)
            text = template.read_text(encoding="utf-8")
            target.write_text(re.sub("@([A-Z]+)@", lambda at: values[at[1]], text), "utf-8")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    print(f"Created {folder}, which is built with {needed}\n")
    print(f"  cd {shlex.quote(str(folder))}")
    print("  pip install --no-build-isolation -e '.[test]'  # rebuilds on import")
    print("  pytest")


def _checked_name(name: str) -> str:
    if fault := library_name_fault(name):
        raise CommandError(fault)
    if name.endswith("_"):
        raise CommandError(f"pip refuses a name that ends in an underscore, as '{name}' does")
    if name in sys.stdlib_module_names or name.lower() in _NEEDED_PACKAGES:
        raise CommandError(f"'{name}' names another Python module; choose another name")
    if name in _CMAKE_TARGETS:
        raise CommandError(f"CMake reserves the name '{name}'; choose another")
    return name

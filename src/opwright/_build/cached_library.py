"""`opwright.load`: builds an op library, keeps it in the cache, and imports it.

An entry is a Python package whose name holds a digest of the inputs. The other headers are known
only after a build, so the entry lists them, and builds that differ only in those are numbered.
"""

from __future__ import annotations

import functools
import importlib.util
import itertools
import json
import os
import sys
import threading
import time
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from opwright._build import cache, eviction, project
from opwright._build.headers import Headers, are_unchanged, describe
from opwright._build.inputs import Given, Inputs

_NOTES = "build.json"
# How many entries of the same name a build looks through for objects.
_MOST_LENDERS = 16


class _Notes(NamedTuple):
    headers: Headers
    # The sources' folders that hold any of them. A copy of the sources would find others.
    folders: list[str]
    warnings: str

    def hold_for(self, inputs: Inputs) -> bool:
        in_place = inputs.folders().issuperset(map(Path, self.folders))
        return in_place and are_unchanged(self.headers)


_imported: dict[str, _Notes] = {}
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def load(yaml: Given, sources: Given, name: str, cuda: bool) -> ModuleType:
    inputs = Inputs(name, yaml, sources, cuda)
    fingerprint = inputs.fingerprint(project.identity(inputs))
    first = f"{name}_{fingerprint[0]}"
    numbered = (f"{first}_{number}" for number in itertools.count(2))
    for package in itertools.chain([first], numbered):
        # A process can hold only one library of each name, whatever became of the cache.
        if package in _imported and not _imported[package].hold_for(inputs):
            continue
        entry = cache.cache_folder() / package
        build = functools.partial(_build, inputs, fingerprint, package)
        is_new = cache.provide(entry, name, build)
        notes = _Notes(**json.loads((entry / _NOTES).read_bytes()))
        if is_new or notes.hold_for(inputs):
            break
    if notes.warnings and not is_new:
        print(notes.warnings, file=sys.stderr)
    with _importing:
        module = sys.modules.get(package) or _import(entry)
        _imported[package] = notes
    return module


def _build(inputs: Inputs, fingerprint: tuple[str, list[int]], package: str, work: Path) -> Path:
    started = time.time_ns()
    earlier = eviction.entries_in(work.parent, inputs.name)[:_MOST_LENDERS]
    built = project.build(inputs, package, work, earlier)
    covered = inputs.files()
    others = [path for path in built.read if path.resolve() not in covered]
    folders = [at for at in inputs.folders() if any(path.is_relative_to(at) for path in others)]
    notes = _Notes(describe(others), sorted(map(str, folders)), built.warnings)
    edited = (started <= path.stat().st_ctime_ns <= time.time_ns() for path in others)
    if any(edited) or inputs.fingerprint(project.identity(inputs)) != fingerprint:
        raise RuntimeError(f"load: a file of {inputs.name} changed during the build; retry")
    (built.package / _NOTES).write_text(json.dumps(notes._asdict()))
    return built.package


def _import(entry: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(entry.name, entry / "__init__.py")
    assert spec and spec.loader
    module = sys.modules[entry.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[entry.name]
        raise
    return module

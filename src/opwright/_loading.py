"""`opwright.load`: builds an op library, keeps it in a cache, and imports it.

An entry of the cache is a Python package whose name holds a digest of all that went into it. It is
built elsewhere and renamed into place, with a checksum that is tested before each use.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType

from opwright import _building
from opwright._load_inputs import Given, Inputs

_CHECKSUM = "checksum"
_imported: dict[Path, ModuleType] = {}


def load(yaml: Given, sources: Given, name: str) -> ModuleType:
    inputs = Inputs(name, yaml, sources)
    digest, stamps = inputs.fingerprint(_building.toolchain())
    entry = cache_folder() / f"{name}_{digest}"
    if entry.name in sys.modules and entry in _imported:
        return _imported[entry]

    def build(work: Path) -> Path:
        built = _building.build(inputs, entry.name, work)
        if inputs.fingerprint(_building.toolchain()) != (digest, stamps):
            raise RuntimeError(f"load: a file of {name} changed during the build; retry")
        return built

    with holding(entry, name, build):
        _imported[entry] = sys.modules.get(entry.name) or _import(entry)
        return _imported[entry]


@contextlib.contextmanager
def holding(entry: Path, name: str, build: Callable[[Path], Path]) -> Iterator[None]:
    """Keeps an entry of the cache whole and locked.

    If it is missing or damaged, `build` gets an empty folder, and returns the one to put in place.
    """
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(entry, name):
        if not _is_whole(entry):
            with _workplace(entry) as work:
                built = build(work)
                (built / _CHECKSUM).write_text(_checksum(built))
                shutil.rmtree(entry, ignore_errors=True)
                built.rename(entry)
        yield


def cache_folder() -> Path:
    if chosen := os.environ.get("OPWRIGHT_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opwright").absolute()


@contextlib.contextmanager
def _locked(entry: Path, name: str) -> Iterator[None]:
    """Excludes other threads and processes. The system frees the lock if its holder dies."""
    with open(f"{entry}.lock", "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not entry.exists():
                print(f"opwright: waiting for another build of {name}", file=sys.stderr, flush=True)
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough if the process has forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)


@contextlib.contextmanager
def _workplace(entry: Path) -> Iterator[Path]:
    prefix = f"{entry.name}.building-"
    for abandoned in entry.parent.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A new folder each time: the compilers of a process that was killed may still be writing.
    work = Path(tempfile.mkdtemp(prefix=prefix, dir=entry.parent))
    try:
        yield work
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _checksum(package: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(package.iterdir()):
        if path.suffix in (".py", ".so", ".dylib"):
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM).read_bytes() == _checksum(entry).encode()
    except OSError:
        return False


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

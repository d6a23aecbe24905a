"""The cache of what opwright compiles on a user's machine.

An entry is built elsewhere and renamed into place, with a checksum that is tested before each use.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

_CHECKSUM = "checksum"
# A build needs a few megabytes, and a tool that fails takes its unfinished files with it.
_FEW_BYTES = 4 << 20
_FEW_FILES = 16
_CURE = "or set OPWRIGHT_CACHE_DIR to another folder"


def cache_folder() -> Path:
    if chosen := os.environ.get("OPWRIGHT_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opwright").absolute()


def provide(entry: Path, name: str, build: Callable[[Path], Path]) -> bool:
    """Makes an entry whole, and says whether it built it. If not, nothing needs to be writable.

    If it is missing or damaged, `build` gets an empty folder, and returns the one to put in place.
    """
    if _is_whole(entry):
        return False
    with _explaining_refusals(entry.parent, name):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(entry, name):
            if _is_whole(entry):
                return False
            with _workplace(entry) as work, _noticing_a_full_disk(work):
                built = build(work)
                (built / _CHECKSUM).write_text(_checksum(built))
                shutil.rmtree(entry, ignore_errors=True)
                built.rename(entry)
    return True


@contextlib.contextmanager
def _explaining_refusals(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = Path(error.filename or folder)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = f"has no space left to build {name}; free some"
        elif path.is_relative_to(folder) or folder.is_relative_to(path):
            cause = f"lacks {name}, and cannot be written ({error.strerror}); make it writable"
        else:
            raise
        raise OSError(error.errno, f"the cache '{folder}' {cause}, {_CURE}") from error


@contextlib.contextmanager
def _noticing_a_full_disk(work: Path) -> Iterator[None]:
    """CMake and the linker often fail without naming that cause."""
    try:
        yield
    except RuntimeError as error:
        disk = os.statvfs(work)
        few_files = disk.f_files and disk.f_favail < _FEW_FILES
        if few_files or (disk.f_blocks and disk.f_bavail * disk.f_frsize < _FEW_BYTES):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise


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
        if path.suffix in (".py", ".so", ".dylib", ".json"):
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM).read_bytes() == _checksum(entry).encode()
    except OSError:
        return False

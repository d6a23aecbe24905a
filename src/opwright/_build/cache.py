"""The cache of what opwright compiles on a user's machine.

An entry is built elsewhere and renamed into place, with a checksum that is tested before each use.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from opwright._build import eviction, locks
from opwright._build.locks import CHECKSUM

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
    It is not evicted while this process lives.
    """
    most_bytes = eviction.bound()
    if _use(entry):
        return False

    def announce() -> None:
        print(f"opwright: waiting for another build of {name}", file=sys.stderr, flush=True)

    with _explaining_refusals(entry.parent, name):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locks.building(entry, announce):
            if _use(entry):
                return False
            with _workplace(entry) as work, _noticing_a_full_disk(work):
                built = build(work)
                (built / CHECKSUM).write_text(_checksum(built))
                locks.hold(built)
                shutil.rmtree(entry, ignore_errors=True)
                built.rename(entry)
    eviction.trim(entry.parent, most_bytes)
    return True


def _use(entry: Path) -> bool:
    if not (locks.hold(entry) and is_whole(entry)):
        return False
    # Eviction goes by this date. A cache may be read-only.
    with contextlib.suppress(OSError):
        os.utime(entry / CHECKSUM)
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
    """The compiler and the linker often fail without naming that cause."""
    try:
        yield
    except RuntimeError as error:
        disk = os.statvfs(work)
        few_files = disk.f_files and disk.f_favail < _FEW_FILES
        if (
            os.strerror(errno.ENOSPC) in str(error)
            or few_files
            or (disk.f_blocks and disk.f_bavail * disk.f_frsize < _FEW_BYTES)
        ):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise


@contextlib.contextmanager
def _workplace(entry: Path) -> Iterator[Path]:
    prefix = entry.name + eviction.UNFINISHED
    # A new folder each time: the compilers of a process that was killed may still be writing.
    work = Path(tempfile.mkdtemp(prefix=prefix, dir=entry.parent))
    try:
        yield work
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _checksum(package: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(package.iterdir()):
        if path.suffix in (".py", ".so", ".dylib", ".o", ".json"):
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def is_whole(entry: Path) -> bool:
    try:
        return (entry / CHECKSUM).read_bytes() == _checksum(entry).encode()
    except OSError:
        return False

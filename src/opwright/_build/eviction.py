"""Keeps the cache within its bound, by removing the entries that were used longest ago."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path

from opwright._build import locks

# What follows an entry's name in that of a folder which is being built, or removed.
UNFINISHED = ".building-"
_VARIABLE = "OPWRIGHT_CACHE_MB"
_DEFAULT_MEGABYTES = "500"
# The folder may be one that also holds a user's own files.
_ENTRY = re.compile(r"(.+)_[0-9a-f]{20}(_\d+)?")


def bound() -> int:
    text = os.environ.get(_VARIABLE, "").strip() or _DEFAULT_MEGABYTES
    if not text.isdecimal():
        raise ValueError(f"{_VARIABLE} must be a whole number of megabytes, but is {text!r}")
    return int(text) * 10**6


def entries_in(cache: Path, name: str | None = None) -> list[Path]:
    """Those of one library, or all. The last to be used comes first."""
    used = {}
    for path in cache.iterdir():
        if (match := _ENTRY.fullmatch(path.name)) and name in (None, match[1]):
            with contextlib.suppress(OSError):
                used[path] = (path / locks.CHECKSUM).stat().st_mtime_ns
    return sorted(used, key=used.__getitem__, reverse=True)


def trim(cache: Path, most_bytes: int) -> None:
    """Leaves alone whatever a process is using or building, or that is not ours to change."""
    sizes = {entry: _size_of(entry) for entry in entries_in(cache)}
    excess = sum(sizes.values()) - most_bytes
    for entry in reversed(sizes):
        if excess > 0:
            with contextlib.suppress(OSError), locks.building(entry), locks.unused(entry):
                entry.rename(f"{entry}{UNFINISHED}evicted")
                excess -= sizes[entry]
    for folder in cache.glob(f"*{UNFINISHED}*"):
        if _ENTRY.fullmatch(name := folder.name.partition(UNFINISHED)[0]):
            with contextlib.suppress(OSError), locks.building(cache / name):
                shutil.rmtree(folder)


def _size_of(entry: Path) -> int:
    with contextlib.suppress(OSError), os.scandir(entry) as files:
        return sum(each.stat().st_size for each in files)
    return 0

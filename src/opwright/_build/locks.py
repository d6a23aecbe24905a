"""Locks on the cache's entries. The system frees a lock when its holder dies."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

# Every entry has this file. Whoever uses the entry has a shared lock on it.
CHECKSUM = "opwright.checksum"
_held: dict[tuple[int, int], int] = {}


@contextlib.contextmanager
def building(entry: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Excludes other threads and processes. With no `on_wait`, raises BlockingIOError instead."""
    path = Path(f"{entry}.lock")
    while True:
        with path.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if on_wait is None:
                    raise
                on_wait()
                fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # Each holder removes the file, so this may no longer be the one that counts.
                if _is_at(file.fileno(), path):
                    try:
                        yield
                    finally:
                        path.unlink(missing_ok=True)
                    return
            finally:
                # Closing is not enough if the process has forked meanwhile.
                fcntl.flock(file, fcntl.LOCK_UN)


def hold(entry: Path) -> bool:
    """Keeps it until this process and its forks have ended. False if it has gone already."""
    try:
        file = os.open(entry / CHECKSUM, os.O_RDONLY)
    except OSError:
        return False
    fcntl.flock(file, fcntl.LOCK_SH)
    status, is_there = os.fstat(file), _is_at(file, entry / CHECKSUM)
    if _held.setdefault((status.st_dev, status.st_ino), file) != file:
        os.close(file)
    return is_there


@contextlib.contextmanager
def unused(entry: Path) -> Iterator[None]:
    """Raises BlockingIOError if any process holds the entry."""
    with open(entry / CHECKSUM, "r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def _is_at(file: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file), path.stat())
    except FileNotFoundError:
        return False

"""The headers that a cached library was compiled from, which only the compiler can list."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

# The digest of each file, or None where there was none.
Headers: TypeAlias = dict[str, str | None]

SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH")
_SEARCH_FLAG = re.compile("\0-(?:I|isystem|iquote|idirafter)\0?([^\0]+)")


def digest_of(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if os.path.isfile(path) else None


def describe(read: Iterable[Path], digest: Callable[[Path], str | None] = digest_of) -> Headers:
    """Also covers where else the include path could offer each name, as a new file may hide one."""
    folders = _include_path()
    paths = set(read)
    names = {each.relative_to(at) for each in paths for at in folders if each.is_relative_to(at)}
    # A quoted name is looked for first beside the header that has it.
    beside = {each.parent for each in paths if any(map(each.is_relative_to, folders))}
    paths |= {folder / name for folder in {*folders, *beside} for name in names}
    return {str(path): digest(path) for path in sorted(paths)}


def are_unchanged(headers: Headers) -> bool:
    return all(digest_of(Path(path)) == digest for path, digest in headers.items())


def _include_path() -> list[Path]:
    flags = "\0".join(["", *shlex.split(os.environ.get("CXXFLAGS", ""))])
    listed = (each for name in SEARCH_PATHS for each in os.environ.get(name, "").split(os.pathsep))
    return [Path(each) for each in (*_SEARCH_FLAG.findall(flags), *listed) if each]

"""Compiled files that outlive an edit: each entry keeps its own, and later builds copy them."""

from __future__ import annotations

import contextlib
import functools
import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from opwright._build import cache
from opwright._build.headers import describe, digest_of


class Objects:
    """An object is named by its key, which covers its command and its source.

    Beside it lies a list of the files that it was compiled from, with their digests. The
    generated ones are named from the build's folder, which is new each time.
    """

    def __init__(self, work: Path, package: Path, earlier: Sequence[Path]) -> None:
        self.work = work
        self.package = package
        self.earlier = earlier
        self._digest = functools.cache(lambda path: digest_of(work / path))

    def reuse(self, key: str) -> list[Path] | None:
        """Copies the object into the package, if one still holds, and gives the files it read."""
        for entry in self.earlier:
            # It may be damaged, or be evicted meanwhile.
            with contextlib.suppress(OSError, ValueError):
                read = json.loads((entry / f"{key}.json").read_bytes())
                holds = all(self._digest(Path(name)) == digest for name, digest in read.items())
                if holds and cache.is_whole(entry):
                    for name in (f"{key}.o", f"{key}.json"):
                        shutil.copyfile(entry / name, self.package / name)
                    return [Path(name) for name, digest in read.items() if digest]
        return None

    def keep(self, key: str, read: Iterable[Path]) -> None:
        (self.package / f"{key}.json").write_text(json.dumps(describe(read, self._digest)))

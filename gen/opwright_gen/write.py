"""Writes the files whose bytes differ, and removes those that are no longer emitted.

Everything is staged before anything is replaced, and each replacement is atomic, so a run that
fails or is interrupted leaves whole files.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from pathlib import Path, PurePosixPath

# Only what this file lists is ever removed, so other files in the folder are safe.
MANIFEST = ".opwright-files"
_STAGE_PREFIX = ".opwright-stage-"


def write_files(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    before = _read_manifest(folder)
    contents = {name: text.encode() for name, text in files.items()}
    changed = {name: data for name, data in contents.items() if _read(f"{folder}/{name}") != data}
    for abandoned in folder.glob(f"{_STAGE_PREFIX}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    if not changed and before == set(files):
        return
    with tempfile.TemporaryDirectory(prefix=_STAGE_PREFIX, dir=folder) as stage:
        staged = {name: os.path.join(stage, str(index)) for index, name in enumerate(changed)}
        for name, path in staged.items():
            with open(path, "wb") as file:
                file.write(changed[name])
        for parent in {os.path.dirname(name) for name in changed}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        # Lists the old files and the new, so that an interrupted run loses track of neither.
        _write_manifest(folder, before | set(files), stage)
        for name, path in staged.items():
            os.replace(path, f"{folder}/{name}")
        for name in before - set(files):
            (folder / name).unlink(missing_ok=True)
            if "/" in name:
                with contextlib.suppress(OSError):
                    (folder / name).parent.rmdir()
        _write_manifest(folder, set(files), stage)


def _read(path: Path | str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None


def _read_manifest(folder: Path) -> set[str]:
    names = (_read(folder / MANIFEST) or b"").decode(errors="replace").splitlines()
    paths = map(PurePosixPath, filter(None, names))
    return {str(path) for path in paths if not path.is_absolute() and ".." not in path.parts}


def _write_manifest(folder: Path, names: set[str], stage: str) -> None:
    data = "".join(f"{name}\n" for name in sorted(names)).encode()
    if _read(folder / MANIFEST) != data:
        staged = Path(stage, MANIFEST)
        staged.write_bytes(data)
        os.replace(staged, folder / MANIFEST)

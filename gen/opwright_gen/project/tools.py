"""Runs the packaging tools, and puts what they make in place."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from opwright_gen.diagnostics import CommandError


def run(*command: str | Path) -> str:
    """What it printed. It finds this environment's programs, even if that is not activated."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    done = subprocess.run(
        command,
        # Not in the project, where `python -m build` would run a build.py of the user's.
        cwd=Path(__file__).with_name("scaffold"),
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        name = command[2] if command[0] == sys.executable else command[0]
        raise CommandError(f"`{name}` failed:\n{done.stdout.rstrip()}")
    return done.stdout


def run_module(module: str, *arguments: str | Path) -> str:
    return run(sys.executable, "-m", module, *arguments)


@contextlib.contextmanager
def workplace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="opwright-") as folder:
        yield Path(folder).absolute()


def unpack(wheel: Path, work: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=work))
    run_module("wheel", "unpack", wheel, "--dest", folder)
    return next(folder.iterdir())


def pack(folder: Path) -> Path:
    """The wheel, in a new folder beside this one."""
    out = Path(tempfile.mkdtemp(dir=folder.parent))
    run_module("wheel", "pack", folder, "--dest-dir", out)
    return next(out.iterdir())


def deliver(files: Sequence[Path], folder: Path) -> list[Path]:
    """Copies all of them into the folder before any takes its name there."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".opwright-", dir=folder) as stage:
        copies = [Path(shutil.copy(each, stage)) for each in files]
        return [each.replace(folder / each.name) for each in copies]

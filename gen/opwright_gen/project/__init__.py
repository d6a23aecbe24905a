"""The commands for users' own projects: `opwright new`, `wheel` and `cmake-dir`."""

from __future__ import annotations

from pathlib import Path

from opwright_gen.diagnostics import CommandError


def installed_package() -> Path:
    """The folder of the compiled package, which lies beside the generator's."""
    package = Path(__file__).absolute().parents[2] / "opwright"
    if not (package / "cmake" / "opwright-config.cmake").is_file():
        raise CommandError(f"this needs an installed opwright, but there is none at {package}")
    return package

"""The opwright that is installed, as the contents of a wheel."""

from __future__ import annotations

import hashlib
import re
import runpy
import shutil
import sysconfig
from importlib import metadata
from pathlib import Path

from opwright_gen.project import installed_package

# pyproject.toml's, for a build tree, which has no metadata of its own.
DEPENDENCIES = (
    "numpy>=1.26",
    "nanobind-backend>=1.0",
    "PyYAML>=6",
    "Jinja2>=3.1",
    "nanobind>=3.1,<4",
    "scikit-build-core>=1.0",
    "cmake>=3.26",
    "ninja",
    "packaging>=24",
    "build>=1.2",
    "wheel>=0.45",
    "auditwheel>=6.4; sys_platform == 'linux'",
    "patchelf; sys_platform == 'linux'",
)
_ENTRY_POINTS = (
    "[console_scripts]\nopwright = opwright_gen.cli:main\n\n[cmake.prefix]\nopwright = opwright\n"
)


def distribution() -> metadata.Distribution | None:
    site = installed_package().parent
    return next(iter(metadata.distributions(name="opwright", path=[str(site)])), None)


def digest() -> str:
    found = hashlib.sha256(repr(_described()).encode())
    for name, path in _files().items():
        found.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return found.hexdigest()[:16]


def unpacked(folder: Path) -> Path:
    """Fills the new `folder`, for `wheel pack`."""
    info = f"opwright-{_version()}.dist-info"
    for name, path in _files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / name)
    for name, text in _described().items():
        (folder / info / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / info / name).write_text(text, "utf-8")
    return folder


def _version() -> str:
    return str(runpy.run_path(str(installed_package() / "_version.py"))["VERSION"])


def _files() -> dict[str, Path]:
    site = installed_package().parent
    return {
        path.relative_to(site).as_posix(): path
        for folder in ("opwright", "opwright_gen", "opwright.libs")
        for path in sorted((site / folder).rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def _described() -> dict[str, str]:
    """The files of the dist-info folder. Those that pip adds name this machine's paths."""
    tag = f"cp310-abi3-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"
    defaults = {
        "METADATA": f"Metadata-Version: 2.1\nName: opwright\nVersion: {_version()}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in DEPENDENCIES),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: opwright\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": _ENTRY_POINTS,
        "licenses/LICENSE": "",
    }
    own = distribution()
    texts = {name: (own and own.read_text(name)) or text for name, text in defaults.items()}
    return {name: text for name, text in texts.items() if text}

"""The URL from which a new project requires opwright.

It is never a bare name, which any package index could answer. By default it is a wheel of the
installed package: given a source folder or a git URL, pip would compile opwright again for minutes.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import os
import re
import runpy
import sysconfig
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from opwright_gen.diagnostics import CommandError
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
)
_ENTRY_POINTS = (
    "[console_scripts]\nopwright = opwright_gen.cli:main\n\n[cmake.prefix]\nopwright = opwright\n"
)


def given(text: str) -> str:
    location = re.sub(r"^opwright\s*@\s*", "", text.strip())
    if re.fullmatch(r"[a-z][a-z0-9+]*://\S+", location):
        return location
    path = Path(location).expanduser()
    if (path.is_file() and path.name.endswith((".whl", ".tar.gz"))) or (
        path / "pyproject.toml"
    ).is_file():
        return path.resolve().as_uri()
    raise CommandError(
        f"--opwright takes a URL, or the path of a wheel, an sdist or a checkout; '{text}' is none"
    )


def of_installed() -> str:
    package = installed_package()
    found = metadata.distributions(name="opwright", path=[str(package.parent)])
    distribution = next(iter(found), None)
    return (_original_wheel(distribution) or _repack(package, distribution)).as_uri()


def _original_wheel(distribution: metadata.Distribution | None) -> Path | None:
    """The wheel that was installed, unless it has gone or another has taken its place."""
    try:
        record = json.loads((distribution and distribution.read_text("direct_url.json")) or "")
        url = urlsplit(record["url"])
        if url.scheme != "file" or not url.path.endswith(".whl"):
            return None
        wheel = Path(url2pathname(url.path))
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    except (ValueError, KeyError, OSError):
        return None
    recorded = record.get("archive_info", {}).get("hashes", {}).get("sha256", digest)
    return wheel if recorded == digest else None


def _repack(package: Path, distribution: metadata.Distribution | None) -> Path:
    version = runpy.run_path(str(package / "_version.py"))["VERSION"]
    tag = f"cp310-abi3-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"
    info = f"opwright-{version}.dist-info"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for folder in (package, package.with_name("opwright_gen"))
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    described = {
        "METADATA": f"Metadata-Version: 2.1\nName: opwright\nVersion: {version}\n"
        + "".join(f"Requires-Dist: {each}\n" for each in DEPENDENCIES),
        "entry_points.txt": _ENTRY_POINTS,
        "licenses/LICENSE": "",
    }
    for name, fallback in described.items():
        if text := (distribution and distribution.read_text(name)) or fallback:
            files[f"{info}/{name}"] = text.encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: opwright\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = files[f"{info}/RECORD"] = _record(files, f"{info}/RECORD")

    # Not in the cache folder: projects name this file, so it must outlive a cleaning.
    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share").absolute()
    folder = home / "opwright" / "wheels" / hashlib.sha256(record).hexdigest()[:16]
    wheel = folder / f"opwright-{version}-{tag}.whl"
    if not zipfile.is_zipfile(wheel):
        _write_wheel(wheel, files)
    return wheel


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([own_name, "", ""])
    return text.getvalue().encode()


def _write_wheel(wheel: Path, files: dict[str, bytes]) -> None:
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=wheel.parent) as stage:
        staged = Path(stage, wheel.name)
        with zipfile.ZipFile(staged, "w") as archive:
            for name, data in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
        staged.replace(wheel)

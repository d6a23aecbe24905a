"""Where a project gets opwright from.

By default that is never a bare name, which any package index could answer. It is a wheel of the
installed package: given a source folder or a git URL, pip would compile opwright again for minutes.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import zipfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement

from opwright_gen.diagnostics import CommandError
from opwright_gen.project import installed, tools


def given(text: str) -> Requirement:
    """What `--opwright` says: a requirement, a URL, or a path."""
    text = text.strip()
    path = Path(re.sub(r"^opwright\s*@\s*", "", text)).expanduser()
    is_archive = path.name.endswith((".whl", ".tar.gz"))
    if (is_archive and os.path.isfile(path)) or os.path.isfile(path / "pyproject.toml"):
        return _at(path.resolve())
    try:
        found = Requirement(f"opwright @ {text}" if re.match(r"[\w+]+://", text) else text)
        # A team may host it under a longer name.
        is_ours = "opwright" in found.name.lower()
        if is_ours and (urlsplit(found.url).scheme if found.url else not is_archive):
            return found
    except InvalidRequirement:
        pass
    raise CommandError(
        "--opwright takes a requirement for opwright, a URL, or the path of a wheel, an sdist "
        f"or a checkout; '{text}' is none"
    )


def is_local(requirement: Requirement) -> bool:
    return urlsplit(requirement.url or "").scheme.endswith("file")


def of_installed() -> Requirement:
    return _at(_original_wheel() or _repacked())


def _at(path: Path) -> Requirement:
    return Requirement(f"opwright @ {path.as_uri()}")


def _original_wheel() -> Path | None:
    """The wheel that was installed, unless it has gone or another has taken its place."""
    distribution = installed.distribution()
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


def _repacked() -> Path:
    # Not in the cache folder: projects name this file, so it must outlive a cleaning.
    home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share").absolute()
    folder = home / "opwright" / "wheels" / installed.digest()
    if wheel := next(filter(zipfile.is_zipfile, folder.glob("*.whl")), None):
        return wheel
    with tools.workplace() as work:
        return tools.deliver([tools.pack(installed.unpacked(work / "opwright"))], folder)[0]

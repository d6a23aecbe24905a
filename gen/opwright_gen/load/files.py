"""Finding YAML files, and decoding them however they were saved."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator

from opwright_gen import limits
from opwright_gen.diagnostics import Position, Report, Source
from opwright_gen.model import Family

# The files of Paddle's compiler, from the highest precedence down. Many entries repeat an op.
_STATIC_ONLY = tuple(
    re.compile(rf"({names})\.ya?ml$")
    for names in ("static_ops|static_backward", "update_ops", "onednn|onednn_static")
)
_LEGACY = re.compile(r"legacy_(ops|api|backward)\.ya?ml$")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")


def find(paths: Iterable[str], report: Report) -> list[str]:
    """Each file once, in an order that does not depend on the order of `paths`."""
    found: dict[str, str] = {}
    for path in sorted(paths):
        files = list(_walk(path)) if os.path.isdir(path) else [path]
        if not files:
            report.warn(Position(Source(path)), "this folder holds no .yaml or .yml file")
        for file in files:
            found.setdefault(os.path.realpath(file), file)
    order = sorted(found, key=lambda real: (precedence(real), os.path.basename(real), real))
    return [found[real] for real in order]


def _walk(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        # Hidden files are editors' locks and backups.
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if name.lower().endswith((".yaml", ".yml")) and not name.startswith("."):
                yield os.path.join(parent, name)


def family_of(path: str) -> Family:
    name = os.path.basename(path).lower()
    return next((each for each in Family if name.startswith(f"{each.value}_")), Family.DENSE)


def precedence(path: str) -> int:
    """Zero for most files. Of two entries with one name, that with the higher number yields."""
    name = os.path.basename(path)
    return next((rank for rank, names in enumerate(_STATIC_ONLY, 1) if names.match(name)), 0)


def is_lenient(path: str) -> bool:
    """Whether it is a file of Paddle's with flawed entries, which must not stop the others."""
    return precedence(path) > 0 or bool(_LEGACY.match(os.path.basename(path)))


def is_primitive_list(path: str) -> bool:
    return os.path.basename(path).startswith("primitive.")


def read(path: str, report: Report) -> Source | None:
    start = Position(Source(path))
    try:
        with open(path, "rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        report.error(start, f"cannot read this file: {error.strerror}")
        return None
    if len(data) > limits.FILE_BYTES:
        report.error(start, f"this file is larger than the limit of {limits.FILE_BYTES >> 20} MiB")
        return None
    # YAML tells its encodings apart as JSON does. The mark is stripped below, to keep offsets true.
    encoding = json.detect_encoding(data).removesuffix("-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        readable = Source(path, data.decode(encoding, "replace"))
        at = readable.at_offset(len(data[: error.start].decode(encoding, "replace")))
        report.error(at, f"this is not {encoding.upper()} text; save the file as UTF-8")
        return None
    source = Source(path, text.lstrip("\ufeff").rstrip("\x1a"))
    if control := _CONTROL.search(source.text):
        message = f"the control character U+{ord(control[0]):04X} is not allowed in YAML"
        report.error(source.at_offset(control.start()), message)
        return None
    return source

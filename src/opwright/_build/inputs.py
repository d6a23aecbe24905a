"""What `opwright.load` is given: which arguments are files and which text, and their digest."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from opwright_gen.diagnostics import Report
from opwright_gen.load import files
from opwright_gen.spelling import library_name_fault

Given: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
# A file, or the text of one.
Item: TypeAlias = Path | str

_LOOKS_LIKE_YAML = re.compile(r"\n|^\s*(- |\[)")
_LOOKS_LIKE_CPP = re.compile(r"[\n;{]|^\s*(#|//)")
_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp")
_INCLUDES_CUDA = re.compile(r"^\s*#\s*include\s*.opwright/cuda\.cuh", re.MULTILINE)
# In a folder, these are meant to be compiled. Other files there, such as notes, are not.
_CODE_SUFFIXES = re.compile(
    r"\.(c|cc|cpp|cxx|c\+\+|cppm|ixx|cu|hip|sycl|cl|metal|ispc|m|mm|s|asm|f|for|f\d\d|rs)", re.I
)
# Any directive, so that `#define HEADER "a.h"` counts as well as `#include "a.h"`.
_DIRECTIVE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_FILE_NAME = re.compile(rb'["<]([^"<>\n\0]+)[">]')


class Inputs:
    def __init__(self, name: str, yaml: Given, sources: Given, cuda: bool) -> None:
        if not isinstance(name, str):
            raise TypeError(f"load: name must be a str, but is {type(name).__name__}")
        if fault := library_name_fault(name):
            raise ValueError(f"load: {fault}")
        self.name = name
        self.cuda = cuda
        if name == "opwright":
            raise ValueError("load: the name 'opwright' is the standard library's")
        self.yaml = [each for item in _items("yaml", yaml) for each in _yaml_in(item)]
        if not self.yaml:
            raise ValueError(f"load: yaml holds no .yaml or .yml file: {yaml!r}")
        suffixes = (*_CPP_SUFFIXES, ".cu") if cuda else _CPP_SUFFIXES
        items = _items("sources", sources)
        found = list(dict.fromkeys(each for item in items for each in _sources_in(item)))
        self.sources = [each for each in found if suffix_of(each) in suffixes]
        # C++ text has no folder of its own to find headers in.
        has_text = any(isinstance(each, str) for each in self.sources)
        self.header_folders = [Path.cwd()] if has_text else []
        others = [each for each in found if isinstance(each, Path) and each not in self.sources]
        if not cuda and any(suffix_of(each) == ".cu" for each in found if each not in others):
            raise ValueError("load: a source has CUDA kernels; pass cuda=True")
        for path in others:
            if path.suffix not in _HEADER_SUFFIXES and path.resolve() not in self.files():
                raise ValueError(
                    f"load: cannot compile '{path}', as sources must be C++ and end in "
                    f"{', '.join(_CPP_SUFFIXES)}, or with cuda=True in .cu; rename it, or name "
                    "only the other files"
                )

    def fingerprint(self, toolchain: bytes) -> tuple[str, list[int]]:
        """A digest of the contents, and the files' times, which show an edit that was undone."""
        digest = hashlib.sha256(toolchain)
        stamps = []
        for label, item in self._labelled():
            if isinstance(item, Path):
                stamps.append(item.stat().st_mtime_ns)
            digest.update(os.fsencode(label) + b"\0" + hashlib.sha256(contents(item)).digest())
        return digest.hexdigest()[:20], stamps

    def digest_of(self, source: Item) -> str:
        """Of one source, and the headers that lie beside it."""
        found = [(label, contents(item)) for label, item in self._with_headers([source])]
        return hashlib.sha256(repr(found).encode()).hexdigest()

    def files(self) -> set[Path]:
        """Those that the fingerprint covers, wherever they are moved."""
        return {item.resolve() for _, item in self._labelled() if isinstance(item, Path)}

    def folders(self) -> set[Path]:
        """Where the sources look for headers first."""
        beside = {item.parent for item in self.sources if isinstance(item, Path)}
        return beside | set(self.header_folders)

    def _labelled(self) -> Iterator[tuple[str, Item]]:
        # A YAML file's name gives its family.
        for item in self.yaml:
            yield f"yaml {item.name if isinstance(item, Path) else ''}", item
        yield from self._with_headers(self.sources)

    def _with_headers(self, sources: list[Item]) -> Iterator[tuple[str, Item]]:
        waiting = [("file" if isinstance(item, Path) else "text", item) for item in sources]
        seen: set[Path] = set()
        while waiting:
            label, item = waiting.pop()
            yield label, item
            folders = ([item.parent] if isinstance(item, Path) else []) + self.header_folders
            for name in _named_files(contents(item)):
                header = next((at / name for at in folders if os.path.isfile(at / name)), None)
                if header and header.resolve() not in seen:
                    seen.add(header.resolve())
                    waiting.append((f"header {name}", header))


def contents(item: Item) -> bytes:
    return item.read_bytes() if isinstance(item, Path) else item.encode()


def suffix_of(item: Item) -> str:
    if isinstance(item, Path):
        return item.suffix
    return ".cu" if _INCLUDES_CUDA.search(item) else ".cc"


def _named_files(source: bytes) -> list[str]:
    directives = b"\n".join(_DIRECTIVE.findall(source))
    return [os.fsdecode(name) for name in _FILE_NAME.findall(directives)]


def _items(argument: str, given: Given) -> Iterator[Item]:
    looks_like_text = _LOOKS_LIKE_YAML if argument == "yaml" else _LOOKS_LIKE_CPP
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | dict)
    for item in given if is_list else [given]:  # type: ignore[union-attr]
        if not isinstance(item, str | os.PathLike):
            raise TypeError(
                f"load: {argument} must be text, a path or a list of them, "
                f"but got {type(item).__name__}"
            )
        if os.path.exists(item):
            yield Path(item).absolute()
        elif isinstance(item, str) and looks_like_text.search(item):
            yield item
        else:
            raise FileNotFoundError(f"load: {argument} names '{item}', which does not exist")


def _yaml_in(item: Item) -> list[Item]:
    return [item] if isinstance(item, str) else list(map(Path, files.find([str(item)], Report())))


def _sources_in(item: Item) -> list[Item]:
    if isinstance(item, str) or not item.is_dir():
        return [item]
    # This follows links to folders, and leaves out hidden files, which editors make.
    found = (item / name for name in sorted(glob.glob("**", root_dir=item, recursive=True)))
    code = [path for path in found if _CODE_SUFFIXES.fullmatch(path.suffix) and not path.is_dir()]
    once: dict[Path, Item] = {path.resolve(): path for path in reversed(code)}
    return [*reversed(once.values())]

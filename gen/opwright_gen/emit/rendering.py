"""Jinja, set up for templates that are ours and only arrange text."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import Any

import jinja2

_EMPTY_NAMESPACE = re.compile(r"\nnamespace \S+ \{\n+\}  // namespace \S+(?=\n)")
_BLANK_LINES = re.compile(r"\n\n\n+")


class Templates(jinja2.Environment):
    # `a.b` is only ever an attribute here, so Jinja need not be ready to try `a["b"]`.
    getattr = staticmethod(getattr)  # type: ignore[assignment]

    def __init__(self, names: Mapping[str, object], filters: Iterable[Callable[..., Any]]) -> None:
        """What templates use most is a filter, which Jinja calls far faster than a function."""
        super().__init__(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            optimized=False,
            cache_size=-1,
        )
        # Compiling the templates is half of a small run. Jinja keeps the result in a private
        # temporary folder, checked against the source, and refuses if it can have none.
        with contextlib.suppress(OSError, RuntimeError):
            self.bytecode_cache = jinja2.FileSystemBytecodeCache(pattern="opwright-%s.cache")
        self.globals.update(names)
        self.filters.update({each.__name__: each for each in filters})

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        # A plain dict, as every file's context is a copy of it.
        return {**self.globals, **(d or {})}

    def render(self, template: str, context: Mapping[str, object]) -> str:
        source = self.get_template(f"{template}.j2").render(context)
        # Python has two blank lines between functions.
        if template.endswith(".py"):
            return source
        return _BLANK_LINES.sub("\n\n", _EMPTY_NAMESPACE.sub("", source)).rstrip("\n") + "\n"

"""Writes graphs in Graphviz's DOT language, and shows them in notebooks."""

from __future__ import annotations

# Graphviz reads backslashes and HTML entities in labels.
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"}
_DRAWING_SECONDS = 20


def quote(text: str) -> str:
    """A DOT string that is drawn as `text`. What cannot be printed is spelled out."""
    pieces = (
        _ESCAPES.get(char) or (char if char.isprintable() else "\\" + ascii(char)[1:-1])
        for char in text
    )
    return f'"{"".join(pieces)}"'


class Dot(str):
    """DOT text. A notebook draws it if Graphviz's `dot` is installed, and else shows the text."""

    __slots__ = ()

    def _repr_svg_(self) -> str | None:
        import subprocess

        try:
            drawn = subprocess.run(
                ["dot", "-Tsvg"],
                input=self.encode(),
                capture_output=True,
                check=True,
                timeout=_DRAWING_SECONDS,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return drawn.stdout.decode()

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        printer.text(str(self))  # type: ignore[attr-defined]


class Digraph:
    """Collects nodes and edges. Every name and attribute value is escaped."""

    def __init__(self, name: str) -> None:
        self._lines = [
            f"digraph {quote(name)} {{",
            '  node [shape="box", fontname="Helvetica", fontsize="11"];',
            '  edge [fontname="Helvetica", fontsize="9"];',
        ]

    def node(self, name: str, label: str, **attributes: str) -> None:
        self._add(quote(name), label=label, **attributes)

    def edge(self, source: str, target: str, label: str = "", **attributes: str) -> None:
        self._add(f"{quote(source)} -> {quote(target)}", label=label, **attributes)

    def text(self) -> Dot:
        return Dot("\n".join([*self._lines, "}\n"]))

    def _add(self, subject: str, **attributes: str) -> None:
        listed = ", ".join(f"{key}={quote(value)}" for key, value in attributes.items())
        self._lines.append(f"  {subject} [{listed}];")

"""Jinja, set up for templates that are ours and only arrange text."""

from __future__ import annotations

import re
from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import compiler, nodes

_EMPTY_NAMESPACE = re.compile(r"\nnamespace \S+ \{\n+\}  // namespace \S+(?=\n)")
_BLANK_LINES = re.compile(r"\n\n\n+")


class _DirectCode(compiler.CodeGenerator):
    """Compiles `a.b` and `f(x)` as Python does. Jinja's own forms took half of the rendering."""

    def visit_Getattr(self, node: nodes.Getattr, frame: compiler.Frame) -> None:
        self.visit(node.node, frame)
        self.write(f".{node.attr}")

    def visit_Call(self, node: nodes.Call, frame: compiler.Frame, *_: Any) -> None:
        assert not (node.kwargs or node.dyn_args or node.dyn_kwargs), "only positional arguments"
        self.visit(node.node, frame)
        self.write("(")
        for argument in node.args:
            self.visit(argument, frame)
            self.write(", ")
        self.write(")")

    def _output_child_to_const(self, node: nodes.Expr, *rest: Any) -> str:
        # Trying to fold each expression costs more than all that it could save.
        if not isinstance(node, nodes.TemplateData):
            raise nodes.Impossible
        return node.data


class Templates(jinja2.Environment):
    code_generator_class = _DirectCode

    def __init__(self, names: Mapping[str, object]) -> None:
        super().__init__(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            optimized=False,
        )
        self.globals.update(names)

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        # A plain dict, as every file's context is a copy of it.
        return {**self.globals, **(d or {})}

    def render(self, template: str, context: Mapping[str, object]) -> str:
        source = self.get_template(f"{template}.j2").render(context)
        return _BLANK_LINES.sub("\n\n", _EMPTY_NAMESPACE.sub("", source)).rstrip("\n") + "\n"

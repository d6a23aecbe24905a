"""Rewrites docs/api.md from the docstrings of the importable opwright.

It parses the package's files, since importing `torch`, `jax`, `paddle` or `dist` needs a package
that may be missing. Only a stub without a docstring takes that of the running object.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import operator
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import opwright

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
# Each public module, with the pages that explain it.
MODULES = {
    "opwright": ["tensors.md", "autograd.md", "debugging.md"],
    "opwright.sparse": ["sparse.md"],
    "opwright.testing": ["testing.md"],
    "opwright.ir": ["graphs.md"],
    "opwright.dist": ["distributed.md"],
    "opwright.torch": ["frameworks.md"],
    "opwright.jax": ["frameworks.md"],
    "opwright.paddle": ["frameworks.md"],
}
# Classes that no module exports, although public functions hand out their instances.
HANDED_OUT = {
    "opwright": [
        "opwright._call.schema.Argument",
        "opwright._tensor.function.Context",
        "opwright._core.HookHandle",
        "opwright._call.schema.Kernel",
        "opwright._call.schema.Output",
        "opwright._call.profile.ProfileEvent",
    ],
    "opwright.dist": ["opwright.dist._collectives.Collective"],
}
HEAD = """\
# Python API

<!-- scripts/list_api.py writes this page from the docstrings. -->

Every public name but the ops, which [ops.md](ops.md) lists. The [glossary](glossary.md) explains
the terms. A tensor's operators and indexing are in [tensors.md](tensors.md#operators), and the
fields of a profile's events in [debugging.md](debugging.md#profiling).
"""


@dataclass(frozen=True)
class Entry:
    name: str
    spelling: str
    doc: str
    is_field: bool = False  # its name and type may say enough
    members: tuple[Entry, ...] = ()


@functools.cache
def tree_of(module: str) -> ast.Module:
    path = Path(opwright.__file__).parent.joinpath(*module.split(".")[1:])
    files = [path / "__init__.py", path.with_suffix(".pyi"), path.with_suffix(".py")]
    return ast.parse(next(filter(Path.exists, files)).read_text(encoding="utf-8"))


def definitions(scope: ast.Module | ast.ClassDef) -> Iterator[tuple[str, ast.stmt, str]]:
    """Each name, its statement and its docstring. That of a variable follows it."""
    for node, following in itertools.pairwise([*scope.body, None]):
        match node, following:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name), _:
                yield name, node, ast.get_docstring(node) or ""
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                yield name, node, inspect.cleandoc(doc)
            case ast.AnnAssign(target=ast.Name(name)), _:
                yield name, node, ""


def listed_in(scope: ast.Module | ast.ClassDef, variable: str) -> list[str]:
    for node in scope.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == variable:
            return list(ast.literal_eval(node.value))
    return []


def running_doc(module: str, path: str) -> str:
    doc = inspect.getdoc(operator.attrgetter(path)(sys.modules[module])) or ""
    # nanobind puts the signature first.
    is_signed = doc.startswith(("(self", path.rpartition(".")[2] + "("))
    return doc.partition("\n\n")[2] if is_signed else doc


def spell(name: str, node: ast.stmt) -> str:
    if isinstance(node, ast.AnnAssign):
        return f"{name}: {ast.unparse(node.annotation)}"
    if not isinstance(node, ast.FunctionDef) or "property" in map(ast.unparse, node.decorator_list):
        return name
    parameters = node.args
    for each in ast.walk(parameters):
        if isinstance(each, ast.arg):
            each.annotation = None
    parts = ast.unparse(parameters).replace("'", '"').split(", ")
    shown = itertools.dropwhile(lambda part: part in ("self", "cls", "/"), parts)
    return f"{name}({', '.join(shown)})"


def describe(module: str, path: str, name: str, node: ast.stmt, doc: str) -> Entry:
    if not doc and module == "opwright._core":
        doc = running_doc(module, path)
    members: list[Entry] = []
    if isinstance(node, ast.ClassDef):
        slots = (each for each in listed_in(node, "__slots__") if each[0] != "_")
        members += (Entry(each, each, "", is_field=True) for each in slots)
        members += (
            describe(module, f"{path}.{member}", member, *rest)
            for member, *rest in definitions(node)
            if member[0] != "_" or member == "__call__"
        )
    is_field = isinstance(node, ast.AnnAssign) and "." in path
    return Entry(name, spell(name, node), doc, is_field, tuple(members))


def find(module: str, name: str, shown_as: str) -> Entry:
    """Follows imports to the definition."""
    for defined, node, doc in definitions(tree_of(module)):
        if defined == name:
            return describe(module, name, shown_as, node, doc)
    for node in tree_of(module).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(node.module, alias.name, shown_as)
    raise LookupError(f"{module} neither defines nor imports {name}")


def exported(module: str) -> list[Entry]:
    names = listed_in(tree_of(module), "__all__")
    if module == "opwright":  # the dtypes share a line, and modules have their own sections
        names = [n for n in names if n not in dtypes() and not inspect.ismodule(vars(opwright)[n])]
    return [find(module, name, name) for name in sorted(names, key=str.casefold)]


def handed_out(module: str) -> list[Entry]:
    paths = (each.rpartition(".") for each in HANDED_OUT.get(module, ()))
    return [find(home, name, name) for home, _, name in paths]


def dtypes() -> list[str]:
    return [name for name in opwright.__all__ if isinstance(vars(opwright)[name], opwright.DType)]


def undocumented() -> list[str]:
    missing = [module for module in MODULES if not ast.get_docstring(tree_of(module))]
    for module in MODULES:
        for entry in [*exported(module), *handed_out(module)]:
            missing += [f"{module}.{entry.name}"] * (not entry.doc)
            members = (each for each in entry.members if not each.doc and not each.is_field)
            missing += (f"{module}.{entry.name}.{each.name}" for each in members)
    return missing


def bullet(member: Entry) -> str:
    text = f"`{member.spelling}`" + f" — {member.doc}" * bool(member.doc)
    return "- " + textwrap.indent(text, "  ").lstrip()


def section(prefix: str, entry: Entry) -> list[str]:
    members = "\n".join(map(bullet, entry.members))
    return [f"### `{prefix}{entry.spelling}`", entry.doc, members]


def page() -> str:
    parts = [HEAD, " · ".join(f"[{m}](#{m.replace('.', '')})" for m in MODULES)]
    for module, guides in MODULES.items():
        links = ", ".join(f"[{guide}]({guide})" for guide in guides)
        parts += [f"## {module}", ast.get_docstring(tree_of(module)) or "", f"See {links}."]
        if module == "opwright":
            parts.append(f"The dtypes are {', '.join(f'`{name}`' for name in dtypes())}.")
        for entry in exported(module):
            parts += section(f"{module}.", entry)
        if module in HANDED_OUT:
            parts += [f"## Objects that {module} hands out", "Their classes are not exported."]
            for entry in handed_out(module):
                parts += section("", entry)
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    if names := undocumented():
        raise SystemExit(f"These have no docstring: {', '.join(names)}")
    PAGE.write_text(page(), encoding="utf-8")

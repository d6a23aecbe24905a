"""Rewrites the list at the end of docs/ops.md from the schemas of the importable opwright."""

from __future__ import annotations

from pathlib import Path

import opwright
from opwright import ops
from opwright_gen.dtypes import FLOATS, INTEGERS

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
MARK = "<!-- scripts/list_ops.py writes what follows. -->\n"
_GROUPS = {"all": {"bool", "integers", "floats"}, "integers": {*INTEGERS}, "floats": {*FLOATS}}


def signature(schema: opwright.Schema) -> str:
    arguments = (f"{a.name}={a.default!r}" if a.has_default else a.name for a in schema.arguments)
    return f"`{schema.name}({', '.join(arguments).replace('opwright.', '')})`"


def dtypes(schema: opwright.Schema) -> str:
    names = {dtype.name for kernel in schema.kernels for dtype in kernel.dtypes}
    for group, members in reversed(_GROUPS.items()):
        if members <= names:
            names = names - members | {group}
    return ", ".join(sorted(names)) or "all"


def row(schema: opwright.Schema) -> str:
    gradient = opwright.schema(getattr(ops, schema.backward)) if schema.backward else None
    variants = [each for each in ("_", "_intermediate") if schema.name + each in ops.__all__]
    cells = [
        signature(schema) + "".join(f", `{schema.name}{each}`" for each in variants),
        " ".join(schema.doc.partition("\n\n")[0].split()).replace("|", "\\|").replace("*", "\\*"),
        dtypes(schema),
        signature(gradient) if gradient else "none",
    ]
    return f"| {' | '.join(cells)} |"


def listing() -> str:
    names = set(ops.__all__)
    plain = (
        n for n in names if "_intermediate" not in n and not (n[-1] == "_" and n[:-1] in names)
    )
    schemas = [opwright.schema(getattr(ops, name)) for name in sorted(plain)]
    text = ""
    for title in ("Dense", "Fused", "Sparse"):
        text += f"\n## {title} ops\n\n| Function | Gives | Dtypes | Gradient |\n|---|---|---|---|\n"
        for schema in schemas:
            prefix = schema.name.partition("_")[0].title()
            family = prefix if prefix in ("Fused", "Sparse") else "Dense"
            if family == title and schema.forward is None:
                text += row(schema) + "\n"
    return text


if __name__ == "__main__":
    head = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    PAGE.write_text(head + MARK + listing(), encoding="utf-8")

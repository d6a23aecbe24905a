"""Rewrites the list at the end of docs/ops.md from the schemas of the importable opwright."""

from __future__ import annotations

import re
from pathlib import Path

import opwright
from opwright import ops

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"
MARK = "<!-- scripts/list_ops.py writes what follows. -->\n"
_WIDTH = 160
# They are there for other ops' steps.
_HELPERS = """arg_select checked_indices ctc_gradient message_amax message_reduce message_sum
normalize_groups normalize_groups_flat normalize_groups_last normalize_rms path_posterior
repeat_positions rnnt_gradient round_to_levels row_length sloped_relu"""


def row(schema: opwright.Schema) -> str:
    variants = [schema.name + each for each in ("_", "_intermediate")]
    others = "".join(f", `{each}`" for each in variants if each in ops.__all__)
    paragraph = " ".join(schema.doc.partition("\n\n")[0].split())
    sentence = re.split(r"(?<=[^.]\.) ", paragraph)[0].replace("|", "\\|").replace("*", "\\*")
    rest = f"{others} | {sentence} | {'yes' if schema.backward else 'no'} |"
    whole = f"| `{schema.name}({', '.join(each.name for each in schema.arguments)})`{rest}"
    return whole if len(whole) <= _WIDTH else f"| `{schema.name}(…)`{rest}"


def listing() -> str:
    names = set(ops.__all__)
    plain = (
        n for n in names if "_intermediate" not in n and not (n[-1] == "_" and n[:-1] in names)
    )
    schemas = [opwright.schema(getattr(ops, name)) for name in sorted(plain)]
    text = ""
    for title in ("Dense", "Fused", "Sparse", "Helper"):
        text += f"\n## {title} ops\n\n| Function | Gives | Has `_grad` |\n|---|---|---|\n"
        for schema in schemas:
            prefix = schema.name.partition("_")[0].title()
            family = prefix if prefix in ("Fused", "Sparse") else "Dense"
            family = "Helper" if schema.name in _HELPERS.split() else family
            if family == title and schema.forward is None:
                text += row(schema) + "\n"
    return text


if __name__ == "__main__":
    head = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    PAGE.write_text(head + MARK + listing(), encoding="utf-8")

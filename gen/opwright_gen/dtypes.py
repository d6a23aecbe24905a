"""The dtypes, read from the table that the C++ runtime is compiled from."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple


class DType(NamedTuple):
    enumerator: str
    element_type: str
    kind: str
    size: int

    @property
    def range(self) -> tuple[int, int]:
        """The least and the greatest value of bool or of an integer dtype."""
        count = 2 if self.kind == "boolean" else 1 << 8 * self.size
        lowest = -count // 2 if self.kind == "signed_int" else 0
        return lowest, lowest + count - 1


def _read_table() -> dict[str, DType]:
    site = Path(__file__).parents[1]
    is_installed = (site / "opwright" / "include").is_dir()
    headers = site / "opwright" / "include" if is_installed else site.parent / "src" / "include"
    text = (headers / "opwright" / "detail" / "dtype_table.h").read_text(encoding="utf-8")
    rows = re.findall(r'ROW\((\w+), +"(\w+)", +(\S+), +(\w+), +(\d+),', text)
    return {name: DType(id_, type_, kind, int(size)) for id_, name, type_, kind, size in rows}


DTYPES = _read_table()
FLOATS = tuple(name for name, dtype in DTYPES.items() if dtype.kind == "floating")
INTEGERS = tuple(name for name, dtype in DTYPES.items() if dtype.kind.endswith("_int"))
DTYPE_GROUPS = {"floats": FLOATS, "integers": INTEGERS, "all": tuple(DTYPES)}

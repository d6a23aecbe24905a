"""Tiny inputs against their whole output.

After a deliberate change, run with OPWRIGHT_UPDATE_EXPECTED=1 and review the difference.
"""

import os
from pathlib import Path

import pytest

CASES = sorted(Path(__file__).with_name("expected").glob("*.yaml"))


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_output_is_exactly_as_reviewed(project, case):
    files = project.generate(case, "--strict")
    actual = "".join(f"==> {name} <==\n{text}" for name, text in files.items())
    expected = case.with_suffix(".txt")
    if os.environ.get("OPWRIGHT_UPDATE_EXPECTED"):
        expected.write_text(actual)
    assert actual.splitlines() == expected.read_text().splitlines()

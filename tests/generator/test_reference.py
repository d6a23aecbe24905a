"""docs/yaml.md and docs/formulas.md: their examples run, and they leave nothing out."""

import re
from pathlib import Path

import pytest

from opwright_gen import constants, limits
from opwright_gen.analyse.standard import GENERIC_INFER_META
from opwright_gen.dtypes import DTYPE_GROUPS, DTYPES
from opwright_gen.formula.functions import ARITY, CONSTANTS, OVER_AXES
from opwright_gen.load.keys import KEYS, SUBKEYS
from opwright_gen.load.signatures import TYPES
from opwright_gen.model import LAYOUTS

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("formulas.md", "yaml.md"))
# Each example, with the command that follows it before the next.
EXAMPLES = [
    (part.partition("```")[0], re.findall(r"```console\n\$ opwright (.*?)\n(.*?)```", part, re.S))
    for part in PAGE.split("```yaml\n")[1:]
]


@pytest.mark.parametrize(("text", "commands"), EXAMPLES, ids=[e[0].split()[3] for e in EXAMPLES])
def test_example(project, text, commands):
    project.write(text)
    for command, output in commands:
        assert project.run(*command.split()).stdout == output
    if not any(command.startswith("check") for command, _ in commands):
        assert f"def {text.split()[3]}(" in project.generate("ops.yaml", "--strict")["__init__.pyi"]


def test_every_key_has_a_row():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE, re.M))
    keys = [*KEYS, *(f"{parent}.{key}" for parent, keys in SUBKEYS.items() for key in keys)]
    assert [key for key in keys if f"`{key}`" not in first_cells] == []


def test_every_type_function_and_constant_is_named():
    types = [name.removesuffix("[]") for name in TYPES]
    generic = [name for name, _, _ in GENERIC_INFER_META]
    words = [*types, *generic, *DTYPES, *DTYPE_GROUPS, *LAYOUTS, *ARITY, *OVER_AXES, *CONSTANTS]
    assert [w for w in [*words, *constants.NAMED] if not re.search(rf"`{w}[`(]", PAGE)] == []


def test_every_limit_is_stated():
    table = PAGE.partition("\n## Limits")[2]
    for name in filter(str.isupper, vars(limits)):
        value = getattr(limits, name)
        stated = f"{value:,}" if value % 2**20 else f"{value >> 20} MiB"
        assert re.search(rf" {stated}[ ,]", table), name

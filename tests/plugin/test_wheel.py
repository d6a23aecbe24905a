"""`opwright wheel`, short of making wheels, which test_packaging.py does."""

import pytest
from packaging.requirements import Requirement

from opwright_gen.diagnostics import CommandError
from opwright_gen.project import wheels
from plugin.projects import command, environment


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent", "--out", "out"], "has no pyproject.toml"),
        (["mine", "--out", "mine/README.md/out"], "--out must be a folder"),
        (["mine", "--out", "out", "--opwright", "absent.whl"], "takes a requirement"),
        (["mine", "--out", "out", "--opwright", "mine"], "a path on this machine"),
        (["mine", "--out", "out"], "unknown key 'made_by'"),
    ],
)
def test_a_failure_leaves_nothing(tmp_path, arguments, message):
    command("new", "mine", "--opwright", "opwright", cwd=tmp_path)
    with (tmp_path / "mine/yaml/ops.yaml").open("a") as file:
        file.write("  made_by : me\n")
    (tmp_path / "build.py").write_text("raise SystemExit('not the tool')")
    before = sorted(tmp_path.rglob("*"))
    output = command(
        "wheel", *arguments, cwd=tmp_path, env=environment(TMPDIR=tmp_path), fails=True
    )
    assert message in output and "Traceback" not in output
    assert sorted(tmp_path.rglob("*")) == before


def required(folder, declared, given=None):
    path = folder / "mine-1.dist-info" / "METADATA"
    path.parent.mkdir()
    path.write_text(
        f"License: a\f\n b\nRequires-Dist: {declared}\n\nRequires-Dist: opwright is prose\n"
    )
    wheels._require(folder, given and Requirement(given))
    head, _, description = path.read_text().partition("\n\n")
    assert description == "Requires-Dist: opwright is prose\n"
    return [line.removeprefix("Requires-Dist: ") for line in head.split("\n")[2:]]


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ("OpWright @ file:///home/a.whl", None, []),
        ("opwright @ https://example.invalid/a.whl", None, []),
        ("opwright>=0.1", None, ["opwright>=0.1"]),
        ("opwright>=0.1", "acme-opwright==2", ["acme-opwright==2"]),
        ("torch", "opwright<1", ["torch", "opwright<1"]),
    ],
)
def test_how_a_wheel_asks_for_opwright(tmp_path, declared, given, expected):
    assert required(tmp_path, declared, given) == expected


def test_another_path_is_refused(tmp_path):
    with pytest.raises(CommandError, match="a path on this machine"):
        required(tmp_path, "helper @ file:///home/helper")

"""The commands `new` and `cmake-dir`. test_tutorial.py builds what `new` writes."""

import hashlib
import json
import re
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from opwright_gen.project import installed, requirement
from plugin.projects import Project, command, environment, formula_op

URL = "https://example.invalid/opwright-0.1.0-cp310-abi3-linux_x86_64.whl"


def requirements(project):
    return re.findall(r'"(opwright[^"]*)"', (project / "pyproject.toml").read_text())


def workflow(project):
    return yaml.safe_load((project / ".github/workflows/wheels.yml").read_text())


def test_cmake_dir():
    assert Path(command("cmake-dir").strip(), "opwright-config.cmake").is_file()


def test_the_layout(tmp_path):
    command("new", "deeper/mine", "--opwright", URL, cwd=tmp_path)
    project = tmp_path / "deeper" / "mine"
    files = {str(path.relative_to(project)): path for path in project.rglob("*") if path.is_file()}
    assert set(files) == {
        *("pyproject.toml", "CMakeLists.txt", "README.md", ".gitignore"),
        *("yaml/ops.yaml", "src/kernels.cc", "tests/test_ops.py", "tests/test_torch.py"),
        ".github/workflows/wheels.yml",
    }
    assert not any(re.search("@[A-Z]+@", path.read_text()) for path in files.values())
    assert requirements(project) == [f"opwright @ {URL}"] * 2
    assert command("check", "--strict", project / "yaml") == "checked 2 ops and 2 gradients\n"


def test_a_warning_stops_the_build_as_pip_would_hide_it(tmp_path):
    command("new", "mine", "--opwright", URL, cwd=tmp_path)
    project = Project(tmp_path / "mine")
    project.write("yaml/more.yaml", formula_op("more", "x") + "  made_by : me\n")
    assert "error: unknown key 'made_by'" in project.configure(fails=True)


@pytest.mark.parametrize("kind", ["folder", "file", "dangling link"])
def test_nothing_is_overwritten(tmp_path, kind):
    target = tmp_path / "mine"
    if kind == "dangling link":
        target.symlink_to(tmp_path / "absent")
    elif kind == "file":
        target.write_text("kept")
    else:
        target.mkdir()
        (target / "CMakeLists.txt").write_text("kept")
    before = sorted(tmp_path.rglob("*"))
    assert "exists already" in command("new", target, "--opwright", URL, fails=True)
    assert sorted(tmp_path.rglob("*")) == before
    assert all(path.read_text() == "kept" for path in before if path.is_file())


@pytest.mark.parametrize("name", ["my-ops", "2d", "class", "json", "opwright", "test", "x_", "."])
def test_names_that_cannot_work_are_refused(tmp_path, name):
    assert "opwright: error:" in command("new", name, "--opwright", URL, cwd=tmp_path, fails=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("given", ["opwright>=0.1", "acme-opwright[torch]==2", f"opwright @ {URL}"])
def test_a_team_may_host_opwright(tmp_path, given):
    command("new", "mine", "--opwright", given, cwd=tmp_path)
    assert (tmp_path / "mine/pyproject.toml").read_text().count(f'"{given}"') == 2
    assert workflow(tmp_path / "mine")["jobs"]["build"]["env"]["DEFAULT_OPWRIGHT"] == given


@pytest.mark.parametrize("given", ["absent.whl", "./absent", "opwright @ absent", "opwright>>1"])
def test_what_is_no_requirement_is_refused(tmp_path, given):
    assert "takes a requirement" in command(
        "new", "a", "--opwright", given, cwd=tmp_path, fails=True
    )
    assert not list(tmp_path.iterdir())


def test_a_checkout_can_be_required(tmp_path, root):
    command("new", tmp_path / "mine", "--opwright", ".", cwd=root, env=environment())
    assert requirements(tmp_path / "mine") == [f"opwright @ {root.resolve().as_uri()}"]
    assert "dependencies = []" in (tmp_path / "mine/pyproject.toml").read_text()
    assert workflow(tmp_path / "mine")["jobs"]["build"]["env"]["DEFAULT_OPWRIGHT"] == ""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A small stand-in for an installed opwright, with the wheel that it came from."""
    site = tmp_path / "site"
    for name, text in {
        "opwright/_version.py": "VERSION = '1.2'",
        "opwright/__pycache__/junk.pyc": "",
        "opwright_gen/cli.py": "",
        "opwright-1.2.dist-info/METADATA": "Name: opwright\nVersion: 1.2\nSummary: Installed\n",
        "from here.whl": "the wheel",
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.setattr(installed, "installed_package", lambda: site / "opwright")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return site


def record(site, url, **more):
    (site / "opwright-1.2.dist-info/direct_url.json").write_text(json.dumps({"url": url, **more}))


def test_the_installed_wheel_is_required_while_it_is_there(site):
    wheel = site / "from here.whl"
    hashes = {"sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
    record(site, wheel.as_uri(), archive_info={"hashes": hashes})
    assert requirement.of_installed().url == wheel.as_uri()
    wheel.write_text("another wheel")
    assert "/data/opwright/wheels/" in requirement.of_installed().url
    wheel.unlink()
    assert "/data/opwright/wheels/" in requirement.of_installed().url


@pytest.mark.parametrize("origin", [None, "file:///a/checkout", "https://example.invalid/a.git"])
def test_any_other_install_is_repacked(site, tmp_path, origin):
    if origin:
        record(site, origin)
    url = requirement.of_installed().url
    (wheel,) = tmp_path.glob("data/opwright/wheels/*/opwright-1.2-cp310-abi3-*.whl")
    assert url == wheel.as_uri() == requirement.of_installed().url
    packed = metadata.PathDistribution(zipfile.Path(wheel, "opwright-1.2.dist-info/"))
    assert packed.metadata["Summary"] == "Installed"
    names = zipfile.ZipFile(wheel).namelist()
    assert sorted(map(str, packed.files)) == sorted(names)
    assert "opwright_gen/cli.py" in names and not any("junk" in name for name in names)

    (site / "opwright_gen/cli.py").write_text("changed")
    assert requirement.of_installed().url != url
    assert wheel.exists()


def test_a_repacked_build_tree_has_the_projects_dependencies(root):
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    assert list(installed.DEPENDENCIES) == project["dependencies"]

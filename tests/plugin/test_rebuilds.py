"""One `cmake --build` picks up each change, and does no more than it must."""

import os
import shutil

import pytest

from plugin.projects import HEADER, Project, formula_op, kernel, kernel_op

pytestmark = pytest.mark.builds

LISTS = f"""{HEADER}
file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
opwright_add_library(myops YAML "op files" SOURCES ${{sources}})
"""


@pytest.fixture(scope="module", params=["Ninja", "Unix Makefiles"])
def project(request, tmp_path_factory):
    """Each test leaves it working, with `shift` in it."""
    if request.param != "Ninja" and not shutil.which("make"):
        pytest.skip("there is no make")
    project = Project(tmp_path_factory.mktemp("rebuilds") / "my project, v2", request.param)
    project.write("CMakeLists.txt", LISTS)
    project.write("op files/ops.yaml", kernel_op("shift", "Tensor x, double by = 1.0"))
    project.write("src/shift kernel.cc", kernel("shift", "v + by", "double by, "))
    project.configure()
    assert "Building" in project.build()
    return project


def test_a_second_build_does_nothing(project):
    output = project.build()
    assert not any(word in output for word in ("Building", "Linking", "Generating", "Configuring"))
    assert project.value("myops.shift(x, 2)") == 5


def test_a_comment_compiles_nothing(project):
    project.replace("op files/ops.yaml", "- op : shift", "# A comment.\n\n- op : shift")
    output = project.build()
    assert "Generating the ops" in output
    assert "Building" not in output and "Linking" not in output


def test_a_kernel_edit_compiles_that_file_alone(project):
    project.replace("src/shift kernel.cc", "v + by", "by + v")
    output = project.build()
    assert output.count("Building") == output.count("Linking") == 1
    assert "Generating" not in output


def test_a_changed_default(project):
    assert project.value("myops.shift(x)") == 4
    project.replace("op files/ops.yaml", "by = 1.0", "by = 10.0")
    project.build()
    assert project.value("myops.shift(x)") == 13
    assert "by: float | Tensor = 10.0" in (project.binary / "python/myops/__init__.pyi").read_text()


def test_a_new_op_needs_only_its_yaml_and_its_kernel(project):
    project.replace("op files/ops.yaml", "- op : shift", kernel_op("cube") + "- op : shift")
    project.write("src/cube.cc", kernel("cube", "v * v * v"))
    project.build()
    assert project.value("myops.cube(x)") == 27
    assert "Building" not in project.build()


def test_a_file_that_is_moved_in_and_then_removed(project):
    project.write("op files/deeper/more.yml", formula_op("halve", "x / 2"))
    added = project.folder / "op files/deeper/more.yml"
    os.utime(added, (1e9, 1e9))
    project.build()
    assert project.value("myops.halve(x)") == 1.5
    added.unlink()
    project.build()
    assert project.python("import myops; print(hasattr(myops, 'halve'))") == "False\n"


def move_in_older(project, name, text):
    project.write("older", text)
    os.utime(project.folder / "older", (1e9, 1e9))
    os.replace(project.folder / "older", project.folder / name)


def test_older_yaml_that_is_moved_over_newer(project):
    project.write("op files/times.yaml", formula_op("times", "x * 3"))
    project.build()
    move_in_older(
        project, "op files/times.yaml", formula_op("times", "x * 2") + formula_op("less", "x - 1")
    )
    project.build()
    assert project.value("myops.times(x) * 10 + myops.less(x)") == 62
    (project.folder / "op files/times.yaml").unlink()
    project.build()


def test_an_older_source_or_header_that_is_moved_over_a_newer(project):
    source = '#include "by #1.h"\n' + kernel("shift", "v + by + EXTRA", "double by, ")
    project.write("src/by #1.h", "#define EXTRA 10\n")
    move_in_older(project, "src/shift kernel.cc", source)
    assert project.build().count("Building") == 1
    assert project.value("myops.shift(x, 2)") == 15
    move_in_older(project, "src/by #1.h", "#define EXTRA 00\n")
    assert project.build().count("Building") == 1
    assert project.value("myops.shift(x, 2)") == 5
    assert "Building" not in project.build()


def test_broken_yaml_stops_the_build_and_leaves_the_generated_files_whole(project):
    before = project.generated()
    project.write("op files/wrong.yaml", formula_op("wrong", "x + y"))
    for _ in range(2):
        assert "op files/wrong.yaml:4:17: error:" in project.build(fails=True)
    assert before and project.generated() == before
    (project.folder / "op files/wrong.yaml").unlink()
    assert "Building" not in project.build()
    assert project.value("myops.shift(x, 2)") == 5


def test_the_installed_package_works_from_anywhere(project, tmp_path):
    project.install(tmp_path)
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import myops, opwright; "
        "print(myops.__file__, myops.shift(opwright.tensor(3.0), 2).item(), "
        "'my project' in open('/proc/self/maps').read())"
    )
    assert project.python(script) == f"{tmp_path}/myops/__init__.py 5.0 False\n"
    assert {"__init__.pyi", "py.typed"} <= set(os.listdir(tmp_path / "myops"))

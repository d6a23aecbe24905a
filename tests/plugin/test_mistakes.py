"""What a user is told about wrong arguments, missing functions and another opwright."""

import pytest

import opwright
from plugin.projects import HEADER, Project, formula_op, kernel, kernel_op

pytestmark = pytest.mark.builds


def flat(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def unconfigured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("arguments"))
    project.write("ops.yaml", formula_op("f", "x"))
    project.write("empty/notes.txt", "")
    return project


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("myops", "YAML is required"),
        ("myops YAML", "YAML is required"),
        ("myops ops.yaml", "unknown argument 'ops.yaml'"),
        ("YAML ops.yaml", "'YAML' cannot name"),
        ("my-ops YAML ops.yaml", "'my-ops' cannot name"),
        ("class YAML ops.yaml", "'class' cannot name"),
        ("opwright YAML ops.yaml", "the standard library's"),
        ("myops YAML absent.yaml", "absent.yaml', which is missing"),
        ("myops YAML ops.yaml SOURCE a.cc", "SOURCE', which is missing"),
        ("myops YAML empty", "no .yaml or .yml file"),
        ("myops YAML ops.yaml SOURCES absent.cc", "absent.cc', which is missing"),
        ("myops YAML ops.yaml SOURCES empty", "empty', which is a folder"),
        ("myops YAML ops.yaml PACKAGE", "need a value"),
        ("myops YAML ops.yaml PACKAGE a/b", "not a Python package's name"),
        ("myops YAML ops.yaml STRICT ON", "unknown argument 'ON'"),
    ],
)
def test_wrong_arguments_are_refused_at_configure_time(unconfigured, arguments, message):
    unconfigured.write("CMakeLists.txt", f"{HEADER}opwright_add_library({arguments})\n")
    assert message in flat(unconfigured.configure(fails=True))


META = """\
#include "myops/declarations.h"
void myops::infer_meta::OwnMeta(const MetaTensor& x, MetaTensor* out) { *out = x; }
"""
KERNEL = kernel("shift_by", "v + by", "double by, ")
WANTED_KERNEL = (
    "namespace myops::kernels { template <typename T> "
    "void shift_by(const Context& ctx, const Tensor& x, double by, Tensor* out); "
    "OPWRIGHT_INSTANTIATE(shift_by);"
)
WANTED_META = "namespace myops::infer_meta { void OwnMeta(const MetaTensor& x, MetaTensor* out);"


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mistakes"))
    call = "opwright_add_library(myops YAML ops.yaml SOURCES kernel.cc meta.cc)"
    project.write("CMakeLists.txt", HEADER + call)
    project.write("ops.yaml", kernel_op("shift", "Tensor x, double by", "shift_by", "OwnMeta"))
    project.write("kernel.cc", KERNEL)
    project.write("meta.cc", META)
    project.configure()
    return project


@pytest.fixture
def project(configured):
    configured.write("kernel.cc", KERNEL)
    configured.write("meta.cc", META)
    return configured


@pytest.mark.parametrize(
    ("file", "text", "wanted"),
    [
        ("kernel.cc", "", WANTED_KERNEL),
        ("kernel.cc", KERNEL.replace("double by", "float by"), WANTED_KERNEL),
        ("kernel.cc", KERNEL.replace("OPWRIGHT_INSTANTIATE(shift_by);", ""), WANTED_KERNEL),
        ("meta.cc", "", WANTED_META),
        ("meta.cc", META.replace("MetaTensor& x", "Tensor& x"), WANTED_META),
        (
            "meta.cc",
            '#include "myops/declarations.h"\n'
            "namespace myops::infer_meta { void OwnMeta(MetaTensor x, MetaTensor* out) {} }",
            WANTED_META,
        ),
    ],
    ids=["no kernel", "wrong kernel", "not instantiated", "no meta", "wrong meta", "overload"],
)
def test_a_missing_function_fails_the_build_with_its_declaration(project, file, text, wanted):
    project.write(file, text)
    output = flat(project.build("--target", "myops", fails=True))
    assert output.count("the op 'shift' needs this function") == 1
    assert wanted in output


def test_a_library_built_against_another_opwright_is_refused(project):
    project.build()
    assert project.value("myops.shift(x, 1)") == 4
    output = project.python(
        "import sys, opwright._version as v; v.VERSION, v.ABI = '9.9', 'another'\n"
        "try: import myops\n"
        "except ImportError as error: print(error, 'myops._extension' in sys.modules)"
    )
    assert f"myops was built against opwright {opwright.__version__} " in output
    assert "opwright 9.9 (ABI another) is installed" in output
    assert "pip install" in output
    assert output.endswith("False\n")

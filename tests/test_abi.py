"""The ABI tag follows the layouts, and nothing else."""

import importlib.util
import platform
import shutil
import subprocess

import pytest

from opwright import _version
from plugin.projects import PACKAGE

pytestmark = [
    pytest.mark.builds,
    pytest.mark.skipif(
        platform.machine() != "x86_64" or not shutil.which("g++"),
        reason="the record is of GCC on x86-64",
    ),
]


@pytest.fixture(scope="module")
def script(root):
    spec = importlib.util.spec_from_file_location("record_abi", root / "scripts" / "record_abi.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_tag_is_that_of_the_layouts(script):
    tag, facts = script.recorded()
    assert script.facts() == facts, "run scripts/record_abi.py, and build again"
    assert tag == script.tag_in_header() == _version.ABI


@pytest.mark.parametrize(
    ("header", "old", "new", "breaks"),
    [
        ("detail/tensor_impl.h", "// ", "// Reworded. ", False),
        ("detail/tensor_impl.h", "struct Edge {", "struct New {};\nstruct Edge {", False),
        ("detail/tensor_impl.h", "bool holds_data", "bool in_padding;\nbool holds_data", True),
        ("detail/thread_state.h", "kTracing =", "kTracing = 1 +", True),
        ("detail/python_bridge.h", " public:", " public:\nvirtual void first();", True),
    ],
)
def test_what_breaks_a_library(script, tmp_path, header, old, new, breaks):
    include = shutil.copytree(script.INCLUDE, tmp_path / "include")
    path = include / "opwright" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    before = {each for each in script.recorded()[1] if each.startswith(("type", "constant"))}
    assert bool(before - script.layouts(include)) == breaks


@pytest.mark.parametrize("tag", [_version.ABI, "another"])
def test_a_program_checks_the_tag(tmp_path, tag):
    include = shutil.copytree(PACKAGE / "include", tmp_path / "include")
    header = include / "opwright" / "detail" / "abi.h"
    header.write_text(header.read_text().replace(_version.ABI, tag))
    source = """#include "opwright/tensor.h"
        int main() { return opwright::Tensor::empty({7}, opwright::DType::float32).numel(); }"""
    runtime, program = PACKAGE / "ops", tmp_path / "program"
    command = ["g++", f"-I{include}", "-xc++", "-", f"-L{runtime}", "-lopwright", "-o", program]
    subprocess.run([*command, f"-Wl,-rpath,{runtime}"], input=source, text=True, check=True)
    done = subprocess.run([program], capture_output=True, text=True)
    if tag == _version.ABI:
        assert (done.returncode, done.stderr) == (7, "")
    else:
        assert done.returncode == 1
        assert (
            f"ABI another, but the opwright that it has loaded has ABI {_version.ABI}"
            in done.stderr
        )

"""What NVIDIA's own compiler can show with no GPU."""

import math
import re
import shutil
import sys

import pytest
import yaml

import opwright
from opwright._build import nvcc
from plugin.projects import HEADER, Project, environment, formula_op, run

pytestmark = pytest.mark.builds

WITHOUT_A_GPU = """
import opwright, pytest, sorting
x = opwright.tensor([[3.0, 1.0, 2.0]], requires_grad=True)
with pytest.raises(RuntimeError, match="cuda needs an NVIDIA GPU and its driver"):
    x.to("cuda")
with opwright.profile():
    out = sorting.sort_rows(x)
out.backward(opwright.tensor([[10.0, 20.0, 30.0]]))
assert (out.tolist(), x.grad.tolist()) == ([[1, 2, 3]], [[30, 10, 20]])
"""


@pytest.fixture(scope="module")
def compiler():
    try:
        return nvcc.program()
    except RuntimeError:
        pytest.skip("there is no nvcc")


@pytest.fixture(scope="module")
def example(compiler, root, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("cuda") / "example")
    shutil.copytree(root / "examples" / "cuda_kernel", project.folder)
    project.environment |= {"CUDA_VISIBLE_DEVICES": "", "CUDAARCHS": "90"}
    project.configure()
    project.build()
    return project


def test_a_library_runs_on_the_cpu_where_there_is_no_gpu(example):
    example.python(WITHOUT_A_GPU)
    assert "libcuda" not in run("ldd", *example.binary.glob("python/sorting/libsorting*.so"))


def test_a_wrong_signature_fails_the_build(example):
    example.replace("src/sort_rows.cu", "Tensor* rank) {", "Tensor* rank, int more) {")
    assert "sort_rows" in example.build(fails=True).partition("error")[2]


ONE_OF_EACH_KIND = "rms_norm|linear_recurrence|adamw_step_"


@pytest.mark.parametrize("names", [ONE_OF_EACH_KIND, pytest.param(".*", marks=pytest.mark.release)])
def test_the_examples_spill_no_register(compiler, root, tmp_path, names):
    files = [root / "examples" / "formulas" / f"{n}.yaml" for n in ("rows", "scans", "optimizers")]
    entries = [entry for each in files for entry in yaml.safe_load(each.read_text())]
    chosen = [each for each in entries if re.fullmatch(names, each["op"])]
    assert len(chosen) >= 3
    (tmp_path / "ops.yaml").write_text(yaml.safe_dump(chosen, sort_keys=False, width=math.inf))
    env = environment(
        OPWRIGHT_CACHE_DIR=tmp_path,
        CUDAARCHS="90-real",
        CUDAFLAGS="-Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error",
    )
    program = "import opwright, sys; print(opwright.load(sys.argv[1:], cuda=True).__file__)"
    printed = run(sys.executable, "-c", program, tmp_path / "ops.yaml", env=env)
    assert re.search(rf"^{tmp_path}.*__init__.py$", printed, re.M)


def test_load_says_that_there_is_no_nvcc(monkeypatch):
    monkeypatch.setenv("CUDACXX", "no-such-nvcc")
    with pytest.raises(RuntimeError, match=r"no 'no-such-nvcc'; run `pip install 'opwright\[cuda"):
        opwright.load(formula_op("twice", "2 * x"), cuda=True)


def test_a_cu_file_needs_cuda(tmp_path):
    project = Project(tmp_path)
    project.write("ops.yaml", formula_op("twice", "2 * x"))
    project.write("a.cu", "")
    project.write("CMakeLists.txt", f"{HEADER}opwright_add_library(a YAML ops.yaml SOURCES a.cu)")
    assert "give this call CUDA" in " ".join(project.configure(fails=True).split())
    with pytest.raises(ValueError, match="cuda=True"):
        opwright.load(tmp_path / "ops.yaml", tmp_path / "a.cu")

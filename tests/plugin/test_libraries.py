"""Users' ops beside the standard ones, and beside each other."""

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright.testing import check_op
from plugin.projects import HEADER, Project, formula_op, kernel, kernel_op, run

pytestmark = pytest.mark.builds

YAML = f"""\
{formula_op("calls_standard", "silu(x) * softplus(x)")}\
  backward : auto

- op : invokes_standard
  args : (Tensor x)
  output : Tensor(out)
  invoke : softmax(x, -1)

# It has a standard op's name, and a standard infer_meta function.
{kernel_op("exp")}\
  backward : exp_grad

- backward_op : exp_grad
  forward : exp
  args : (Tensor x, Tensor out_grad)
  output : Tensor(x_grad)
  composite : exp_grad(x, out_grad, x_grad)

- op : first_columns
  args : (Tensor x, IntArray axis = {{-1}}, bool keepdim = false)
  output : Tensor(out)
  infer_meta :
    func : ReduceIntArrayAxisInferMeta
  kernel :
    func : sevens
    param : [x]

{kernel_op("fails", "Tensor x, int how")}
"""
RULE = """
#include "myops/declarations.h"
#include "opwright/dygraph_functions.h"
#include "opwright/operators.h"
void myops::composite::exp_grad(const Tensor& x, const Tensor& out_grad, Tensor* x_grad) {
  *x_grad = out_grad * opwright::ops::cos(x);
}
namespace myops::kernels {
template <typename T>
void sevens(const Context& ctx, const Tensor&, Tensor* out) { ctx.fill(7, out); }
OPWRIGHT_INSTANTIATE(sevens);
}
"""
THROWS = """
  if (how == 0) throw ValueError("shape ", x.shape(), " is no good");
  if (how == 1) throw std::runtime_error("from the standard library");
  if (how == 2) throw 42;
  parallel_for(1000, 1, [](int64_t, int64_t) { throw IndexError("on a thread"); });
"""
VALUES = np.linspace(-1, 2, 6).reshape(2, 3)


@pytest.fixture(scope="module")
def myops(tmp_path_factory):
    sources = [
        "#include <cmath>\n#include <stdexcept>\n"
        + kernel("exp", "std::sin(v)")
        + kernel("fails", "v", "int how, ", THROWS)
        + RULE
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return opwright.load(YAML, sources)


def test_a_formula_calls_standard_ops(myops):
    expected = VALUES / (1 + np.exp(-VALUES)) * np.log1p(np.exp(VALUES))
    np.testing.assert_allclose(myops.calls_standard(opwright.tensor(VALUES)), expected)
    check_op(myops.calls_standard, VALUES, order=2)


def test_an_op_invokes_a_standard_op(myops):
    x = opwright.tensor(VALUES, requires_grad=True)
    ours, theirs = myops.invokes_standard(x), ops.softmax(x, -1)
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(
        *(opwright.grad([y], [x], [x.detach()])[0] for y in (ours, theirs))
    )


def test_an_entry_names_a_standard_infer_meta(myops):
    x = opwright.tensor(VALUES)
    assert myops.first_columns(x, [0], True).numpy().tolist() == [[7, 7, 7]]
    with pytest.raises(IndexError, match=r"^first_columns: "):
        myops.first_columns(x, [2])


def test_ops_of_one_name_mix_in_one_graph(myops):
    x = opwright.tensor(VALUES, requires_grad=True)
    (slope,) = opwright.grad([ops.exp(myops.exp(x)).sum()], [x], create_graph=True)
    slope.sum().backward()
    sin, cos = np.sin(VALUES), np.cos(VALUES)
    np.testing.assert_allclose(slope, np.exp(sin) * cos)
    np.testing.assert_allclose(x.grad, np.exp(sin) * (cos**2 - sin))
    assert [opwright.schema(op).library for op in (myops.exp, ops.exp)] == ["myops", "opwright"]


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        (0, ValueError, r"shape \[2, 3\] is no good"),
        (1, RuntimeError, "from the standard library"),
        (2, RuntimeError, ".*not a std::exception"),
        (3, IndexError, "on a thread"),
    ],
)
def test_a_kernels_exception_reaches_python_with_the_ops_name(myops, how, kind, message):
    with pytest.raises(kind, match=f"^fails: {message}"):
        myops.fails(opwright.tensor(VALUES), how)


def test_two_libraries_of_one_project_define_the_same_op(tmp_path):
    project = Project(tmp_path)
    calls = (
        "opwright_add_library(myops YAML ops.yaml SOURCES one.cc)\n"
        "opwright_add_library(other YAML ops.yaml SOURCES two.cc PACKAGE company.other)\n"
    )
    project.write("CMakeLists.txt", HEADER + calls)
    project.write("ops.yaml", kernel_op("f"))
    project.write("one.cc", kernel("f", "v + 1"))
    project.write("two.cc", kernel("f", "v * 10").replace("myops", "other"))
    project.configure()
    project.build()
    assert project.value("__import__('company.other').other.f(myops.f(x))") == 40


def test_a_project_with_settings_of_its_own(tmp_path):
    project = Project(tmp_path)
    settings = """
        set(CMAKE_BUILD_TYPE Debug)
        set(CMAKE_DEBUG_POSTFIX _d)
        set(CMAKE_CXX_STANDARD 20)
        set(CMAKE_CXX_VISIBILITY_PRESET hidden)
        add_compile_options(-fvisibility=hidden)
        opwright_add_library(myops YAML ops.yaml SOURCES f.cc)
        add_executable(program main.cc)
        target_link_libraries(program myops)
    """
    project.write("CMakeLists.txt", HEADER + settings)
    project.write("ops.yaml", kernel_op("f") + formula_op("g", "x * x") + "  backward : auto\n")
    project.write("f.cc", kernel("f", "v + 1", prologue='if (x.rank()) throw ValueError("no");'))
    main = """#include "myops/dygraph_functions.h"
        using namespace opwright;
        int main() {
          try { myops::ops::f(Tensor::empty({1}, DType::float32)); }
          catch (const ValueError&) { return 0; }
          return 1;
        }"""
    project.write("main.cc", main)
    project.configure()
    project.build()
    assert project.value("myops.f(myops.g_grad(x, x))") == 19
    run(project.binary / "program")


def test_a_source_that_cmake_would_skip_is_refused(tmp_path):
    project = Project(tmp_path)
    project.write("CMakeLists.txt", f"{HEADER}opwright_add_library(myops YAML a.yaml SOURCES a.cu)")
    project.write("a.yaml", formula_op("f", "x"))
    project.write("a.cu", "")
    assert "which CMake would skip" in " ".join(project.configure(fails=True).split())

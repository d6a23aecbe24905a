"""The examples that are projects of their own."""

import shutil
import sys

import numpy as np
import pytest

import opwright
from opwright.testing import check_op
from plugin.projects import Project, run

pytestmark = pytest.mark.builds

BOXED = """
#include <cstdio>

#include "curves/nodes.h"

int main() {
  using namespace opwright;
  using detail::Value;
  namespace descriptors = curves::detail::descriptors;
  Tensor x = Tensor::from_values<double>({}, {1.0}).set_requires_grad(), x_grad;
  const double limit = 2.0;
  const Value arguments[] = {Value(x), Value(limit)};
  const Tensor out = descriptors::softclip.boxed(arguments)[0][0];
  out.backward();

  const Tensor out_grad = Tensor::from_values<double>({}, {3.0});
  Tensor* const target = &x_grad;
  const Value gradient_arguments[] = {Value(x), Value(out_grad), Value(limit), Value(target)};
  descriptors::softclip_grad.boxed(gradient_arguments);
  for (const Tensor& each : {out, x.grad(), x_grad}) std::printf("%.9f ", each.item().to<double>());

  try {
    const Value swapped[] = {Value(limit), Value(x)};
    descriptors::softclip.boxed(swapped);
  } catch (const Error&) {
    std::printf("refused");
  }
}
"""


@pytest.fixture(scope="module")
def cpp(root, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("cpp") / "example")
    without_builds = shutil.ignore_patterns("build")
    shutil.copytree(root / "examples" / "cpp_backward", project.folder, ignore=without_builds)
    project.write("boxed.cc", BOXED)
    with open(project.folder / "CMakeLists.txt", "a") as lists:
        lists.write("add_executable(boxed boxed.cc)\ntarget_link_libraries(boxed PRIVATE curves)\n")
    project.configure()
    project.build()
    return project.binary


def test_a_cpp_program_runs_backward(cpp):
    lines = (line.split(":") for line in run(cpp / "backward", env={}).splitlines())
    printed = {name: np.array(values.split(), float) for name, values in lines}
    x = np.array([-1.0, 0.5, 2.0])
    tanh = np.tanh(x / 2)
    np.testing.assert_allclose(printed["loss"], (2 * x * tanh).sum())
    np.testing.assert_allclose(printed["gradient"], 2 * tanh + x * (1 - tanh**2))
    np.testing.assert_allclose(printed["curvature"], (2 - x * tanh) * (1 - tanh**2))


@pytest.mark.skipif(sys.platform != "linux", reason="needs ldd")
def test_it_has_no_python_in_it(cpp):
    libraries = [line.split()[0] for line in run("ldd", cpp / "backward").splitlines()]
    assert "libopwright.so" in libraries
    assert not [name for name in libraries if "python" in name or "nanobind" in name]
    assert not (cpp / "python").exists()


def test_an_op_is_called_through_its_descriptor(cpp):
    *values, verdict = run(cpp / "boxed").split()
    tanh = np.tanh(0.5)
    np.testing.assert_allclose(np.array(values, float), [2 * tanh, 1 - tanh**2, 3 - 3 * tanh**2])
    assert verdict == "refused"


@pytest.fixture(scope="module")
def norms(root, tmp_path_factory):
    example = root / "examples" / "rms_norm"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return opwright.load(example / "yaml", example / "src", name="norms")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float32", 1e-6)])
def test_rms_norm_values(norms, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, weight = (rng.uniform(1, 2, shape).astype(dtype) for shape in [(3, 301, 131), 131])
    out = norms.rms_norm(opwright.tensor(x), opwright.tensor(weight), epsilon=0.5)
    wide = x.astype(float)
    assert out.dtype == dtype
    expected = wide / np.sqrt((wide**2).mean(-1, keepdims=True) + 0.5) * weight
    np.testing.assert_allclose(out, expected, rtol=tolerance)


@pytest.mark.parametrize("shape", [(4,), (2, 2, 3), (0, 3), (3, 0)])
def test_rms_norm_gradients(norms, shape):
    rng = np.random.default_rng(0)
    check_op(norms.rms_norm, rng.normal(size=shape), rng.normal(size=shape[-1]), 0.1, order=3)


def test_rms_norm_checks_its_arguments_in_both_directions(norms):
    x, short = opwright.tensor(np.ones((2, 3))), opwright.tensor(np.ones(2))
    with pytest.raises(ValueError, match=r"rms_norm: weight must have shape \[3\], but has \[2\]"):
        norms.rms_norm(x, short)
    with pytest.raises(ValueError, match=r"rms_norm_grad: .*weight must have shape \[3\]"):
        norms.rms_norm_grad(x, short, x)
    with pytest.raises(ValueError, match=r"rms_norm_grad: .*out_grad"):
        norms.rms_norm_grad(x, opwright.tensor(np.ones(3)), short)

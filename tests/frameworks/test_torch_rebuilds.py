"""No graph that torch has cached or exported outlives an edit of a library."""

import sys

import pytest

from plugin.projects import HEADER, Project, formula_op, run

pytest.importorskip("torch")
pytestmark = pytest.mark.builds

# Runs before the edit and after it.
SCRIPT = """
import os, torch._inductor.config, opwright, myops

def gated(x):
    return gate(x) * x

class Scaled(torch.nn.Module):
    def forward(self, x):
        return times(x)

class Gated(torch.nn.Module):
    def forward(self, x):
        return gate(x)

gate, times = opwright.torch.wrap(myops.gate), opwright.torch.wrap(myops.times)
x = torch.tensor([2.0, -3, 4, 5])
torch._inductor.config.cpp.vec_isa_ok = torch._inductor.config.cpp_cache_precompile_headers = False
print("compiled", torch.compile(gated, fullgraph=True)(x).tolist())
for module in (Scaled, Gated):
    path = f"{module.__name__}.pt2"
    if not os.path.exists(path):
        torch.export.save(torch.export.export(module(), (x,)), path)
    try:
        print(module.__name__, torch.export.load(path).module()(x).tolist())
    except RuntimeError as error:
        print(module.__name__, error)
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("edited"))
    project.environment["TORCHINDUCTOR_CACHE_DIR"] = str(project.folder / "inductor")
    library = "set(CMAKE_BUILD_TYPE Debug)\nopwright_add_library(myops YAML ops.yaml)\n"
    project.write("CMakeLists.txt", f'{HEADER}set(CMAKE_CXX_FLAGS_DEBUG "")\n{library}')
    outputs = []
    for gate, times in [("x > 0", "x * 2"), ("1 if x > 0 else 0", "x * 3")]:
        project.write("ops.yaml", formula_op("gate", gate) + formula_op("times", times))
        project.configure()
        project.build()
        text = run(sys.executable, "-c", SCRIPT, cwd=project.folder, env=project.environment)
        outputs.append(text)
    return outputs


def test_a_graph_in_the_cache_follows_a_new_dtype(printed):
    assert all("compiled [2.0, -0.0, 4.0, 5.0]" in each for each in printed), printed


def test_an_exported_program_follows_new_values(printed):
    assert "Scaled [4.0, -6.0, 8.0, 10.0]" in printed[0]
    assert "Scaled [6.0, -9.0, 12.0, 15.0]" in printed[1]


def test_an_exported_program_refuses_a_new_dtype(printed):
    assert "Gated [True, False, True, True]" in printed[0]
    assert "Gated gate: its arguments or results have changed" in printed[1]

"""What needs processes of its own: ranks, saved programs and libraries that share a name."""

import subprocess
import sys
from pathlib import Path

import pytest

import opwright
from frameworks import kinds
from plugin.projects import environment, formula_op, run

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.builds
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def library():
    return kinds.load()


def python(code, **options):
    return run(sys.executable, "-c", code, env=environment(HERE.parent), **options)


def test_ddp_and_dtensor(library, tmp_path):
    settings = environment(
        HERE.parent, GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo"
    )
    options = {
        "env": settings,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    script = [sys.executable, "-m", "frameworks.rank_checks"]
    ranks = [subprocess.Popen([*script, rank, tmp_path / "store"], **options) for rank in "01"]
    try:
        for rank in ranks:
            printed = rank.communicate(timeout=200)[0]
            assert rank.returncode == 0, printed[-5000:]
            assert "no kernel for a DTensor" in printed
    finally:
        for rank in ranks:
            rank.kill()


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_saved_things_load_in_a_new_process(library, tmp_path):
    x = torch.tensor([[1.0, 2], [3, 4], [5, 6]])
    model = torch.nn.Sequential(Model(library.torch.cube), Model(library.torch.row_squares))
    dims = [{0: torch.export.Dim("rows")}]
    torch.export.save(torch.export.export(model, (x,), dynamic_shapes=dims), tmp_path / "m.pt2")
    torch.save([library.torch.cube, opwright.ops.torch.tanh, library.cube], tmp_path / "f.pt")
    code = """
import sys
from frameworks import kinds
library = kinds.load()
assert "torch" not in sys.modules
library.torch
import torch
print(torch.export.load("m.pt2").module()(torch.ones(5, 2)).tolist())
cube, tanh, native = torch.load("f.pt", weights_only=False)
print(cube(tanh(torch.zeros(1)) + 2).item(), native is library.cube)
"""
    assert python(code, cwd=tmp_path).splitlines()[-2:] == [str([2.0] * 5), "8.0 True"]


def test_libraries_that_share_a_name_stay_apart():
    def load(formula, args="Tensor x"):
        return opwright.load(formula_op("f", formula, args), name="twins").torch.f

    x, first = torch.tensor(1.0), load("x + 1")
    compiled = torch.compile(first, backend="aot_eager", fullgraph=True)
    assert compiled(x) == 2
    second = load("x + 2")
    assert [each(x).item() for each in (first, compiled, second, torch.ops.twins.f)] == [2, 2, 3, 3]
    third = load("x + k", "Tensor x, float k = 3")
    for function, expected in [(first, 2), (second, 3), (third, 4)]:
        assert torch.compile(function, backend="aot_eager", fullgraph=True)(x) == expected
    with pytest.raises(RuntimeError, match="twins::f: two libraries have this op"):
        torch.ops.twins.f(x)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("torch.__version__ = '2.10.1+cpu'", "needs torch 2.11 or later, but found 2.10.1"),
        ("del torch._C._will_engine_execute_node", "which lacks torch._C._will_engine_execute"),
    ],
)
def test_a_torch_that_cannot_be_served(change, message):
    assert message in python(f"import torch, opwright; {change}; opwright.ops.torch", fails=True)

"""Scripts end with all sorts of things alive, and nanobind reports no leak."""

import subprocess
import sys

import pytest

START = """
import sys
import numpy as np
import opwright
from opwright import ops
x = opwright.tensor([1.0, 2.0], requires_grad=True)
"""

SCRIPTS = {
    "graphs": """
y = ops.tanh(x).sum()
(slope,) = opwright.grad(y, x, create_graph=True)
y.backward(retain_graph=True)
cycle = [x, y, slope, x.grad, ops.add, x.item, opwright.schema(ops.add)]
cycle.append(cycle)
""",
    "hooks": """
y = x * 2
handles = [x.register_hook(lambda g: g * x), y.register_hook(lambda g, y=y: g * y)]
y.retain_grad()
y.sum().backward(retain_graph=True)
""",
    "function": """
class Square(opwright.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.out = x * x
        return ctx.out
    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]
y = Square.apply(x)
""",
    "arrays": """
shared = opwright.from_dlpack(np.ones(3))
kept = [x.numpy(), np.asarray(x)[::-1], np.from_dlpack(shared), x.__dlpack__(max_version=(1, 0))]
""",
    "annotations": """
import dataclasses, functools, typing
@dataclasses.dataclass
class Layer:
    weight: typing.Optional[opwright.Tensor]
    def __call__(self, y: typing.List[opwright.Tensor]) -> typing.Tuple[opwright.Tensor, ...]: ...
layers: typing.List[Layer] = [Layer(x)]
functools.cache(lambda: x)()
""",
    "exception": """
def fail(gradient):
    raise KeyError(gradient)
def train():
    y = x * 2
    y.register_hook(fail)
    y.sum().backward()
sys.excepthook = lambda *error: None
train()
""",
    "modes": """
with opwright.profile() as profile:
    y = x * 2
profile.events
opwright.profile().__enter__()
opwright.no_grad().__enter__()
sys.exit()
""",
    "threads": """
import threading
local = threading.local()
def work():
    local.y = x * 2
threading.Thread(target=work).start()
work()
""",
    "daemon thread": """
import threading
started = threading.Event()
def work():
    while True:
        y = ops.exp(x[0] * ops.full([100_000], 1.0))
        y.register_hook(lambda gradient: gradient * 2)
        y.sum().backward()
        started.set()
threading.excepthook = lambda error: None  # hooks refuse to run once Python is exiting
threading.Thread(target=work, daemon=True).start()
started.wait()
""",
    "chain of arrays": """
y = x.detach()
for _ in range(100_000):
    y = opwright.from_dlpack(y.numpy())
""",
    "torch": """
import torch, opwright.torch
t = torch.ones(2, requires_grad=True)
y = opwright.torch.wrap(ops.tanh)(t)
y.sum().backward(retain_graph=True)
kept = [torch.from_dlpack(x.detach()), opwright.from_dlpack(t.detach())]
class Net(torch.nn.Module):
    def forward(self, t):
        return t
net = Net()
""",
    "jax": """
import jax, opwright.jax
tanh = opwright.jax.wrap(ops.tanh)
def loss(a):
    return tanh(a).sum()
step = jax.jit(jax.grad(loss))
a = jax.numpy.ones(2)
kept = [step(a), jax.grad(loss)(a), opwright.from_dlpack(a)]
""",
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.builds] * (n == "jax")) for n in SCRIPTS]
)
def test_nothing_is_reported_at_exit(name):
    if name in ("torch", "jax"):
        pytest.importorskip(name)
    command = [sys.executable, "-c", START + SCRIPTS[name]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    report = result.stderr.replace("opwright: compiling the JAX handler\n", "")
    assert (result.returncode, report) == (int(name == "exception"), "")


def test_a_real_leak_is_reported():
    script = START + "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(x))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "nanobind: leaked 1 instances" in result.stderr

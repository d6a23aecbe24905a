"""Times ops under torch through `opwright.torch.wrap`, and prints tables.

The tiny op is `squared_norm` from `opwright new`, against the same kernels in a torch extension.
The large one is `tanh` on a million floats, against our own functions called without torch.
"""

from __future__ import annotations

import importlib
import shutil
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import opwright
from custom_op import run
from opwright import ops

# Added to the extension: its kernels as operators, with no autograd of their own.
OPERATORS = """
#include <torch/library.h>
TORCH_LIBRARY(torchops, library) {
  library.def("bare", &squared_norm);
  library.def("squared_norm(Tensor x) -> Tensor");
  library.def("squared_norm_grad(Tensor x, Tensor out_grad) -> Tensor");
}
TORCH_LIBRARY_IMPL(torchops, CPU, library) {
  library.impl("squared_norm", &squared_norm);
  library.impl("squared_norm_grad", &squared_norm_grad);
}
"""


def build_ours(work: Path) -> Any:
    new = [sys.executable, "-m", "opwright_gen", "new", "myops", "--opwright", "file:///unused"]
    run(new, work)
    return opwright.load(work / "myops" / "yaml", work / "myops" / "src").squared_norm


def build_native(work: Path) -> Any:
    folder = Path(shutil.copytree(Path(__file__).with_name("torch_op"), work / "torch_op"))
    source = folder / "kernels.cc"
    source.write_text(source.read_text() + OPERATORS)
    run([sys.executable, "setup.py", "build_ext", "--inplace"], folder)
    sys.path.insert(0, str(folder))
    return importlib.import_module("torchops")


def with_registered_autograd() -> Any:
    """The way of torch's tutorial on custom C++ operators."""

    def save(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs)

    def backward(ctx: Any, incoming: Any) -> Any:
        return torch.ops.torchops.squared_norm_grad.default(*ctx.saved_tensors, incoming)

    torch.library.register_autograd("torchops::squared_norm", backward, setup_context=save)
    return torch.ops.torchops.squared_norm.default


def with_function() -> Any:
    """A leaner way, with no operator around the two passes."""
    kernels = torch.ops.torchops
    forward, backward = kernels.bare.default, kernels.squared_norm_grad.default

    class SquaredNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Any) -> Any:
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx: Any, incoming: Any) -> Any:
            return backward(*ctx.saved_tensors, incoming)

    return SquaredNorm.apply


def both_passes(function: Any, x: Any, grad: Any = torch.autograd.grad) -> Callable[[], Any]:
    seed = function(x).detach()
    return lambda: grad(function(x), x, seed)


def beside_the_engine(function: Any, x: Any) -> Callable[[], Any]:
    """Adds what any op pays for torch's autograd when large kernels have emptied the caches."""
    seed = function(x).detach()
    tiny, tiny_seed = torch.ones(4, requires_grad=True), torch.ones(4)

    def step() -> Any:
        recorded, out = torch.tanh(tiny), function(x)
        torch.autograd.grad(recorded, tiny, tiny_seed)
        return opwright.grad(out, x, seed)

    return step


def report(title: str, steps: dict[str, Callable[[], Any]], number: int) -> None:
    """Steps take turns, so that all meet the same noise, and each keeps its best round."""
    first, *others = (torch.from_dlpack(step()[0]) for step in steps.values())
    for other in others:
        torch.testing.assert_close(other, first)
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(200):
        for name, step in steps.items():
            best[name] = min(best[name], timeit.timeit(step, number=number) / number)
    print(f"\n| {title} | Time |\n|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds * 1e6:.1f} µs |")


def main() -> None:
    opwright.set_num_threads(1)
    torch.set_num_threads(1)
    wrap = opwright.torch.wrap
    with tempfile.TemporaryDirectory() as work:
        ours, native = build_ours(Path(work)), build_native(Path(work))
        tiny = {
            "`myops.torch`": wrap(ours),
            "extension, `register_autograd`": with_registered_autograd(),
            "extension, `autograd.Function` in Python": with_function(),
            "extension, autograd in C++": native.squared_norm,
        }
        x = torch.arange(4.0, requires_grad=True)
        steps = {name: both_passes(each, x) for name, each in tiny.items()}
        report("4 floats, forward and backward", steps, 20)

    x = torch.randn(1_000_000, requires_grad=True)
    own = opwright.from_dlpack(x.detach())
    own.requires_grad = True
    large = {
        "`myops.torch`": both_passes(wrap(ops.tanh), x),
        "opwright alone": both_passes(ops.tanh, own, opwright.grad),
        "opwright alone, beside `torch.tanh` of 4 floats": beside_the_engine(ops.tanh, own),
    }
    report("A million floats, forward and backward", large, 2)
    tanh, data, own_data = wrap(ops.tanh), x.detach(), own.detach()
    forward = {
        "`myops.torch`": lambda: [tanh(data)],
        "opwright alone": lambda: [ops.tanh(own_data)],
    }
    report("A million floats, forward", forward, 2)


if __name__ == "__main__":
    main()

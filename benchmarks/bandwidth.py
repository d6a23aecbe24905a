"""Prints the bandwidth of formulas' CUDA kernels, beside a device copy and torch.compile.

Each call is captured as a CUDA graph, so that no side pays for Python. An op's bytes are those of
its inputs, outputs and gradients, each counted once for each pass that must touch it.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import opwright
from formula_works import Work
from scan_works import ScanWork

REPLAYS = 20


class Recurrence(ScanWork):
    def spellings(self, xp: Any) -> list[Any]:
        # torch's loops wait for the GPU, and so cannot be captured.
        return [f for f in super().spellings(xp) if getattr(f, "__name__", "") == "log_steps"]


def works(rows: int) -> list[Work]:
    """With 16,384 rows, each is several times the size of a GPU's cache."""
    wide, steps = (rows, 4096), (16, rows // 8, 2048)
    return [
        Work("rms_norm", (wide, (4096,)), 2, dtype="bfloat16"),
        Work("rms_norm", (wide, (4096,)), 2),
        Work("layer_norm", (wide, (4096,), (4096,)), 3),
        Work("cross_entropy", ((rows // 8, 32000), (rows // 8,)), 1),
        Work("swiglu", (wide,), 1),
        Recurrence("linear_recurrence", (steps, steps, (16, 2048)), 3),
    ]


def seconds_of(call: Callable[[], Any], device: str) -> float:
    streams = torch.get_device_module(device)
    streams.synchronize()
    with streams.stream(streams.Stream()):
        call()
    streams.synchronize()
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        call = graph.replay
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(REPLAYS):
            call()
        streams.synchronize()
        times.append((time.perf_counter() - start) / REPLAYS)
    return min(times)


def measure(work: Work, library: Any, device: str, backend: str) -> list[tuple[float, float]]:
    """Our bytes a second and torch.compile's, for forward and then for both passes."""
    arrays = [torch.as_tensor(each) for each in work.arrays()]
    dtype = getattr(torch, work.dtype)
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in arrays]
    ours = getattr(library.torch, work.op)
    seed = torch.randn_like(ours(*inputs, *work.attributes))

    def step(function: Any, with_backward: bool) -> Any:
        trained = work.trained * with_backward
        leaves = [x.detach().requires_grad_() for x in inputs[:trained]]
        out = function(*leaves, *inputs[trained:], *work.attributes)
        return torch.autograd.grad(out, leaves, seed) if leaves else out

    def compiled(spelling: Any) -> Any:
        def widened(*args: Any) -> Any:
            wide = (x.float() if getattr(x, "dtype", None) == dtype else x for x in args)
            return spelling(*wide).to(dtype)

        return torch.compile(widened, backend=backend, dynamic=False)

    forward = sum(x.nbytes for x in (*inputs, seed))
    both = 2 * forward + sum(x.nbytes for x in inputs[: work.trained])
    rates = []
    for count, with_backward in ((forward, False), (both, True)):
        torch.compiler.reset()
        peers = [*map(compiled, work.spellings(torch))]
        own, *others = (seconds_of(partial(step, f, with_backward), device) for f in (ours, *peers))
        rates.append((count / own, count / min(others)))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run small sizes on the CPU")
    is_real = not parser.parse_args().rehearse
    device, backend, rows = ("cuda", "inductor", 16384) if is_real else ("cpu", "aot_eager", 16)
    torch.set_default_device(device)
    chosen = works(rows)
    library = opwright.load(sorted({each.yaml for each in chosen}), name="examples", cuda=is_real)
    source, target = torch.ones(rows, 4096), torch.ones(rows, 4096)
    copy = 2 * source.nbytes / seconds_of(lambda: target.copy_(source), device)
    print(f"A copy on {device} moves {copy / 1e9:.0f} GB/s.\n")
    print("| Op | Passes | GB/s | Of a copy | Times as fast as torch.compile |")
    print("|---" * 5 + "|")
    for work in chosen:
        rates = measure(work, library, device, backend)
        for passes, (own, peer) in zip(("forward", "both"), rates, strict=True):
            figures = f"{own / 1e9:.0f} | {own / copy:.0%} | {own / peer:.2f}"
            print(f"| {work.op}, {work.dtype} | {passes} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

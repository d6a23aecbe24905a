"""Times norms, losses, scans and image ops with their gradients, against torch on one thread.

Usage: python benchmarks/everyday [MODULE [PART_OF_A_TITLE]]

Each module here has `cases()`, which yields a title, our function, torch's, and their arguments.
"""

from __future__ import annotations

import importlib
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import opwright

ROUNDS = 5
SHORTEST_ROUND = 0.03
Step = Callable[[], list[Any]]


def step_of(
    function: Callable[..., Any], arrays: Sequence[np.ndarray], make: Any, grad: Any
) -> Step:
    """Forward and backward, which gives the result and then each gradient."""
    tensors = [make(each, requires_grad=each.dtype.kind == "f") for each in arrays]
    leaves = [each for each in tensors if each.requires_grad]
    shape = tuple(function(*tensors).shape)
    seed = make(np.asarray(np.random.default_rng(0).standard_normal(shape), np.float32))

    def step() -> list[Any]:
        result = function(*tensors)
        return [result, *grad([result], leaves, [seed], allow_unused=True)]

    return step


def expect_same(title: str, ours: Step, theirs: Step) -> None:
    for found, expected in zip(ours(), theirs(), strict=True):
        if expected is not None:
            expected = expected.detach().numpy()
            margin = 1e-3 * np.abs(expected).max()
            np.testing.assert_allclose(
                found.detach().numpy(), expected, 1e-3, margin, err_msg=title
            )


def seconds_of(step: Step) -> float:
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < SHORTEST_ROUND:
        step()
        calls += 1
    return spent / calls


def main(module: str = "[!_]*", part: str = "") -> None:
    torch.set_num_threads(1)
    opwright.set_num_threads(1)
    ratios = []
    print("| Forward and backward | opwright, ms | torch, ms | torch's time over ours |")
    print("|---|--:|--:|--:|")
    for path in sorted(Path(__file__).parent.glob(f"{module}.py")):
        for title, *functions, arrays in importlib.import_module(path.stem).cases():
            if part not in title:
                continue
            steps = [
                step_of(functions[0], arrays, opwright.tensor, opwright.grad),
                step_of(functions[1], arrays, torch.tensor, torch.autograd.grad),
            ]
            expect_same(title, *steps)
            rounds = [list(map(seconds_of, steps)) for _ in range(ROUNDS)]
            ours, theirs = np.min(rounds, axis=0)
            ratios.append(theirs / ours)
            print(
                f"| {title} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {ratios[-1]:.2f} |",
                flush=True,
            )
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])

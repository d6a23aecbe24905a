"""Times a step of AdamW, as a formula over lists, beside torch's fused AdamW.

torch is called through `torch._fused_adamw_`, so neither side pays for an optimizer's Python.
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np

from peers import spell
from turns import compare
from workloads import Call

YAML = Path(__file__).parents[1] / "examples" / "formulas" / "optimizers.yaml"
STEP, LR, BETA1, BETA2, EPS, DECAY = 10, 1e-3, 0.9, 0.999, 1e-8, 1e-2

Sizes = list[int]
WORKS: dict[str, Sizes] = {
    "150 equal tensors, 20 million floats": [20_000_000 // 150] * 150,
    "150 mixed tensors, 20 million floats": [7_400_000, *[262_000] * 48, *[240] * 101],
    "2 tensors, 20 million floats": [10_000_000] * 2,
    "2,000 tensors of 500 floats": [500] * 2000,
}


def state(sizes: Sizes) -> list[list[np.ndarray]]:
    """Parameters, gradients and both moments."""
    rng = np.random.default_rng(0)
    lists = [[rng.standard_normal(size, np.float32) for size in sizes] for _ in range(4)]
    return [*lists[:3], [each * each for each in lists[3]]]


def ours(threads: int, sizes: Sizes) -> Call:
    import opwright

    opwright.set_num_threads(threads)
    step = opwright.load(YAML).adamw_step_
    lists = [list(map(opwright.tensor, arrays)) for arrays in state(sizes)]

    def call() -> Any:
        step(*lists, STEP, LR, BETA1, BETA2, EPS, DECAY)
        return [each[-1] for each in lists]

    return call


def fused(threads: int, sizes: Sizes) -> Call:
    import torch

    torch.set_num_threads(threads)
    lists = [list(map(torch.tensor, arrays)) for arrays in state(sizes)]
    steps = [torch.tensor(float(STEP)) for _ in sizes]
    options = {"lr": LR, "beta1": BETA1, "beta2": BETA2, "eps": EPS, "weight_decay": DECAY}

    def call() -> Any:
        torch._fused_adamw_(*lists, [], steps, **options, amsgrad=False, maximize=False)
        return [each[-1] for each in lists]

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose title matches this")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=12)
    options = parser.parse_args()
    ours(1, [1])
    works = {title: sizes for title, sizes in WORKS.items() if re.search(options.only, title)}
    print("| AdamW in float32 | Threads | opwright | torch, fused | Ratio |\n|---|---|---|---|---|")
    for threads in options.threads:
        times = compare({"ours": ours, "fused": fused}, works, threads, options.rounds, 1e-5)
        for title, taken in times.items():
            cells = [title, str(threads), *map(spell, taken.values())]
            print(f"| {' | '.join(cells)} | {taken['fused'] / taken['ours']:.2f} |", flush=True)


if __name__ == "__main__":
    main()

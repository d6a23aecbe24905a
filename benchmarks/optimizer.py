"""Times a step of AdamW, as a formula over lists and as the standard ops, beside torch's fused one.

torch is called through `torch._fused_adamw_`, so neither side pays for an optimizer's Python.
`merged_adam_` has no weight decay, which is too small here to show in the results.
"""

from __future__ import annotations

import argparse
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np

from peers import spell
from turns import Builder, compare
from workloads import Call

YAML = Path(__file__).parents[1] / "examples" / "formulas" / "optimizers.yaml"
STEP, LR, BETA1, BETA2, EPS, DECAY = 10, 1e-3, 0.9, 0.999, 1e-8, 1e-4

Sizes = list[int]
# The two norms, the two products of attention, and the two of the MLP, with their biases.
GPT2_LAYER = [
    *[768] * 4,
    *(n * size for n in (768, 1) for size in (2304, 768, 3072)),
    3072 * 768,
    768,
]
WORKS: dict[str, Sizes] = {
    "distilgpt2: 76 tensors, 82 million floats": [
        50257 * 768,
        1024 * 768,
        *GPT2_LAYER * 6,
        768,
        768,
    ],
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


def formula(threads: int, sizes: Sizes) -> Call:
    import opwright

    opwright.set_num_threads(threads)
    step = opwright.load(YAML).adamw_step_
    lists = [list(map(opwright.tensor, arrays)) for arrays in state(sizes)]

    def call() -> Any:
        step(*lists, STEP, LR, BETA1, BETA2, EPS, DECAY)
        return [each[-1] for each in lists]

    return call


def standard(is_merged: bool, threads: int, sizes: Sizes) -> Call:
    import opwright
    from opwright import ops

    opwright.set_num_threads(threads)
    lists = [list(map(opwright.tensor, arrays)) for arrays in state(sizes)]
    params, grads, *moments = lists
    rates = [opwright.tensor(LR)] * len(sizes)
    # The powers advance, so only the first call is step `STEP`. That is the one compared.
    powers = [[opwright.tensor([beta**STEP], "float64") for _ in sizes] for beta in (BETA1, BETA2)]

    def call() -> Any:
        if is_merged:
            ops.merged_adam_(params, grads, rates, *moments, None, *powers, None, BETA1, BETA2, EPS)
        else:
            for p, g, lr, m, v, *power in zip(params, grads, rates, *moments, *powers, strict=True):
                ops.adamw_(
                    p, g, lr, m, v, None, *power, None, None, BETA1, BETA2, EPS, 1, DECAY, True
                )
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
    formula(1, [1])
    works = {title: sizes for title, sizes in WORKS.items() if re.search(options.only, title)}
    ours: dict[str, Builder] = {
        "formula": formula,
        "`adamw_`": functools.partial(standard, False),
        "`merged_adam_`": functools.partial(standard, True),
    }
    print(f"| AdamW in float32 | Threads | torch, fused | Ratio, {' | Ratio, '.join(ours)} |")
    print("|---" * (3 + len(ours)) + "|")
    for threads in options.threads:
        times = compare({"fused": fused} | ours, works, threads, options.rounds, 1e-5)
        for title, taken in times.items():
            ratios = (f"{taken['fused'] / taken[name]:.2f}" for name in ours)
            cells = [title, str(threads), spell(taken["fused"]), *ratios]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

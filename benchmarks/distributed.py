"""Times the large MLP on two ranks beside one plain process, and weighs sharded weights.

Run it with plain `python`: it starts the jobs itself, in turns, each process on one thread.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import opwright
from footprint import status_bytes
from opwright import Tensor, ops
from workloads import mlp_arrays

BATCH, UNITS = 1024, (784, 512, 10)
STEPS = 40
# So many sets of weights are held at once, that pages and the allocator's slack do not matter.
COPIES = 100
PLAIN = "one process"
# The sharded axis, if any, of x, the labels, w1, b1, w2 and b2.
AXES = {
    PLAIN: [None] * 6,
    "tensor-parallel": [None, None, 1, 0, 0, None],
    "data-parallel": [0, 0, None, None, None, None],
}


def step(x: Tensor, labels: Tensor, *weights: Tensor) -> list[Tensor]:
    w1, b1, w2, b2 = weights
    loss = ops.cross_entropy_with_softmax(ops.relu(x @ w1 + b1) @ w2 + b2, labels)[1].mean()
    return [loss.full(), *opwright.grad(loss, weights)]


def placed(layout: str, tensors: list[Tensor], axes: list[int | None]) -> list[Tensor]:
    if layout == PLAIN:
        return [opwright.tensor(each, requires_grad=each.requires_grad) for each in tensors]
    from opwright import dist

    mesh = dist.Mesh([0, 1])
    return [
        dist.shard_tensor(each, mesh, [dist.Replicate() if axis is None else dist.Shard(axis)])
        for each, axis in zip(tensors, axes, strict=True)
    ]


def measure(layout: str) -> dict[str, float]:
    """What one process of a job finds. A step ends in a collective, so it waits for the other."""
    x, labels, *arrays = mlp_arrays(BATCH, UNITS)
    weights = [opwright.tensor(each, requires_grad=True) for each in arrays]
    whole = [opwright.tensor(x), opwright.tensor(labels), *weights]
    inputs = placed(layout, whole, AXES[layout])

    before = status_bytes("VmRSS")
    held = [placed(layout, weights, AXES[layout][2:]) for _ in range(COPIES)]
    size = (status_bytes("VmRSS") - before) / len(held)

    for found, expected in zip(step(*inputs), step(*whole), strict=True):
        np.testing.assert_allclose(found.full().numpy(), expected.numpy(), atol=1e-5)
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step(*inputs)
        seconds.append(time.perf_counter() - start)
    return {"seconds": float(np.median(seconds)), "bytes": size}


def run_job(layout: str) -> dict[str, float]:
    """Gives the figures of its slowest rank, and of its largest."""
    command = [sys.executable, __file__, "--measure", layout]
    if layout != PLAIN:
        folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        launcher = shutil.which("mpiexec", path=folders) or sys.exit("mpiexec is not installed")
        command = [launcher, "-n", "2", *command]
    environment = {**os.environ, "OPWRIGHT_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output(command, env=environment, text=True)
    ranks: list[Any] = [json.loads(each) for each in re.findall(r"{.*?}", output)]
    return {name: max(each[name] for each in ranks) for name in ranks[0]}


def report(rounds: int) -> None:
    jobs = [{layout: run_job(layout) for layout in AXES} for _ in range(rounds)]
    best = {
        layout: min((each[layout] for each in jobs), key=lambda job: job["seconds"])
        for layout in AXES
    }
    plain = best[PLAIN]
    print("| Layout | A step | Times as fast | Resident weights in each process | Share |")
    print("|---|---|---|---|---|")
    for layout, job in best.items():
        print(
            f"| {layout} | {job['seconds'] * 1e3:.2f} ms | {plain['seconds'] / job['seconds']:.2f} "
            f"| {job['bytes'] / 1e6:.2f} MB | {job['bytes'] / plain['bytes']:.2f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="each layout keeps its best job")
    parser.add_argument("--measure", choices=AXES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
    else:
        report(options.rounds)

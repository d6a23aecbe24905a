"""Times opwright beside torch and Paddle in one run, and prints a Markdown table of ratios.

Each framework has a process of its own, as their thread pools disturb each other. They take turns,
so that all meet the same noise, and each keeps its best round. A peer that is missing is left out.
"""

from __future__ import annotations

import argparse
import importlib.util
import multiprocessing
import os
import timeit
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import frameworks
import workloads

ROUND_SECONDS = 0.05


def as_arrays(result: Any) -> list[np.ndarray]:
    if isinstance(result, list | tuple):
        return [array for each in result for array in as_arrays(each)]
    return [np.array(result.detach().numpy())]


def serve(name: str, threads: int, pipe: Connection) -> None:
    """Answers a workload's name with its result, and then "time" with seconds for each call."""
    framework = frameworks.ALL[name](threads)
    pipe.send(framework.version)
    while True:
        try:
            request = pipe.recv()
        except EOFError:
            return
        if request != "time":
            call = workloads.ALL[request][0](framework)
            result, timer, calls = as_arrays(call()), timeit.Timer(call), 1
            while timer.timeit(calls) < ROUND_SECONDS:
                calls *= 2
            pipe.send(result)
        else:
            pipe.send(timer.timeit(calls) / calls)


def ask(pipe: Connection, request: str) -> Any:
    pipe.send(request)
    return pipe.recv()


def spell(seconds: float) -> str:
    scale, unit = (
        (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs") if seconds >= 1e-6 else (1e9, "ns")
    )
    return f"{seconds * scale:.3g} {unit}"


def measure(work: str, pipes: dict[str, Connection], rounds: int) -> list[float]:
    ours, *theirs = (ask(pipe, work) for pipe in pipes.values())
    for other in theirs:
        for a, b in zip(ours, other, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3 * np.abs(b).max(), err_msg=work)
    times = [[ask(pipe, "time") for pipe in pipes.values()] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", default="", help="run the workloads whose name has this text")
    options = parser.parse_args()
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(options.threads)

    names = [name for name in frameworks.ALL if importlib.util.find_spec(name)]
    if len(names) < 2:
        raise SystemExit("There is no peer to compare with: run `scripts/setup peers`.")
    context = multiprocessing.get_context("spawn")
    pipes: dict[str, Connection] = {}
    for name in names:
        pipes[name], far_end = context.Pipe()
        context.Process(target=serve, args=(name, options.threads, far_end)).start()
        far_end.close()
    try:
        print_table(pipes, options)
    finally:
        for pipe in pipes.values():
            pipe.close()


def print_table(pipes: dict[str, Connection], options: argparse.Namespace) -> None:
    headings = [f"{name} {pipe.recv()}" for name, pipe in pipes.items()]
    print(
        f"| Work, float32, {options.threads} thread(s) | {' | '.join(headings)} | Ratio | Target |"
    )
    print("|---" * (len(pipes) + 3) + "|")
    for work, (_, target) in workloads.ALL.items():
        if options.only in work:
            times = measure(work, pipes, options.rounds)
            ratio = min(times[1:]) / times[0]
            cells = [
                work,
                *map(spell, times),
                f"{ratio:.2f}",
                f"{target}{', missed' * (ratio < target)}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Times opwright beside torch and Paddle in one run, and prints a Markdown table of ratios.

Each framework has a process of its own, as their thread pools disturb each other. They take turns,
so that all meet the same noise, and each keeps its best round. A peer that is missing is left out.
A kernel is also shown against a plain copy, on one thread, of the bytes that it must move.
"""

from __future__ import annotations

import argparse
import importlib.util
import multiprocessing
import os
import statistics
import timeit
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import frameworks
import workloads

ROUND_SECONDS = 0.05


@dataclass(frozen=True)
class Row:
    work: str
    seconds: dict[str, float]  # by framework, opwright first
    target: float
    copy_seconds: float | None = None

    @property
    def ratio(self) -> float:
        ours, *theirs = self.seconds.values()
        return min(theirs) / ours


@dataclass(frozen=True)
class Results:
    threads: int
    versions: dict[str, str]
    rows: list[Row]

    @property
    def kernel_mean(self) -> float | None:
        """The geometric mean of the kernels' ratios, if all of them were measured."""
        ratios = [row.ratio for row in self.rows if row.work in workloads.KERNELS]
        return statistics.geometric_mean(ratios) if len(ratios) == len(workloads.KERNELS) else None


def as_arrays(result: Any) -> list[np.ndarray]:
    if isinstance(result, list | tuple):
        return [array for each in result for array in as_arrays(each)]
    return [np.array(result.detach().numpy())]


def rounds_of(call: workloads.Call) -> Iterator[float]:
    """Yields the seconds for each call, in one round after another."""
    timer, calls = timeit.Timer(call), 1
    while timer.timeit(calls) < ROUND_SECONDS:
        calls *= 2
    while True:
        yield timer.timeit(calls) / calls


def serve(name: str, threads: int, size: int, pipe: Connection) -> None:
    """Answers a workload's name with its result, and then "time" with seconds for each call."""
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)
    framework = frameworks.ALL[name](threads)
    pipe.send(framework.version)
    while True:
        try:
            request = pipe.recv()
        except EOFError:
            return
        if request != "time":
            kernel = workloads.KERNELS.get(request)
            call = kernel.build(framework, size) if kernel else workloads.ALL[request][0](framework)
            rounds = rounds_of(call)
            pipe.send(as_arrays(call()))
        else:
            pipe.send(next(rounds))


def ask(pipe: Connection, request: str) -> Any:
    pipe.send(request)
    return pipe.recv()


def spell(seconds: float) -> str:
    scale, unit = (
        (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs") if seconds >= 1e-6 else (1e9, "ns")
    )
    return f"{seconds * scale:.3g} {unit}"


def measure_row(work: str, pipes: dict[str, Connection], rounds: int, size: int) -> Row:
    ours, *theirs = (ask(pipe, work) for pipe in pipes.values())
    for other in theirs:
        for a, b in zip(ours, other, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3 * np.abs(b).max(), err_msg=work)
    kernel = workloads.KERNELS.get(work)
    traffic = kernel.traffic if kernel else None
    copy = rounds_of(workloads.plain_copy(traffic(size))) if traffic else None
    times: dict[str, list[float]] = {name: [] for name in pipes}
    copies = []
    for _ in range(rounds):
        if copy:
            copies.append(next(copy))
        for name, pipe in pipes.items():
            times[name].append(ask(pipe, "time"))
    target = workloads.KERNEL_TARGET if kernel else workloads.ALL[work][1]
    best = {name: min(each) for name, each in times.items()}
    return Row(work, best, target, min(copies, default=None))


def measure(
    threads: int = 1,
    rounds: int = 9,
    size: int = workloads.SIZE,
    works: Sequence[str] = (*workloads.ALL, *workloads.KERNELS),
) -> Results:
    """Times those workloads. Only the kernels follow `size`."""
    names = [name for name in frameworks.ALL if importlib.util.find_spec(name)]
    if len(names) < 2:
        raise SystemExit("There is no peer to compare with: run `scripts/setup peers`.")
    context = multiprocessing.get_context("spawn")
    pipes: dict[str, Connection] = {}
    for name in names:
        pipes[name], far_end = context.Pipe()
        context.Process(target=serve, args=(name, threads, size, far_end)).start()
        far_end.close()
    try:
        versions = {name: pipe.recv() for name, pipe in pipes.items()}
        return Results(threads, versions, [measure_row(w, pipes, rounds, size) for w in works])
    finally:
        for pipe in pipes.values():
            pipe.close()


def as_table(results: Results) -> str:
    def verdict(ratio: float, target: float) -> list[str]:
        return [f"{ratio:.2f}", f"{target}{', missed' * (ratio < target)}"]

    names = [f"{name} {version}" for name, version in results.versions.items()]
    lines = [
        [f"Work, float32, {results.threads} thread(s)", *names, "Plain copy", "Ratio", "Target"],
        ["---"] * (len(names) + 4),
    ]
    for row in results.rows:
        copy = spell(row.copy_seconds) if row.copy_seconds else ""
        times = map(spell, row.seconds.values())
        lines.append([row.work, *times, copy, *verdict(row.ratio, row.target)])
    if mean := results.kernel_mean:
        judged = verdict(mean, workloads.mean_target(results.threads))
        lines.append(["geometric mean of the kernels", *[""] * (len(names) + 1), *judged])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument(
        "--size",
        type=int,
        default=workloads.SIZE,
        help="the side of the kernels' matrices; 3163 gives ten times the elements",
    )
    parser.add_argument(
        "--only", default="", help='run the workloads whose name has this text, or all "kernels"'
    )
    options = parser.parse_args()
    if options.size < 16 or options.rounds < 1 or options.threads < 1:
        parser.error("--size must be at least 16, and --rounds and --threads at least 1")
    works = [work for work in (*workloads.ALL, *workloads.KERNELS) if options.only in work]
    if options.only == "kernels":
        works = list(workloads.KERNELS)
    if not works:
        parser.error(f"no workload's name has {options.only!r}")
    print(as_table(measure(options.threads, options.rounds, options.size, works)))


if __name__ == "__main__":
    main()

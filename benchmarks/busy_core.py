"""Times `(e * e + e).sum()` of 500 x 500 with default threads, in one process and in several.

Each figure is the slowest process's mean over a whole run, so the stalls count.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys

WORK = """
import sys, time
from opwright import ops
e = ops.uniform([500, 500], "float32", 0, 1, 1)
print(flush=True)
sys.stdin.readline()
started = time.perf_counter()
for _ in range(int(sys.argv[1])):
    (e * e + e).sum()
print((time.perf_counter() - started) / int(sys.argv[1]))
"""


def seconds(processes: int, steps: int, **settings: str) -> float:
    command = [sys.executable, "-c", WORK, str(steps)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    running = [
        subprocess.Popen(command, env=os.environ | settings, **pipes) for _ in range(processes)
    ]
    for each in running:
        each.stdout.readline()
    for each in running:
        print(file=each.stdin, flush=True)
    return max(float(each.communicate()[0]) for each in running)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Processes | One thread each | Default threads, times that |\n|---|---|---|")
    for processes in (1, 2):
        alone, ratios = [], []
        for _ in range(options.rounds):
            alone.append(seconds(processes, options.steps, OPWRIGHT_NUM_THREADS="1"))
            ratios.append(seconds(processes, options.steps) / alone[-1])
        print(
            f"| {processes} | {min(alone) * 1e6:.0f} µs | {min(ratios):.2f} to {max(ratios):.2f} |"
        )


if __name__ == "__main__":
    main()

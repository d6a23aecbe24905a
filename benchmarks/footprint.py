"""What an import costs, and how much memory the large MLP takes. Linux only."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import frameworks
import workloads
from turns import fresh_process

_IMPORT = """
import os, time

def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

import numpy
before, start = resident(), time.perf_counter()
import opwright
print(time.perf_counter() - start, resident() - before)
"""


def import_cost(rounds: int) -> tuple[float, float]:
    """The seconds and bytes that `import opwright` adds to importing NumPy."""
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode. One more run writes it here.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", _IMPORT]
        runs = [subprocess.check_output(command, env=environment) for _ in range(rounds + 1)]
    seconds, sizes = zip(*(map(float, run.split()) for run in runs[1:]), strict=True)
    return min(seconds), max(sizes)


def status_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _growth(name: str) -> int:
    framework = frameworks.ALL[name](1)
    workloads.values(1)  # imports numpy.random
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    imported = status_bytes("VmRSS")
    step = workloads.ALL["MLP 784-512-10, batch 256"][0](framework)
    for _ in range(20):
        step()
    return status_bytes("VmHWM") - imported


def mlp_peak(name: str) -> int:
    """The peak of resident bytes in that framework, above the process that has imported it."""
    with fresh_process(1) as process:
        return process.submit(_growth, name).result()

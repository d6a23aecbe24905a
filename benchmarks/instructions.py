"""Counts the instructions in the small workloads with Valgrind. Unlike times, they repeat.

To compare two builds, run it with each on PYTHONPATH. `--keep` leaves files for callgrind_annotate.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import frameworks
import workloads

CALLS = {
    "add, 8 elements": 2000,
    "the same add, recorded": 2000,
    "direct tanh_grad, 8 elements": 2000,
    "100-op chain with backward": 20,
    "MLP 64-64-10, batch 32": 20,
}


def run_workloads() -> None:
    framework = frameworks.opwright(1)
    for name, calls in CALLS.items():
        timer = timeit.Timer(workloads.ALL[name][0](framework))
        timer.timeit(calls)
        # Valgrind starts a new count at each of these.
        os.getppid()
        timer.timeit(calls)
        os.getppid()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return run_workloads()
    if not shutil.which("valgrind"):
        raise SystemExit("This needs valgrind on PATH.")
    with tempfile.TemporaryDirectory() as scratch:
        output = (options.keep or Path(scratch)) / "callgrind"
        output.parent.mkdir(exist_ok=True)
        tool = ["--tool=callgrind", "--dump-before=getppid", f"--callgrind-out-file={output}"]
        environment = {**os.environ, "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
        command = ["valgrind", "-q", *tool, sys.executable, __file__, "--inside"]
        subprocess.run(command, check=True, env=environment)
        print("| Work | Instructions |\n|---|---|")
        for index, (name, calls) in enumerate(CALLS.items()):
            text = output.with_suffix(f".{2 * index + 2}").read_text()
            print(f"| {name} | {int(re.findall(r'totals: ([0-9]+)', text)[0]) // calls:,} |")


if __name__ == "__main__":
    main()

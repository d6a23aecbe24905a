"""Measures opwright beside torch, Paddle, JAX and OpenBLAS, and rewrites docs/performance.md.

Only the part between the page's two marks changes, and its chart. Run it on an idle machine.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

import bare_blas
import convolutions
import footprint
import jitted
import peers
import pooling
import report_chart
import report_text
import turns
import workloads

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
BEGIN = "<!-- benchmarks/report.py writes what follows. -->"
END = "<!-- benchmarks/report.py writes what precedes. -->"
THREADS = (1, 2)
# An odd side near the usual one, and one with ten times the elements.
OTHER_SIZES = (997, 3163)


def measure(rounds: int, other_sizes: tuple[int, ...]) -> report_text.Measurements:
    def beside_peers(threads: int) -> peers.Results:
        print(f"Timing the peers on {report_text.threads(threads)}", file=sys.stderr)
        return peers.measure(threads, rounds)

    def kernels(size: int) -> peers.Results:
        print(f"Timing the kernels at {size} x {size}", file=sys.stderr)
        return peers.measure(1, min(rounds, report_text.SIZE_ROUNDS), size, list(workloads.KERNELS))

    def pair(module: ModuleType) -> dict[int, turns.Times]:
        print(f"Timing {' beside '.join(module.BUILDERS)}", file=sys.stderr)
        return {n: turns.compare(module.BUILDERS, module.WORKS, n, rounds) for n in THREADS}

    runs = [beside_peers(threads) for threads in THREADS]
    import_seconds, import_bytes = footprint.import_cost(rounds)
    return report_text.Measurements(
        rounds=rounds,
        peers=runs,
        sizes={workloads.SIZE: runs[0], **{size: kernels(size) for size in other_sizes}},
        blas=pair(bare_blas),
        convolutions=pair(convolutions),
        pooling=pair(pooling),
        jax=pair(jitted),
        import_seconds=import_seconds,
        import_bytes=import_bytes,
        peak_bytes={name: footprint.mlp_peak(name) for name in ("opwright", "torch")},
    )


def split_page() -> tuple[str, str]:
    """What comes before the generated part, and after it."""
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{PAGE} must have the line {BEGIN}, and later {END}")
    return before, after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--rounds", type=int, default=5)
    length.add_argument(
        "--quick",
        action="store_true",
        help="one round, without the other sizes; prints the text and changes no file",
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    needed = ("opwright", "torch", "paddle", "jax", "matplotlib")
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise SystemExit(f"The report needs {', '.join(missing)}: run `scripts/setup peers`.")
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < max(THREADS):
        raise SystemExit(f"The report needs Linux and {max(THREADS)} processors.")
    if options.quick:
        print(report_text.render(measure(1, ())))
        return

    split_page()  # fails now, and not after minutes
    measurements = measure(options.rounds, OTHER_SIZES)
    text = report_text.render(measurements)
    before, after = split_page()
    PAGE.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}", encoding="utf-8")
    report_chart.draw(measurements.peers, PAGE.with_name(report_text.CHART))
    print(text)


if __name__ == "__main__":
    main()

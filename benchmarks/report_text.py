"""The generated part of docs/performance.md, as Markdown."""

from __future__ import annotations

import os
import platform
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import bare_blas
import convolutions
import workloads
from peers import ROUND_SECONDS, Results, Row, spell
from turns import Times

CHART = "performance.svg"
SIZE_ROUNDS = 3  # the most at the other sizes, where a call can outlast a round
NAMES = {"paddle": "Paddle"}


@dataclass(frozen=True)
class Measurements:
    rounds: int
    peers: list[Results]  # for each thread count
    sizes: dict[int, Results]  # the kernels on one thread, by the side of their matrices
    blas: dict[int, Times]  # these three by thread count
    convolutions: dict[int, Times]
    jax: dict[int, Times]
    import_seconds: float
    import_bytes: float
    peak_bytes: dict[str, int]


def prose(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 118, break_on_hyphens=False)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in [headings, *rows])
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def judged(figure: str, met: bool) -> str:
    return figure if met else f"**{figure}, missed**"


def against_copy(row: Row) -> str:
    return f"{row.seconds['opwright'] / row.copy_seconds:.1f}" if row.copy_seconds else ""


def machine(versions: dict[str, str]) -> str:
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", info)
    vectors = "AVX-512" if "avx512f" in info else "AVX2" if "avx2" in info else "no AVX2"
    packages = ", ".join(f"{NAMES.get(name, name)} {each}" for name, each in versions.items())
    variables = [name for name in ("OPENBLAS_CORETYPE", "OPWRIGHT_CPU") if name in os.environ]
    settings = "".join(f" `{name}` was `{os.environ[name]}`." for name in variables)
    return prose(f"""
        The {"virtual " * ("hypervisor" in info)}machine has {len(os.sched_getaffinity(0))} cores of
        {model[1] if model else platform.machine()} ({vectors}).
        It runs Python {platform.python_version()}, {packages}, JAX {metadata.version("jax")} and
        {bare_blas.description()}.{settings}""")


def peers_table(runs: Sequence[Results]) -> str:
    def verdict(ratio: float, target: float) -> str:
        return judged(f"{ratio:.2f}", ratio >= target)

    first = runs[0]
    rows = [
        [
            same[0].work,
            *map(spell, same[0].seconds.values()),
            *(verdict(row.ratio, row.target) for row in same),
            f"{same[0].target:g}",
        ]
        for same in zip(*(run.rows for run in runs), strict=True)
    ]
    targets = [workloads.mean_target(run.threads) for run in runs]
    rows.append(
        [
            f"geometric mean of the last {len(workloads.KERNELS)}",
            *[""] * len(first.versions),
            *(verdict(run.kernel_mean, target) for run, target in zip(runs, targets, strict=True)),
            ", ".join(map(str, targets)),
        ]
    )
    names = [NAMES.get(name, name) for name in first.versions]
    return table(["Work", *names, *(f"Ratio, {threads(r.threads)}" for r in runs), "Target"], rows)


def sizes_table(sizes: dict[int, Results]) -> str:
    rows = {size: {row.work: row for row in run.rows} for size, run in sizes.items()}
    # At the usual size, the ratios are in the table of the peers.
    others = [size for size in sizes if size != workloads.SIZE]
    body = [
        [
            work,
            *(against_copy(rows[size][work]) for size in sizes),
            *(f"{rows[size][work].ratio:.2f}" for size in others),
        ]
        for work in workloads.KERNELS
    ]
    if others:
        means = (f"{sizes[size].kernel_mean:.2f}" for size in others)
        body.append(["geometric mean", *[""] * len(sizes), *means])
    headings = [*(f"Copies, {size}" for size in sizes), *(f"Ratio, {size}" for size in others)]
    return table(["Work", *headings], body)


def pair_table(heading: str, runs: dict[int, Times]) -> str:
    def ratio(seconds: dict[str, float]) -> str:
        ours, theirs = seconds.values()
        return f"{theirs / ours:.2f}"

    rows = [
        [work, *map(spell, seconds.values()), *(ratio(run[work]) for run in runs.values())]
        for work, seconds in runs[1].items()
    ]
    names = next(iter(runs[1].values()))
    return table([heading, *names, *(f"Ratio, {threads(count)}" for count in runs)], rows)


def footprint_table(m: Measurements) -> str:
    ours, theirs = m.peak_bytes["opwright"] / 1e6, m.peak_bytes["torch"] / 1e6
    milliseconds, megabytes = m.import_seconds * 1e3, m.import_bytes / 1e6
    return table(
        ["", "opwright", "Target"],
        [
            [
                "Peak resident memory in 20 steps of the large MLP, above the imported process",
                judged(f"{ours:.1f} MB", ours <= theirs),
                f"torch's {theirs:.1f} MB",
            ],
            [
                "Time of `import opwright` after NumPy, with bytecode cached",
                judged(f"{milliseconds:.0f} ms", milliseconds <= 30),
                "30 ms",
            ],
            [
                "Resident memory of that import",
                judged(f"{megabytes:.1f} MB", megabytes <= 15),
                "15 MB",
            ],
        ],
    )


def render(m: Measurements) -> str:
    side = workloads.SIZE
    rows, lookups = workloads.table_and_lookups(side)
    parts = [
        "## Method",
        prose(f"""
            All work is in float32. Each framework has its own process. Results are compared
            first; then the frameworks take turns for {m.rounds} round{"s" * (m.rounds > 1)} of
            at least {ROUND_SECONDS * 1e3:.0f} ms, and each keeps its best. Times are for one
            thread. A ratio is the other side's time over opwright's, so above 1 opwright is
            faster."""),
        machine(m.peers[0].versions),
        "## Beside torch and Paddle",
        f"![The ratios of the table below, on one thread and on two]({CHART})",
        prose(f"""
            Each ratio is to the faster peer. An MLP row is the loss and its gradients. The
            formula is `x + sin(a * x) ** 2 / a` on a million elements, with one `a` or 1,000.
            From the broadcast add on, the matrices are {side} x {side}; those of `matmul` are
            {side // 2} x {side // 2}, and the embedding makes {lookups:,} lookups in {rows:,}
            x 128."""),
        peers_table(m.peers),
        "## Against a plain copy, and at other sizes",
        prose(f"""
            On one thread, by the side of the matrices. "Copies" is opwright's time over that
            of NumPy copying as many bytes as the work must read and write, so lower is better.
            The other sides are odd, and the largest has ten times the elements; the embedding
            grows in step.
            They get {min(m.rounds, SIZE_ROUNDS)} of the rounds."""),
        sizes_table(m.sizes),
        "## Matrix products against bare OpenBLAS",
        prose("""
            `matmul` allocates its result and splits the work among opwright's threads. The
            bare call goes through ctypes to the same library, into an existing array, on
            OpenBLAS's threads."""),
        pair_table("Product", m.blas),
        "## Convolution",
        prose(f"""
            `conv2d` with both gradients, on {convolutions.BATCH} images in NCHW, padded by
            half a filter."""),
        pair_table("Layer", m.convolutions),
        "## Beside jitted JAX",
        "JAX compiles the forward and backward passes as one function. opwright runs them eagerly.",
        pair_table("Work", m.jax),
        "## Memory and import",
        footprint_table(m),
    ]
    return "\n\n".join(parts)

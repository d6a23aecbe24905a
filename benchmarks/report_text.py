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
    blas: dict[int, Times]  # these four by thread count
    convolutions: dict[int, Times]
    pooling: dict[int, Times]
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
    first = runs[0]
    rows = [
        [same[0].work, *map(spell, same[0].seconds.values()), *(f"{row.ratio:.2f}" for row in same)]
        for same in zip(*(run.rows for run in runs), strict=True)
    ]
    rows.append(
        [
            f"geometric mean of the last {len(workloads.KERNELS)}",
            *[""] * len(first.versions),
            *(f"{run.kernel_mean:.2f}" for run in runs),
        ]
    )
    names = [NAMES.get(name, name) for name in first.versions]
    return table(["Work", *names, *(f"Ratio, {threads(r.threads)}" for r in runs)], rows)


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


def pair_table(heading: str, runs: dict[int, Times], *, times: bool) -> str:
    """`times` is off where the table of the peers has one already: each figure stands once."""

    def ratio(seconds: dict[str, float]) -> str:
        ours, theirs = seconds.values()
        return f"{theirs / ours:.2f}"

    names = list(next(iter(runs[1].values()))) if times else []
    rows = [
        [work, *(spell(seconds[n]) for n in names), *(ratio(run[work]) for run in runs.values())]
        for work, seconds in runs[1].items()
    ]
    return table([heading, *names, *(f"Ratio, {threads(count)}" for count in runs)], rows)


def footprint(m: Measurements) -> str:
    ours, theirs = m.peak_bytes["opwright"] / 1e6, m.peak_bytes["torch"] / 1e6
    training = f"""
        Over 20 steps of the large MLP, resident memory peaks {ours:.1f} MB above that of the
        process after its imports. In torch it peaks {theirs:.1f} MB above."""
    importing = f"""
        `import opwright` takes {m.import_seconds * 1e3:.0f} ms and {m.import_bytes / 1e6:.1f} MB
        of resident memory, with NumPy already imported and bytecode cached."""
    return f"{prose(training)}\n\n{prose(importing)}"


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
            The same kernels on one thread. The number in each heading is the side of the
            matrices; the embedding grows with their area. The odd sides get
            {min(m.rounds, SIZE_ROUNDS)} of the rounds."""),
        prose("""
            "Copies" shows how near a kernel is to the speed of memory. It is opwright's time
            over that of NumPy copying as many bytes as the work must read and write, so lower
            is better. "Ratio" is to the faster peer, as above."""),
        sizes_table(m.sizes),
        "## Matrix products against bare OpenBLAS",
        prose("""
            `matmul` allocates its result and splits the work among opwright's threads. The
            bare call goes through ctypes to the same library, into an existing array, on
            OpenBLAS's threads."""),
        pair_table("Product", m.blas, times=False),
        "## Convolution",
        prose(f"""
            `conv2d` with both gradients, on {convolutions.BATCH} images in NCHW, padded by
            half a filter."""),
        pair_table("Layer", m.convolutions, times=True),
        prose(f"""
            Max pooling with its gradient, on {convolutions.BATCH} images. The 3 x 3 windows are
            padded by one. For NHWC, torch's tensors are `channels_last`."""),
        pair_table("Layer", m.pooling, times=True),
        "## Beside jitted JAX",
        prose("""
            These are rows of the first table. JAX compiles the forward and backward passes as
            one function, and opwright runs them eagerly."""),
        pair_table("Work", m.jax, times=False),
        "## Memory and import",
        footprint(m),
    ]
    return "\n\n".join(parts)

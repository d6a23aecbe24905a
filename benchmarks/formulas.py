"""Times formulas with named axes, forward with backward, beside torch.compile and jitted JAX.

Each peer keeps its best spelling. glibc keeps freed memory, so that no peer pays for page faults.
With --scans, it times recurrences, windows and segments, in place of rows.
With --scaling, it prints instead how time and memory grow at ten times the size.
"""

from __future__ import annotations

import argparse
import ctypes
import functools
import os
import re
import resource
from pathlib import Path
from typing import Any

import numpy as np

from formula_works import WORKS, Eager, Work
from peers import rounds_of
from scan_works import SCALED_SCANS, SCAN_WORKS
from turns import Builder, compare, fresh_process
from workloads import Call

KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
    "MALLOC_ARENA_MAX": "1",
}
MOST_SPELLINGS = 3
SCALED = {
    "rms_norm, rows of 1,024": lambda n: Work("rms_norm", ((4096 * n, 1024), (1024,)), 2),
    "rms_norm, rows of 4": lambda n: Work("rms_norm", ((1_000_000 * n, 4), (4,)), 2),
    "rms_norm, one row": lambda n: Work("rms_norm", ((4_000_000 * n,), (4_000_000 * n,)), 2),
    "kernel_sum, more of x": lambda n: Work("kernel_sum", ((4000 * n, 3), (4000, 3), (4000,)), 3),
    "kernel_sum, more of y": lambda n: Work(
        "kernel_sum", ((4000, 3), (4000 * n, 3), (4000 * n,)), 3
    ),
    **SCALED_SCANS,
}


def our_op(threads: int, work: Work) -> Any:
    import opwright

    opwright.set_num_threads(threads)
    return getattr(opwright.load(work.yaml), work.op)


def seed_for(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def alone(threads: int, work: Work) -> Call:
    import opwright

    op = our_op(threads, work)
    tensors = [
        opwright.tensor(
            x, work.dtype if x.dtype == np.float32 else None, requires_grad=i < work.trained
        )
        for i, x in enumerate(work.arrays())
    ]
    # A real call would leave buffers in the allocator's cache, and so hide some of the peak.
    metas = [opwright.ops.full(x.shape, 0, x.dtype, "meta") for x in tensors]
    seed = opwright.tensor(seed_for(op(*metas, *work.attributes).shape), work.dtype)

    def call() -> Any:
        out = op(*tensors, *work.attributes)
        return out, *opwright.grad([out], tensors[: work.trained], [seed])

    return call


def under_torch(spelling: int | None, threads: int, work: Work) -> Call | None:
    """With no spelling, our op through `wrap`."""
    import torch

    import opwright.torch

    if (spelling or 0) >= len(work.spellings(torch)):
        return None
    torch.compiler.reset()
    torch.set_num_threads(threads)
    dtype = getattr(torch, work.dtype)
    tensors = [torch.from_numpy(x) for x in work.arrays()]
    tensors = [x.to(dtype) if x.is_floating_point() else x for x in tensors]
    trained = [x.requires_grad_() for x in tensors[: work.trained]]
    if spelling is None:
        op = opwright.torch.wrap(our_op(threads, work))
    elif isinstance(plain := work.spellings(torch)[spelling], Eager):
        op = plain.function
    else:

        @torch.compile(dynamic=False, fullgraph=True)
        def op(*args: Any) -> Any:
            widened = (x.float() if getattr(x, "dtype", None) is dtype else x for x in args)
            return plain(*widened).to(dtype)

    seed = torch.from_numpy(seed_for(op(*tensors, *work.attributes).shape)).to(dtype)

    def call() -> Any:
        out = op(*tensors, *work.attributes)
        return out, *torch.autograd.grad(out, trained, seed)

    return call


def jitted(spelling: int, threads: int, work: Work) -> Call | None:
    import jax
    import jax.numpy as jnp

    if spelling >= len(work.spellings(jnp)):
        return None
    plain: Any = work.spellings(jnp)[spelling]
    arrays = [jnp.asarray(x, work.dtype if x.dtype == np.float32 else None) for x in work.arrays()]

    def op(*args: Any) -> Any:
        widened = (x.astype("float32") if x.dtype == work.dtype else x for x in args)
        return plain(*widened, *work.attributes).astype(work.dtype)

    @jax.jit
    def step(seed: Any, *args: Any) -> Any:
        count = work.trained
        out, pull_back = jax.vjp(lambda *trained: op(*trained, *args[count:]), *args[:count])
        return out, *pull_back(seed)

    seed = jnp.asarray(seed_for(jax.eval_shape(op, *arrays).shape), work.dtype)
    return lambda: jax.block_until_ready(step(seed, *arrays))


BUILDERS: dict[str, Builder] = {
    "alone": alone,
    "wrapped": functools.partial(under_torch, None),
    **{f"torch {i}": functools.partial(under_torch, i) for i in range(MOST_SPELLINGS)},
    **{f"jax {i}": functools.partial(jitted, i) for i in range(MOST_SPELLINGS)},
}


def print_ratios(works: dict[str, Work], dtype: str, threads: list[int], rounds: int) -> None:
    """Beside torch.compile, our op runs under torch too. Beside JAX, it runs alone."""
    works = {title: work._replace(dtype=dtype) for title, work in works.items()}
    tolerance = 1e-3 if dtype == "float32" else 2e-2
    runs = [compare(BUILDERS, works, count, rounds, tolerance) for count in threads]
    heads = [f"{peer}, {count}" for count in threads for peer in ("torch.compile", "JAX")]
    print(f"\n| In {dtype} | opwright | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 2)}")
    for title in works:
        ratios = [
            min(t for name, t in times[title].items() if peer in name) / times[title][ours]
            for times in runs
            for peer, ours in (("torch", "wrapped"), ("jax", "alone"))
        ]
        cells = " | ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {title} | {runs[0][title]['alone'] * 1e3:.3g} ms | {cells} |", flush=True)


def kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def memory_of_a_call(builder: Builder, work: Work) -> int | None:
    """Its peak above the inputs, in kB. A peer's first call does not count, as it may compile."""
    if (call := builder(1, work)) is None:
        return None
    if builder is not alone:
        call()
    ctypes.CDLL(None).malloc_trim(0)
    # This makes Linux forget the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    call()
    return kilobytes("VmHWM") - before


def print_memory(title: str, work: Work) -> None:
    """Of each peer's spellings, the one that needs least."""
    cells = []
    for peer in ("alone", "torch", "jax"):
        with fresh_process(1) as process:
            builders = [each for name, each in BUILDERS.items() if peer in name]
            found = [process.submit(memory_of_a_call, each, work).result() for each in builders]
        cells.append(f"{min(each for each in found if each is not None) / 1024:.0f} MB")
    print("\n| Peak memory above the inputs | opwright | torch | JAX |\n|---|---|---|---|")
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def time_and_memory(work: Work) -> tuple[float, int]:
    """The memory is the process's peak, tensors included, above that of its imports."""
    our_op(1, work)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rounds = rounds_of(alone(1, work))
    seconds = min(next(rounds) for _ in range(5))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def print_scaling(only: str) -> None:
    print("| Work | Time | At ten times the size | Memory | At ten times the size |")
    print("|---|---|---|---|---|")
    for title, sized in SCALED.items():
        if not re.search(only, title):
            continue
        found = []
        for factor in (1, 10):
            with fresh_process(1) as process:
                found.append(process.submit(time_and_memory, sized(factor)).result())
        (seconds, memory), (more_seconds, more_memory) = found
        print(
            f"| {title} | {seconds * 1e3:.3g} ms | {more_seconds / seconds:.1f} times "
            f"| {memory / 1024:.0f} MB | {more_memory / 1024:.0f} MB |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose title matches this")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"], help="for rows")
    parser.add_argument("--rounds", type=int, help="by default 12, or 5 for scans")
    parser.add_argument("--scans", action="store_true")
    parser.add_argument("--scaling", action="store_true")
    options = parser.parse_args()
    for each in (WORKS, SCAN_WORKS):
        our_op(1, next(iter(each.values())))
    if options.scaling:
        return print_scaling(options.only)
    listed = SCAN_WORKS if options.scans else WORKS
    works = {title: work for title, work in listed.items() if re.search(options.only, title)}
    for title, work in works.items():
        if work.op == "selective_scan":
            print_memory(title, work)
    os.environ.update(KEEP_FREED_MEMORY)
    rounds = options.rounds or (5 if options.scans else 12)
    for dtype in ["float32"] if options.scans else options.dtypes:
        print_ratios(works, dtype, options.threads, rounds)


if __name__ == "__main__":
    main()

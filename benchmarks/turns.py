"""Times several implementations of the same works, each in a process of its own, in turns."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from peers import rounds_of
from workloads import Call

# Takes the thread count and a work's description. Its call returns a sequence of arrays or tensors.
# It gives None for a work that it has no spelling of.
Builder = Callable[[int, Any], Call | None]
# Seconds for each call, by work and then by implementation.
Times = dict[str, dict[str, float]]

_MOST_COMPARED = 1 << 18
_rounds: Iterator[float]


def fresh_process(threads: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _confine, (threads,))


def _confine(threads: int) -> None:
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(threads)
    # JAX has no such variable, but starts a thread for each processor that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def _prepare(builder: Builder, threads: int, work: Any) -> list[np.ndarray] | None:
    global _rounds
    if (call := builder(threads, work)) is None:
        return None
    _rounds = rounds_of(call)
    return list(map(_as_array, call()))


def _as_array(result: Any) -> np.ndarray:
    if type(result).__module__ == "torch":
        result = result.float()
    array = np.array(result.detach().numpy() if hasattr(result, "detach") else result, np.float32)
    # Sending all of a large result would take longer than timing it.
    return array.ravel()[:: array.size // _MOST_COMPARED | 1]


def _time_a_round() -> float:
    return next(_rounds)


def compare(
    builders: Mapping[str, Builder],
    works: Mapping[str, Any],
    threads: int,
    rounds: int,
    tolerance: float = 1e-3,
) -> Times:
    """Checks that the results agree, and keeps each implementation's best round."""
    times: Times = {}
    with contextlib.ExitStack() as stack:
        processes = {name: stack.enter_context(fresh_process(threads)) for name in builders}
        for title, work in works.items():
            started = {
                n: processes[n].submit(_prepare, b, threads, work) for n, b in builders.items()
            }
            results = {name: found for name, each in started.items() if (found := each.result())}
            ours, *theirs = results.values()
            for other in theirs:
                for a, b in zip(ours, other, strict=True):
                    most = tolerance * np.abs(b).max()
                    np.testing.assert_allclose(a, b, rtol=tolerance, atol=most, err_msg=title)
            taken = [
                [processes[name].submit(_time_a_round).result() for name in results]
                for _ in range(rounds)
            ]
            times[title] = dict(zip(results, map(min, zip(*taken, strict=True)), strict=True))
    return times

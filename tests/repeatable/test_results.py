"""Results repeat bit for bit in another process, and the narrower vector loops agree with them."""

import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@functools.cache
def results(threads, **environment):
    tests = str(Path(__file__).parents[1])
    code = f"import sys; sys.path[0] = {tests!r}; from repeatable.results import main; main()"
    environment |= {"OPWRIGHT_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def differing(first, second, agree):
    assert first.keys() == second.keys()
    return [
        key
        for key in first
        if not all(
            (a.shape, a.dtype) == (b.shape, b.dtype) and agree(a, b)
            for a, b in zip(first[key], second[key], strict=True)
        )
    ]


@pytest.mark.parametrize("threads", [1, 3])
def test_another_run_gives_the_same_bits(threads):
    # glibc then fills fresh memory, which shows up a result that was never written.
    again = results(threads, MALLOC_PERTURB_="165")
    assert differing(results(threads), again, lambda a, b: a.tobytes() == b.tobytes()) == []


def within_rounding(a, b):
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    scale = np.abs(a[np.isfinite(a)]).max(initial=1)
    return np.allclose(a, b, rtol=0, atol=100 * np.finfo(a.dtype).eps * scale, equal_nan=True)


@pytest.mark.parametrize("level", ["avx2", "baseline"])
def test_narrower_loops_agree(level):
    assert differing(results(3), results(3, OPWRIGHT_CPU=level), within_rounding) == []

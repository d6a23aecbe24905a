"""Ranks divide the processors that they share."""

import sys

import pytest

from dist.launcher import launch

# Pretends that the machine has 64 processors, of which each rank may use those given.
PROGRAM = """
import os, sys
from mpi4py import MPI
import opwright
opwright.set_num_threads(16)
os.cpu_count = lambda: 64
os.sched_getaffinity = lambda _: set(range(*eval(sys.argv[1])[MPI.COMM_WORLD.rank]))
opwright._core.processor_quota = lambda: float(sys.argv[2])
import opwright.dist
print(opwright.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs affinity sets")
@pytest.mark.parametrize(
    ("sets", "quota", "counts"),
    [
        ([(0, 16), (0, 16)], "inf", [8, 8]),
        ([(0, 16), (16, 24)], "inf", [16, 8]),
        ([(0, 16), (12, 16)], "inf", [14, 2]),
        ([(0, 16), (16, 32)], "6", [3, 3]),
    ],
)
def test_ranks_share_their_affinity_sets_and_quota(sets, quota, counts):
    unset = {"OPWRIGHT_NUM_THREADS": "", "OMP_NUM_THREADS": ""}
    job = launch(2, "-c", PROGRAM, sets, quota, env=unset)
    assert list(map(int, job.stdout)) == counts

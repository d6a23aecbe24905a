"""The checks in on_ranks/, in few jobs, as each is slow to start. To run one by hand:

mpiexec -n 2 python -m pytest -xs tests/dist/on_ranks/moving.py
"""

import pytest

from dist.launcher import run_checks


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["moving", "rules", "writes", "features", "counts", "mistakes"])
def test_checks_pass_on_every_rank(name, ranks):
    run_checks(ranks, name, timeout=600)


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("names", ["agreement layers", "transport transformer accumulation"])
def test_checks_between_ranks_pass(names, ranks):
    run_checks(ranks, *names.split(), timeout=600)


def test_optimizers():
    run_checks(3, "optimizers", timeout=600)

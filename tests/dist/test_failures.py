"""A job ends, and says why, when one of its ranks fails or goes its own way."""

import subprocess
import sys

import pytest

from dist.launcher import launch

START = """\
import sys, opwright
from opwright import dist
x = dist.shard_tensor(opwright.tensor([1.0, 2.0, 3.0]), dist.Mesh(range(3)), [dist.Shard(0)])
"""


def job(*lines, check=False):
    return launch(3, "-c", START + "\n".join(lines), timeout=60, check=check)


@pytest.mark.parametrize("others", ["x.full()", "import time; time.sleep(600)"])
def test_an_uncaught_exception_ends_the_job_with_its_traceback(others):
    done = job("if dist.rank() == 1: raise KeyError('only here')", others)
    assert done.returncode != 0
    assert "On rank 1 of 3:\nTraceback" in done.stderr[1], done
    assert "KeyError: 'only here'" in done.stderr[1]


@pytest.mark.parametrize("before", ["", "x.full()"], ids=["first collective", "later one"])
@pytest.mark.parametrize("leave", ["sys.exit(1)", "raise SystemExit"])
def test_an_exit_on_one_rank_ends_those_that_wait_for_it(before, leave):
    done = job(before, f"if dist.rank() == 1: {leave}", "x.full()")
    assert done.returncode != 0
    assert "but rank 1 has exited" in done.stderr[2], done


def test_a_collective_on_one_rank_alone_ends_the_job():
    done = job("if dist.rank() == 0: print(x.full())")
    assert done.returncode != 0
    assert "every rank must make the same calls" in done.stderr[0], done
    assert 'File "<string>", line 4' in done.stderr[0]


def test_different_collectives_end_the_job():
    done = job("x.full()", "(x.sum() if dist.rank() == 2 else x).full()")
    assert done.returncode != 0
    assert "is in another collective" in "".join(done.stderr), done


def test_different_ops_end_the_job_even_if_they_move_nothing():
    done = job("(opwright.ops.exp if dist.rank() == 2 else opwright.ops.tanh)(x)")
    assert done.returncode != 0
    assert "every rank must make the same calls" in "".join(done.stderr), done


def test_collectives_on_two_threads_at_once_end_the_job():
    program = START.replace("range(3)", "range(2)") + (
        "import threading, time\n"
        "if dist.rank() == 1: time.sleep(600)\n"
        "threading.Thread(target=x.full).start()\n"
        "x.full()"
    )
    done = launch(2, "-c", program, timeout=60, check=False)
    assert done.returncode != 0
    assert "collectives on two threads" in done.stderr[0], done


def test_a_rank_that_nobody_needs_may_leave_early():
    done = job(
        "if dist.rank() == 1: sys.exit()",
        "y = dist.shard_tensor(opwright.tensor([1, 2]), dist.Mesh([2, 0]), [dist.Shard(0)])",
        "print(y.full().tolist())",
        check=True,
    )
    assert (done.stdout, done.stderr) == (["[1, 2]\n", "", "[1, 2]\n"], [""] * 3)


def test_messages_to_and_from_a_rank_that_exits():
    done = job(
        "from unittest import TestCase",
        "if dist.rank() == 1: dist.send(opwright.ops.full([1 << 20], 1, 'int32'), 0)",
        "if dist.rank() == 2: dist.send(opwright.tensor([1, 2]), 1)",
        "if dist.rank() > 0: sys.exit()",
        "print(dist.recv(1).sum().item())",
        "TestCase().assertRaisesRegex(RuntimeError, 'rank 1 has exited', dist.recv, 1)",
        "TestCase().assertRaisesRegex(RuntimeError, 'rank 1 has exited', dist.send, x.local(), 1)",
    )
    assert done.returncode != 0
    assert (done.stdout[0], done.stderr[0]) == (f"{1 << 20}\n", ""), done
    assert "not received 1 of the tensors that rank 2 sent it" in done.stderr[1], done


def test_a_program_may_finalize_mpi_itself():
    job("x.full()", "from mpi4py import MPI", "MPI.Finalize()", check=True)


def test_a_missing_mpi4py_gives_the_install_command():
    program = "import sys; sys.modules['mpi4py'] = None; import opwright.dist"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'opwright[dist]'" in done.stderr.splitlines()[-1]

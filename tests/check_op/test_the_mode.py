"""The runtime's mode for check_op belongs to one thread, and leaves nothing behind."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright
from opwright import _core, ops
from opwright.testing import check_op
from opwright.testing._conditions import Conditions
from samples import spread

X = spread(2, 3)


@pytest.mark.builds
def test_other_threads_and_later_calls_are_not_affected(planted):
    def observe():
        results = (planted.squared(opwright.tensor(X), f) for f in ("local index", "narrow"))
        return opwright.get_num_threads(), *(each.tolist() for each in results)

    before = observe()
    with ThreadPoolExecutor(1) as other, Conditions(parts=5, vector_level="baseline").applied():
        assert observe()[:2] != before[:2]
        assert other.submit(observe).result() == before
    assert observe() == before


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_it_ends_on_any_exit(error):
    def interrupted(x):
        raise error

    threads, mode = opwright.get_num_threads(), _core.mode()
    opwright.set_num_threads(7)
    try:
        with pytest.raises(error):
            check_op(ops.tanh, X, reference=interrupted)
        assert (opwright.get_num_threads(), _core.mode()) == (7, mode)
    finally:
        opwright.set_num_threads(threads)


@pytest.mark.builds
def test_each_thread_hears_of_its_own_faults(planted):
    def outcome(fault):
        try:
            check_op(planted.squared, X, fault, order=1)
        except AssertionError as failure:
            return str(failure)

    faults = ["", "read after x", "", "write before x_grad"] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, faults)) == [outcome(each) for each in faults]


def test_more_tensors_than_can_be_guarded_still_work():
    with Conditions().applied():
        tensors = [ops.full([1], i, "int64") for i in range(9000)]
    assert np.concatenate(tensors).tolist() == list(range(9000))


def test_a_real_crash_still_reaches_faulthandler():
    code = """
import ctypes, resource, numpy
from opwright import ops, testing
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
testing.check_op(ops.tanh, numpy.ones(2), reference=lambda x: ctypes.string_at(8))
"""
    command = [sys.executable, "-X", "faulthandler", "-c", code]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    # AddressSanitizer makes an exit status of the signal.
    assert run.returncode in (-signal.SIGSEGV, 1)
    assert "Fatal Python error: Segmentation fault" in run.stderr

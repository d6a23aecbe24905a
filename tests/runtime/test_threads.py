import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from opwright import ops


@pytest.fixture
def threads():
    before = opwright.get_num_threads()
    yield opwright.set_num_threads
    opwright.set_num_threads(before)


def run(program, **environment):
    command = [sys.executable, "-c", f"import opwright; from opwright import ops\n{program}"]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def step():
    rng = np.random.default_rng(0)
    x, w, b = (
        opwright.tensor(rng.normal(size=shape), requires_grad=True)
        for shape in [(401, 203), (203, 307), (307,)]
    )
    loss = (ops.softmax(ops.tanh(x @ w / 10) * b, 0).T.contiguous() ** 2).sum()
    return [each.numpy() for each in (loss, *opwright.grad(loss, [x, w, b]))]


def test_threads_change_no_result_beyond_rounding(threads):
    threads(1)
    alone = step()
    threads(3)
    for expected, first, second in zip(alone, step(), step(), strict=True):
        assert_allclose(first, expected, rtol=1e-9, atol=1e-15)
        assert_array_equal(first, second)


def test_thread_count():
    assert run("print(opwright.get_num_threads())", OPWRIGHT_NUM_THREADS="5") == "5"
    with pytest.raises(ValueError, match="set_num_threads"):
        opwright.set_num_threads(0)


def test_python_threads_share_a_leaf_and_not_a_mode():
    weight = opwright.tensor(np.ones(100_000), requires_grad=True)

    def work(_):
        (weight * weight).sum().backward()

    with opwright.no_grad(), ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert (weight.grad.numpy() == 80).all()


def test_a_forked_child_can_compute():
    program = """
import os, warnings
warnings.simplefilter("ignore")
x = ops.full([500, 500], 1.0)
(x @ x).sum()
if os.fork() == 0:
    os._exit(0 if (x @ x).mean().item() == 500 else 1)
print(os.wait()[1])
"""
    assert run(program, OPWRIGHT_NUM_THREADS="2") == "0"


def test_exit_is_clean_with_live_tensors_and_a_busy_thread():
    program = """
import threading
x = opwright.tensor([1.0], requires_grad=True)
kept = [x, ops.tanh(x), x.numpy(), opwright.schema(ops.add)]
started = threading.Event()
def work():
    while True:
        ops.exp(ops.full([300_000], 1.0))
        started.set()
"""
    assert run(program) == ""
    busy = program + "threading.Thread(target=work, daemon=True).start(); started.wait()"
    command = [sys.executable, "-c", f"import opwright; from opwright import ops\n{busy}"]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 0


def test_an_impossible_size_raises():
    for shape in ([2**62, 4], [2**50], [-1], [1] * 65):
        with pytest.raises((MemoryError, ValueError), match="full: "):
            ops.full(shape, 0.0)

import ctypes
import os
import platform
import shutil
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
    env = {name: value for name, value in (os.environ | environment).items() if value is not None}
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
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


def default_thread_count(**environment):
    unset = {"OPWRIGHT_NUM_THREADS": None, "OMP_NUM_THREADS": None}
    return int(run("print(opwright.get_num_threads())", **unset | environment))


def test_the_limits_of_openmp_are_honoured():
    assert default_thread_count(OMP_NUM_THREADS="1") == 1
    assert default_thread_count(OMP_NUM_THREADS="7,2") == 7
    assert default_thread_count(OMP_NUM_THREADS="7", OPWRIGHT_NUM_THREADS="3") == 3
    assert default_thread_count(OMP_THREAD_LIMIT="1") == 1


@pytest.mark.parametrize(
    ("group", "files", "count"),
    [
        ("0::/a/b", {"a/b/cpu.max": "100000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "30000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "200000 100000", "a/cpu.max": "max 100000"}, 2),
        (
            "3:cpu,cpuacct:/outside",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "50000"},
            1,
        ),
    ],
)
def test_a_quota_of_the_control_group_is_honoured(tmp_path, group, files, count):
    start = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*start, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two processors")
    for name, text in {**files, "groups": group}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    script = """
mount --bind "$0" /sys/fs/cgroup
mount --bind "$0/groups" /proc/$$/cgroup
unset OPWRIGHT_NUM_THREADS OMP_NUM_THREADS
exec "$1" -c "import opwright; print(opwright.get_num_threads())"
"""
    assert int(subprocess.check_output([*start, script, tmp_path, sys.executable])) == count


@pytest.mark.skipif(sys.platform != "linux", reason="pins threads, and reads /proc")
def test_threads_that_wait_for_one_core_give_way_and_change_no_result():
    # Waiting threads spin, so each loop that is shared costs the caller the core at least once.
    program = """
import os, resource
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
e = ops.uniform([500, 500], "float32", 0, 1, 1)
before = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
results = {(e * e + e).sum().item() for _ in range(300)}
print(len(results), resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw - before)
"""
    output = run(program, OPWRIGHT_NUM_THREADS="2", OMP_WAIT_POLICY="active")
    results, switches = map(int, output.split())
    assert results == 1 and switches < 300


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the SSE control word")
def test_threads_follow_their_callers_float_mode_and_keep_none():
    program = """
import ctypes, numpy as np
tiny = opwright.tensor(np.full(2**20, 1e-39, "float32"))[::-1]
c = ctypes.CDLL("libm.so.6")
mode = (ctypes.c_uint * 2)()
def count_with(flags):
    c.fegetmode(mode)
    mode[1] = mode[1] & ~0x8040 | flags
    c.fesetmode(mode)
    return (tiny > 0).sum().item()
print(count_with(0x8040), count_with(0), count_with(0x8040))
"""
    assert run(program, OPWRIGHT_NUM_THREADS="2") == f"0 {2**20} 0"


def test_more_threads_than_openblas_has_buffers():
    program = """
opwright.set_num_threads(700)
x, y = ops.full([5600, 1500], 1.0, "float64"), ops.full([1500, 1500], 1.0, "float64")
print((x @ y).mean().item())
"""
    assert run(program, OPENBLAS_CORETYPE="Haswell", OMP_WAIT_POLICY="passive") == "1500.0"


def test_a_fork_waits_for_products_in_openblas():
    # A child that inherits a call under way may inherit its lock. Here it would see half a result.
    program = """
import ctypes, os, threading, time, warnings, numpy as np
warnings.simplefilter("ignore")
x = ops.full([2000, 2000], 1.0, "float64")
stale = ops.full([2000, 2000], -1.0, "float64")
address = stale.numpy().ctypes.data
watched = np.ctypeslib.as_array((ctypes.c_double * stale.size).from_address(address))
del stale  # The product takes over its buffer.
results = []
thread = threading.Thread(target=lambda: results.append(x @ x))
thread.start()
while watched[0] == -1 and thread.is_alive():
    time.sleep(0.001)
if os.fork() == 0:
    os._exit(0 if (watched == 2000).all() else 1)
print(os.wait()[1])
thread.join()
"""
    if hasattr(ctypes.CDLL(None), "__asan_init"):
        pytest.skip("AddressSanitizer does not reuse buffers")
    assert run(program, OPWRIGHT_NUM_THREADS="1", OPENBLAS_CORETYPE="Haswell") == "0"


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

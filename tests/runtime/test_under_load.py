"""Long runs, many threads, forks, Ctrl-C and very large tensors."""

import ctypes
import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright
from ops.allocations import needs_plain_memory
from opwright import ops

START = """
import os, signal, threading, time, warnings
import numpy as np
import opwright
from opwright import ops
warnings.filterwarnings("ignore", ".*fork")
def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
"""


def run(program):
    environment = os.environ | {"OPWRIGHT_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    command = [sys.executable, "-c", START + program]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


class Double(opwright.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        assert len(ctx.saved_tensors) == 1
        return gradient * 2


@needs_plain_memory
def test_memory_is_flat_over_100_000_training_steps():
    program = """
rng = np.random.default_rng(0)
x = opwright.tensor(rng.normal(size=(16, 8)), "float32")
w, v = (opwright.tensor(rng.normal(size=s), "float32", requires_grad=True) for s in [(8, 12), 12])
def train(steps):
    for step in range(steps):
        hidden = ops.tanh(x @ w)
        hidden.register_hook(lambda gradient: None)
        loss = (((hidden * v).sum(1) - x[:, 0]) ** 2).mean()
        if step % 10 == 0:
            opwright.grad(loss, w, create_graph=True)
            loss.numpy()
        loss.backward()
        with opwright.no_grad():
            for each in (w, v):
                each -= 0.01 * each.grad
                each.grad = None
    return loss.item()
first, before = train(1000), resident()
assert train(100_000) < first
print(resident() - before)
"""
    # The smallest block, if lost once a step, would make 3 MB.
    assert int(run(program)) < 500_000


GRAPHS = {
    "saves its input": lambda x, w: x * w,
    "saves its output": lambda x, w: ops.exp(x * w),
    "in place": lambda x, w: ops.tanh_(x * w),
    "Function": lambda x, w: Double.apply(x * w),
    "gradient": lambda x, w: opwright.grad(ops.tanh(x * w).sum(), w, create_graph=True),
    "hooked": lambda x, w: (y := x * w, y.register_hook(lambda g: g * x), y.retain_grad()),
    "deep": lambda x, w: sum([w] * 200_000, x * w),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_dropped_graph_is_freed_without_the_collector(name):
    array, weight = np.ones(3), opwright.tensor(np.ones(3), requires_grad=True)
    alive = weakref.ref(array)
    gc.disable()
    try:
        graph = GRAPHS[name](opwright.from_dlpack(array), weight)
        del array
        assert alive() is not None
        del graph
        assert alive() is None
    finally:
        gc.enable()


@pytest.fixture
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


# Only the larger size lets go of the interpreter's lock inside a kernel.
@pytest.mark.parametrize("size", [8, 70_000])
def test_threads_train_on_shared_leaves_and_a_shared_graph(size, frequent_switches):
    weight = opwright.tensor(np.ones(size), requires_grad=True)
    shared = Double.apply(weight * weight)
    shared.retain_grad()

    def work(step):
        with shared.register_hook(lambda gradient: gradient * 1):
            loss = (shared * step).sum()
            (slope,) = opwright.grad(loss, weight, create_graph=True)
            assert (slope.numpy() == 4 * step).all()
            loss.backward(retain_graph=True)
        # Other threads are adding to it in place.
        assert weight.grad.numpy().min() >= 4 * step

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(100)))
    assert_array_equal(shared.grad.numpy(), sum(range(100)))
    assert_array_equal(weight.grad.numpy(), 4 * sum(range(100)))


def test_passes_that_race_to_free_one_graph_succeed_or_raise(frequent_switches):
    def attempt(loss, weight):
        try:
            return opwright.grad(loss, weight)[0].numpy()
        except RuntimeError as error:
            assert "retain_graph" in str(error)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(30):
            weight = y = opwright.tensor(np.full(100_000, 1.0), requires_grad=True)
            for _ in range(5):
                y = ops.softmax(y, 0) * 0 + y * y
            for result in pool.map(attempt, [y.sum()] * 3, [weight] * 3):
                if result is not None:
                    assert_allclose(result, 32)


FORKS = """
def compute():
    x = ops.full([300, 300], 1.0)
    x.requires_grad = True
    x.register_hook(lambda gradient: None)
    (x @ x).sum().backward()
    assert x.grad.mean().item() == 600
def fork():
    if (child := os.fork()) == 0:
        signal.alarm(200)
        compute()
        with opwright.profile() as inner:
            compute()
        os._exit(0 if inner.events else 1)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_child_computes_when_forked_after_threads_or_in_a_profile():
    program = """
thread = threading.Thread(target=compute)
thread.start()
thread.join()
fork()
with opwright.profile():
    compute()
    fork()
    compute()
"""
    run(FORKS + program)


def test_a_child_computes_when_forked_while_other_threads_do():
    program = """
done = threading.Event()
big = opwright.tensor(np.ones(300_000), requires_grad=True)
def accumulate():
    while not done.is_set():
        big.sum().backward()
def multiply():
    while not done.is_set():
        with opwright.profile():
            compute()
threads = [threading.Thread(target=each) for each in (accumulate, multiply)]
for thread in threads:
    thread.start()
try:
    for _ in range(20):
        fork()
finally:
    done.set()
for thread in threads:
    thread.join()
"""
    run(FORKS + program)


@pytest.mark.parametrize("depth", [6, 40])
def test_ctrl_c_stops_a_backward_pass_and_changes_no_leaf(depth):
    # The signal comes from another thread, which first gets the lock inside a gradient's kernel.
    program = f"""
import sys
signal.signal(signal.SIGINT, signal.default_int_handler)
x = y = opwright.tensor(np.eye(500), "float32", requires_grad=True)
for _ in range({depth}):
    y = y @ x
loss, start = y.sum(), threading.Event()
def interrupt():
    start.wait()
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
threading.Thread(target=interrupt).start()
sys.setswitchinterval(100)
try:
    with opwright.profile() as profile:
        start.set()
        loss.backward()
except KeyboardInterrupt:
    assert x.grad is None
    print(sum(event.name == "matmul_grad" for event in profile.events))
(x * 3).sum().backward()
assert x.grad.mean().item() == 3
"""
    assert int(run(program)) < depth


def skip_unless_free(gibibytes):
    lines = Path("/proc/meminfo").read_text().splitlines()
    free = 1024 * int(next(line for line in lines if "MemAvailable" in line).split()[1])
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else "max"
    if (free if text == "max" else min(free, int(text))) < gibibytes << 30:
        pytest.skip(f"needs {gibibytes} GiB of free memory")


ROWS, COLUMNS = 2**15 + 1, 2**16 + 1
HUGE, FAR = ROWS * COLUMNS, 2**31 + 5


@needs_plain_memory
def test_more_than_2_to_the_31_elements_are_sliced():
    skip_unless_free(gibibytes=4)
    x = ops.full([HUGE], 1, "uint8")
    x[FAR] = 7
    x[-2:] = opwright.tensor([2, 3], "uint8")
    assert x.size == x.numpy().size == HUGE
    assert x[FAR - 1 : FAR + 2].tolist() == [1, 7, 1]
    assert x[5 :: 2**31].tolist() == [1, 7]
    assert x[::-1][:3].tolist() == [3, 2, 1]
    assert ops.gather(x, opwright.tensor([FAR, HUGE - 1]), 0).tolist() == [7, 3]
    assert ops.argmax(x, 0).item() == FAR
    assert x.sum().item() == HUGE + 9
    table = x.reshape(ROWS, COLUMNS)
    assert table[:, -1].sum().item() == ROWS + 2
    assert table.T[-2:, -1].contiguous().tolist() == [2, 3]


@needs_plain_memory
def test_more_than_2_to_the_31_elements_are_summed():
    skip_unless_free(gibibytes=10)
    # Pages of zeros that are only read cost little time or memory.
    array = np.zeros(HUGE, "float32")
    by_row, by_column = np.zeros(ROWS), np.zeros(COLUMNS)
    for bit, position in enumerate([0, 2**30, 2**31 - 1, 2**31, FAR, HUGE - 1]):
        array[position] = 2**bit
        by_row[position // COLUMNS] += 2**bit
        by_column[position % COLUMNS] += 2**bit
    x = opwright.from_dlpack(array)
    assert x.sum().item() == 63
    assert x[1:].mean().item() == pytest.approx(62 / (HUGE - 1), rel=1e-6)
    assert_array_equal(x.reshape(ROWS, COLUMNS).sum(1).numpy(), by_row)
    assert_array_equal(x.reshape(ROWS, COLUMNS).sum(0).numpy(), by_column)


@pytest.mark.parametrize("axis", [(0,), (1,), (2,), (0, 2), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_a_large_narrow_tensor_is_summed_in_pieces(axis, dtype):
    array = np.random.default_rng(0).integers(0, 3, (17, 1001, 513)).astype(dtype)
    wide = "int64" if dtype == "uint8" else "float32"
    found = opwright.from_dlpack(array).sum(axis, wide).numpy()
    assert_array_equal(found, array.sum(axis, "int64"))


def tall(size):
    return ops.expand(ops.full([1, 1], 1.0), [size, 1])


IMPOSSIBLE = {
    "bytes overflow": lambda: ops.full([2**61], 0.0, "float64"),
    "elements overflow": lambda: ops.full([2**32, 2**32], 0.0),
    "beyond 64 bits": lambda: ops.full([2**64], 0.0),
    "broadcast": lambda: tall(2**24) + tall(2**24).T,
    "broadcast overflows": lambda: tall(2**40) * tall(2**40).T,
    "matmul": lambda: tall(2**24) @ tall(2**24).T,
    "contiguous": lambda: tall(2**48).contiguous(),
    "concat": lambda: ops.concat([tall(2**48)] * 2, 0),
    "cast": lambda: ops.cast(tall(2**48), "float64"),
    "from NumPy": lambda: opwright.tensor(np.broadcast_to(1.0, [2**48])),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_size_raises(name):
    with pytest.raises((MemoryError, ValueError)):
        IMPOSSIBLE[name]()


@pytest.mark.parametrize("size", [1, 3, 8, 100, 384, 385, 448, 449, 512, 513, 5000])
def test_the_sanitizer_watches_both_ends_of_a_buffer(size):
    is_poisoned = getattr(ctypes.CDLL(None), "__asan_address_is_poisoned", None)
    if not is_poisoned:
        pytest.skip("needs scripts/sanitize")
    x = ops.full([size], 1, "uint8")
    start = x.numpy().ctypes.data
    found = [is_poisoned(ctypes.c_void_p(start + at)) for at in (-8, -1, 0, size - 1, size)]
    assert found == [1, 1, 0, 0, 1]
    del x
    assert is_poisoned(ctypes.c_void_p(start))

"""Times CSR times dense beside torch and SciPy, and then with ten times the stored elements.

The matrix is square, with 10 entries in each row, and the dense operand has 64 float32 columns.
Backward computes both gradients. Times are the best CPU time on one thread. Memory is how far the
first forward and backward raise the peak of a fresh process, and needs Linux.
"""

from __future__ import annotations

import multiprocessing
import re
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import opwright
from opwright import ops

ROWS = 100_000
ENTRIES = 10
COLUMNS = 64
ROUNDS = 5


def operands(rows: int, entries: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """The matrix, the dense operand and the incoming gradient."""
    rng = np.random.default_rng(0)
    # One entry in each band of a row, so that none repeats.
    band = rows // entries
    columns = rng.integers(band, size=(rows, entries)) + band * np.arange(entries)
    values = rng.random(rows * entries, np.float32)
    parts = values, columns.ravel(), entries * np.arange(rows + 1)
    dense, seed = rng.random((2, rows, COLUMNS), np.float32)
    return scipy.sparse.csr_array(parts, (rows, rows)), dense, seed


def our_steps(matrix: Any, dense: np.ndarray, seed: np.ndarray) -> list[Callable[[], Any]]:
    """Forward, and forward with backward."""
    opwright.set_num_threads(1)
    x, y, grad = opwright.sparse.from_scipy(matrix), *map(opwright.from_dlpack, (dense, seed))
    x.requires_grad = y.requires_grad = True
    return [
        lambda: ops.sparse_matmul(x, y),
        lambda: opwright.grad([ops.sparse_matmul(x, y)], [x, y], [grad]),
    ]


def torch_steps(matrix: Any, dense: np.ndarray, seed: np.ndarray) -> list[Callable[[], Any]]:
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Sparse")
    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    x = torch.sparse_csr_tensor(*parts, matrix.shape).requires_grad_()
    y, grad = torch.from_numpy(dense).requires_grad_(), torch.from_numpy(seed)
    # With a reduction named, torch takes its fastest path.
    return [
        lambda: torch.sparse.mm(x, y, "sum"),
        lambda: torch.autograd.grad([torch.sparse.mm(x, y, "sum")], [x, y], [grad]),
    ]


def best_milliseconds(steps: list[Callable[[], Any]]) -> np.ndarray:
    """The steps take turns, so that all meet the same noise."""
    timers = [timeit.Timer(step, timer=time.process_time) for step in steps]
    return 1e3 * np.min([[timer.timeit(1) for timer in timers] for _ in range(ROUNDS)], axis=0)


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def cost(rows: int, entries: int) -> tuple[float, float]:
    """Milliseconds and megabytes of forward with backward."""
    step = our_steps(*operands(rows, entries))[1]
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_megabytes()
    step()
    memory = peak_megabytes() - before
    return best_milliseconds([step])[0], memory


def compare() -> None:
    matrix, dense, seed = operands(ROWS, ENTRIES)
    ours, theirs = our_steps(matrix, dense, seed), torch_steps(matrix, dense, seed)
    np.testing.assert_allclose(ours[0]().numpy(), matrix @ dense, rtol=1e-4)
    (x_grad, y_grad), (their_x_grad, their_y_grad) = ours[1](), theirs[1]()
    np.testing.assert_allclose(x_grad.values().numpy(), their_x_grad.values(), rtol=1e-4)
    np.testing.assert_allclose(y_grad.numpy(), their_y_grad, rtol=1e-4)
    times = best_milliseconds([*ours, *theirs, lambda: matrix @ dense])
    print("| | opwright | torch | ratio | SciPy |\n|---|---|---|---|---|")
    for i, (name, scipy_time) in enumerate(
        [("forward", f"{times[4]:.1f} ms"), ("forward with backward", "")]
    ):
        mine, peer = times[i], times[i + 2]
        print(f"| {name} | {mine:.1f} ms | {peer:.1f} ms | {mine / peer:.2f} | {scipy_time} |")


def scale() -> None:
    """More rows also make the dense operands ten times as large, and they then leave the cache."""
    sizes = [(ROWS, ENTRIES), (ROWS, 10 * ENTRIES), (10 * ROWS, ENTRIES)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        costs = np.array(pool.starmap(cost, sizes, chunksize=1))
    print("\n| rows | entries in each | forward with backward | memory |\n|---|---|---|---|")
    for (rows, entries), each in zip(sizes, costs, strict=True):
        slower, larger = each / costs[0]
        cells = f"{each[0]:.0f} ms ({slower:.1f}x) | {each[1]:.0f} MB ({larger:.1f}x)"
        print(f"| {rows:,} | {entries} | {cells} |")


if __name__ == "__main__":
    compare()
    scale()

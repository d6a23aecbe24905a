"""Products copy no whole operand or result, and addmm_ writes straight to its target."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ops.against_numpy import TOLERANCES
from ops.allocations import bytes_allocated, needs_plain_memory
from opwright import ops, tensor

# Views of a 40 x 40 matrix, each 12 x 12.
VIEWS = {
    "rows": lambda x: x[:12, :12],
    "columns": lambda x: x[:12, :12].T,
    "shifted": lambda x: x[3:15, 5:17],
    "spaced": lambda x: x[:24:2, :36:3],
    "reversed": lambda x: x[11::-1, 11::-1],
}


def whole_numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(float)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("beta", [0, 1, 2])
def test_addmm_in_place_allocates_nothing(dtype, view, beta):
    whole, a, b = whole_numbers(40, 40), whole_numbers(12, 17), whole_numbers(17, 12)
    base, x, y = (tensor(each, dtype) for each in (whole, a, b))
    target = view(base)
    assert bytes_allocated(lambda: ops.addmm_(target, x, y, beta, -1)) == 0
    view(whole)[...] = beta * view(whole) - a @ b
    assert_array_equal(base.numpy(), whole)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("target", VIEWS.values(), ids=VIEWS)
def test_addmm_in_place_may_overlap_its_operands(dtype, target):
    for left in VIEWS.values():
        for right in VIEWS.values():
            whole = whole_numbers(40, 40)
            base = tensor(whole, dtype)
            ops.addmm_(target(base), left(base), right(base))
            target(whole)[...] += left(whole) @ right(whole)
            assert_array_equal(base.numpy(), whole)


def test_addmm_in_place_may_be_its_operands_over_many_blocks():
    a = whole_numbers(600, 600)
    x = tensor(a, "float32")
    assert_array_equal(ops.addmm_(x, x, x).numpy(), a + a @ a)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_products_allocate_their_results_alone(dtype):
    m, k, n = 200, 300, 100
    x, w, g = (ops.full(shape, 1, dtype) for shape in [(m, k), (k, n), (m, n)])
    bias, total = ops.full([n], 1, dtype), ops.full([k, n], 0, "float32")
    batch, weights = ops.reshape(x, [2, 2, 50, k]), ops.full([2, k, n], 1, dtype)
    batch_grad = ops.reshape(g, [2, 2, 50, n])
    both = m * k + k * n
    for call, halves in [
        (lambda: ops.matmul(x, w), m * n),
        (lambda: ops.matmul_grad(x, w, g, False, False), both),
        (lambda: ops.matmul_grad(batch, weights, batch_grad, False, False), both + k * n),
        (lambda: ops.addmm(bias, x, w), m * n),
        (lambda: ops.addmm_grad(bias, x, w, g, 1, 1), both),
        (lambda: ops.fused_gemm_epilogue(x, w, bias, False, False, "gelu"), 2 * m * n),
        (lambda: ops.fused_gemm_epilogue_grad(x, w, None, g, False, False, "none"), both),
        (lambda: ops.fused_gemm_epilogue_grad(x, w, g, g, False, False, "gelu"), both + m * n),
        (lambda: ops.fused_linear_param_grad_add(x, g, total, None), 2 * k * n),
    ]:
        # The rest is a few vectors, for the bias.
        assert 0 <= bytes_allocated(call) - 2 * halves < 8000


PEAK = r"""
import re
from opwright import ops

def peak():
    return int(re.search(r"VmHWM:\s+(\d+)", open("/proc/self/status").read())[1]) * 1024

def product(m, k, n, dtype):
    return [ops.full(shape, 1, dtype) for shape in [(m, n), (m, k), (k, n)]]

sizes = [(3000, 9, 3000), (9, 3000, 3000), (1, 3000, 3000)]
calls = [product(*each, "bfloat16") for each in sizes]
before = peak()
for arguments in calls:
    ops.addmm_(*arguments)
print(peak() - before)
"""


@needs_plain_memory
def test_working_memory_is_a_few_panels():
    settings = os.environ | {"OPWRIGHT_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", PEAK], capture_output=True, text=True, env=settings
    )
    assert done.returncode == 0, done.stderr
    # The largest matrix has 18 MB, and a float32 copy would have twice that.
    assert int(done.stdout) < 9e6

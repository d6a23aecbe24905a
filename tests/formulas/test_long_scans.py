"""Recurrences whose tiles are large enough to be taken a chunk of steps at a time."""

import subprocess
import sys

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import opwright
from formulas.interpreter import Formula
from formulas.orders import normal
from gradients import evaluate

pytestmark = pytest.mark.builds
SHAPES = "x[t, d], y[t, n], w[k], h[t, d, n], "
DECAYING = "0.9 * h[t - 1, d, n] + x * y * mean(w, k)"
EACH_STEP = "sum(h * y, n)"
# The other shapes, and the steps.
OPS = {
    "linear_attention": ("out[t, d]", {"h": DECAYING, "out": EACH_STEP}),
    "last_state": ("out[d, n]", {"h": DECAYING, "out": "sin(h[len(t) - 1, d, n])"}),
    "first_state": ("out[d, n]", {"h": DECAYING, "out": "sin(h[0, d, n])"}),
    "pooled": ("out[d, n]", {"h": DECAYING, "out": "tanh(mean(h, t)) + amax(h, t)"}),
    "centred": ("out[t, d]", {"h": DECAYING, "out": "sum((h - mean(h, t)) * y, n)"}),
    "looking_ahead": ("out[t, d]", {"h": DECAYING, "out": "sum(h[t + 1, d, n] * y, n)"}),
    "two_lags_backwards": (
        "out[t, d]",
        {
            "h": "tanh(h[t + 1, d, n] / 2 + x * y) + sum(w, k) / 9 * h[t + 3, d, n]",
            "out": EACH_STEP,
        },
    ),
    "window": (
        "out[t, d]",
        {"h": "sin(sum(w * h[t - 1 - k, d, n], k) / 9 + x * y)", "out": EACH_STEP},
    ),
    "delta_rule": (
        "out[t, d]",
        {
            "before": "0.9 * h[t - 1, d, n]",
            "h": "before + y * (x * sum(w, k) - mean(before * y, n))",
            "out": EACH_STEP,
        },
    ),
    "both_ways": (
        "g[t, d, n], out[t, d]",
        {"h": DECAYING, "g": "tanh(g[t + 1, d, n] / 2 + h)", "out": "sum(g * h, n)"},
    ),
}
ENTRIES = {
    name: {"op": name, "args": "(Tensor x, Tensor y, Tensor w)", "output": "Tensor(out)"}
    | {"shapes": SHAPES + shapes, "formula": steps, "backward": "auto"}
    for name, (shapes, steps) in OPS.items()
}
TEXT = yaml.safe_dump([*ENTRIES.values()], sort_keys=False)


@pytest.fixture(scope="module")
def library():
    return opwright.load(TEXT)


# The last chunk is one step long, or the rows are shorter than a vector.
@pytest.mark.parametrize(("t", "d", "n"), [(321, 35, 128), (2500, 150, 3)])
@pytest.mark.parametrize("name", OPS)
def test_against_the_interpreter_and_the_composite_rule(library, name, t, d, n):
    inputs = {"x": normal(t, d), "y": normal(t, n, seed=1), "w": normal(3, seed=2)}
    expected = Formula(ENTRIES[name])(inputs).outputs["out"]
    call = getattr(library, name), inputs.values(), normal(*expected.shape, seed=3)
    _, *gradients = evaluate(*call, dtype="float64", path="rule")
    for ours, theirs in zip(evaluate(*call, dtype="float64"), [expected, *gradients], strict=True):
        assert_allclose(ours, theirs, 0, 1e-11 * np.abs(theirs).max())


PEAK = """
import re, sys, numpy as np, opwright

def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024

op, (t, d, n) = getattr(opwright.load(sys.argv[1]), sys.argv[2]), (20_000, 32, 64)
opwright.set_num_threads(2)
arrays = [np.full(shape, 0.01, "float32") for shape in [(t, d), (t, n), 3]]
tensors = [opwright.tensor(each, requires_grad=True) for each in arrays]
before = peak()
op(*tensors).sum().backward()
print((peak() - before) / (4 * t * d * n))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", ["linear_attention", "last_state", "window", "delta_rule"])
def test_one_long_sequence_never_holds_its_whole_state(library, name):
    run = subprocess.run([sys.executable, "-c", PEAK, TEXT, name], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert float(run.stdout) < 0.5

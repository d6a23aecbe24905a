"""Recurrences that are spelt in rare ways, or that have steps which no output uses."""

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import opwright
import opwright.testing
from formulas.interpreter import Formula
from formulas.orders import derivatives, normal
from gradients import both_paths, evaluate
from opwright import tensor

pytestmark = pytest.mark.builds
MIXING = "x[b, t, s], w[s, j], out[b, t, s], j = s"
WINDOW = "x[t, s], w[k], out[t, s]"
MASKED = "x[b, t, d], a[b, t, d], keep[b, t], "
CELL = "tanh(a * h[b, t - 1, d] + x)"
# The shapes and the formula of each op.
SPELT = {
    "best_path": (MIXING, "amax(out[b, t - 1, j] * w + x, j)"),
    "worst_path": (MIXING, "amin(out[b, t + 1, j] * w + x, j)"),
    "all_paths": (MIXING, "logsumexp(out[b, t - 1, j] + w + x, j)"),
    "sheared": (
        "x[t, s], w[s], before[t, s], out[t, s]",
        {"before": "out[t - 1, s]", "out": "sin(w * before[t, s - t] + x)"},
    ),
    "centred": (WINDOW, "sum(w * x[t + k - len(k) // 2, s], k)"),
    "pooled": (WINDOW, "amax(w * x[t + k - 1, s] if t + k > 0 and t + k <= len(t) else -inf, k)"),
    "replicated": (WINDOW, "sum(w * (x[t - k, s] if t >= k else x[0, s]) * (t - k), k)"),
    "relative": (
        "x[t, s], w[r], out[t, s], j = t",
        "sum(softmax(x * x[j, s] + w[t - j] if j <= t else -inf, j) * x[j, s], j)",
    ),
    "primed": (WINDOW, "x + sum(w * (out[t - 1 - k, s] if t > k else w[k - t]), k) / 5"),
    "by_tap": ("x[t, k], w[k], out[t]", "sum(w * x[t - k, k], k)"),
    "picked": (
        "x[t, s], index[t, s] in s, out[t, s]",
        "sin(x + out[t - 1, index]) * x[t - 1, index]",
    ),
    "after_a_gap": ("x[t], w[k], out[t]", "x + sum(w, k) * out[t - 1 - len(k)]"),
}
PADDED = {
    "chosen": (MASKED + "h[b, t, d], out[b, t, d]", {"h": CELL, "out": "h if keep else 0"}),
    "summed": (
        MASKED + "h[b, t, d], out[b, d]",
        {"h": CELL, "out": "sum(h if keep else 0, t) * 2"},
    ),
    "stacked": (
        MASKED + "h[b, t, d], g[b, t, d], out[b, t, d]",
        {"h": CELL, "g": "sin(g[b, t - 1, d] * h + h)", "out": "g if keep else 0"},
    ),
    "restarted": (
        MASKED + "h[b, t, d], out[b, t, d]",
        {
            "h": "tanh(a * (h[b, t - 1, d] if keep[b, t - 1] else 1) + x)",
            "out": "h if keep else 0",
        },
    ),
    "side_state": (
        MASKED + "g[b, t, d], out[b, t, d]",
        {
            "g": "sin(a * x * out[b, t - 1, d])",
            "out": "g[b, t - 1, d] + 1 if keep[b, t - 1] else x[b, 0, d]",
        },
    ),
}


def entry_of(name, shapes, formula):
    inputs = [each for each in ("x", "w", "a", "keep", "index") if f" {each}[" in f" {shapes}"]
    args = f"({', '.join(f'Tensor {each}' for each in inputs)})"
    entry = {"op": name, "args": args, "output": "Tensor(out)", "shapes": shapes}
    return entry | {"formula": formula, "backward": "auto"}


ENTRIES = {name: entry_of(name, *each) for name, each in (SPELT | PADDED).items()}


@pytest.fixture(scope="module")
def library():
    return opwright.load(yaml.safe_dump([*ENTRIES.values()], sort_keys=False))


def arguments_for(name):
    x, w = normal(2, 6, 5), normal(5, 5, seed=1)
    if name == "picked":
        return {"x": x[0], "index": np.random.default_rng(0).integers(5, size=(6, 5))}
    if name == "after_a_gap":
        return {"x": x.ravel(), "w": w[0, :2] / 2}
    return {"x": x, "w": w} if SPELT[name][0] == MIXING else {"x": x[0], "w": w[0]}


@both_paths
@pytest.mark.parametrize("name", SPELT)
def test_against_differences_of_the_interpreter(library, name, path):
    arguments, formula = arguments_for(name), Formula(ENTRIES[name])
    floats = [key for key, each in arguments.items() if each.dtype.kind == "f"]
    others = [tensor(each) for key, each in arguments.items() if key not in floats]

    def expected(**moved):
        return formula(arguments | moved).outputs["out"]

    def op(*leaves):
        return getattr(library, name)(*leaves, *others)

    seed, inputs = normal(*expected().shape, seed=2), [arguments[key] for key in floats]
    out, *gradients = evaluate(op, inputs, seed, dtype="float64", path=path)
    assert_allclose(out, expected(), 1e-12)
    for key, gradient in zip(floats, gradients, strict=True):
        step = 1e-6 * normal(*gradient.shape, seed=3)
        ahead, behind = (expected(**{key: arguments[key] + each}) for each in (step, -step))
        assert_allclose(2 * (gradient * step).sum(), (seed * (ahead - behind)).sum(), 1e-6)
    _, *narrow = evaluate(op, inputs, seed, path=path)
    for ours, wide in zip(narrow, gradients, strict=True):
        assert_allclose(ours, wide, 0, 1e-4 * np.abs(wide).max())


@pytest.mark.parametrize("orders", [1, 2, 3])
@pytest.mark.parametrize("filling", [np.nan, np.inf])
@pytest.mark.parametrize("name", PADDED)
def test_steps_that_no_output_uses_may_hold_anything(library, name, filling, orders):
    keep = np.arange(6) < np.array([[4], [6], [1]])
    if name in ("restarted", "side_state"):
        keep[1, 2:4] = False

    def results(filling):
        x, a = (np.where(keep[..., None], normal(3, 6, 2, seed=n), filling) for n in (0, 1))
        found = derivatives(getattr(library, name), [x, a, keep], tensor, opwright.grad, orders)
        return [each for order in found for each in order]

    for ours, clean in zip(results(filling), results(0.5), strict=True):
        assert_allclose(ours, clean, 1e-12, equal_nan=False)


def test_the_gradient_of_a_padded_recurrence_has_the_right_derivatives(library):
    keep = tensor(np.arange(6) < np.array([[4], [6], [1]]))
    for name in PADDED:
        x, a = (tensor(normal(3, 6, 2, seed=n)) for n in (0, 1))
        opwright.testing.check_op(getattr(library, name), x, a, keep)

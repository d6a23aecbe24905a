"""The MLPs and the formula op, eager in opwright and as one jitted function in JAX."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import frameworks
import workloads
from workloads import Call, values


def compiled(function: Callable[..., Any], *arrays: np.ndarray) -> Call:
    import jax

    jitted, arguments = jax.jit(function), jax.device_put(arrays)

    def call() -> Any:
        results = jitted(*arguments)
        results[-1].block_until_ready()
        return results

    return call


def mlp(batch: int, units: tuple[int, int, int]) -> Call:
    import jax

    def loss(weights: Any, x: Any, labels: Any) -> Any:
        w1, b1, w2, b2 = weights
        scores = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
        return -jax.numpy.take_along_axis(scores, labels, 1).mean()

    def step(x: Any, labels: Any, *weights: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(weights, x, labels)
        return [value, *gradients]

    return compiled(step, *workloads.mlp_arrays(batch, units))


def snake(learned: bool) -> Call:
    import jax

    def formula(x: Any, a: Any = 1.5) -> Any:
        return x + jax.numpy.sin(a * x) ** 2 / a

    def step(seed: Any, *inputs: Any) -> Any:
        out, pull = jax.vjp(formula, *inputs)
        return out, *pull(seed)

    x = values(1000, 1000)
    call = compiled(step, np.abs(x), x, *[np.abs(values(1000)) + 0.5] * learned)
    # The output leaves the jitted function, or JAX would not compute it.
    return lambda: call()[1:]


_JITTED: dict[str, Callable[[], Call]] = {
    "MLP 64-64-10, batch 32": partial(mlp, 32, (64, 64, 10)),
    "MLP 784-512-10, batch 256": partial(mlp, 256, (784, 512, 10)),
    "formula with backward, `a` a number": partial(snake, False),
    "formula with backward, `a` learned": partial(snake, True),
}
WORKS = {name: name for name in _JITTED}


def in_opwright(threads: int, work: str) -> Call:
    return workloads.ALL[work][0](frameworks.opwright(threads))


def in_jax(threads: int, work: str) -> Call:
    return _JITTED[work]()


BUILDERS = {"opwright": in_opwright, "jitted JAX": in_jax}

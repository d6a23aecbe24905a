"""What is timed, written once for all frameworks.

Each workload takes a framework and returns a call with no arguments, whose result is compared
across frameworks before it is timed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

Call = Callable[[], Any]


def values(*shape: int, scale: float = 1.0) -> np.ndarray:
    return (scale * np.random.default_rng(shape).normal(size=shape)).astype(np.float32)


def add(f: Any, recorded: bool) -> Call:
    return partial(f.add, f.tensor(values(8), recorded), f.tensor(values(8) + 1, recorded))


def tanh_grad(f: Any) -> Call:
    # Both arguments are the same, as the frameworks take them in different orders.
    return partial(f.tanh_grad, f.tensor(values(8)), f.tensor(values(8)))


def chain(f: Any) -> Call:
    x, factor = f.tensor(values(8), True), f.tensor(np.full(8, 1.01, np.float32))
    seed = f.tensor(np.ones(8, np.float32))
    multiply, tanh = f.multiply, f.tanh

    def call() -> Any:
        y = x
        for _ in range(50):
            y = tanh(multiply(y, factor))
        return f.grad([y], [x], [seed])

    return call


def mlp(f: Any, batch: int, units: tuple[int, int, int]) -> Call:
    x = f.tensor(values(batch, units[0]))
    labels = f.tensor(np.arange(batch).reshape(-1, 1) % units[-1])
    arrays = [each for a, b in pairwise(units) for each in (values(a, b, scale=a**-0.5), values(b))]
    w1, b1, w2, b2 = weights = [f.tensor(array, True) for array in arrays]

    def call() -> Any:
        loss = f.loss(f.linear(f.relu(f.linear(x, w1, b1)), w2, b2), labels)
        return [loss, *f.grad([loss], weights)]

    return call


def snake(f: Any, learned: bool) -> Call:
    x, seed = f.tensor(values(1000, 1000), True), f.tensor(np.abs(values(1000, 1000)))
    a = f.tensor(np.abs(values(1000)) + 0.5, True) if learned else 1.5
    function, inputs = f.snake(learned), [x, a] if learned else [x]
    return lambda: f.grad([function(x, a)], inputs, [seed])


# Each with the ratio to the faster peer that it is meant to reach.
ALL: dict[str, tuple[Callable[[Any], Call], float]] = {
    "add, 8 elements": (partial(add, recorded=False), 4),
    "the same add, recorded": (partial(add, recorded=True), 4),
    "direct tanh_grad, 8 elements": (tanh_grad, 4),
    "100-op chain with backward": (chain, 4),
    "MLP 64-64-10, batch 32": (partial(mlp, batch=32, units=(64, 64, 10)), 1),
    "MLP 784-512-10, batch 256": (partial(mlp, batch=256, units=(784, 512, 10)), 1),
    "formula with backward, `a` a number": (partial(snake, learned=False), 4),
    "formula with backward, `a` learned": (partial(snake, learned=True), 4),
}

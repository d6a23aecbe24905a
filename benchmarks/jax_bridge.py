"""Times `tanh` under `jax.jit` through `opwright.jax.wrap`, against opwright and JAX alone."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import opwright
from opwright import ops


def under_jax(tanh: Any, data: Any, backward: bool) -> Callable[[], Any]:
    def both_passes(x: Any, seed: Any) -> Any:
        _, pull = jax.vjp(tanh, x)
        return pull(seed)[0]

    x, seed = jnp.array(data), jnp.array(data)
    compiled = jax.jit(both_passes if backward else tanh)
    arguments = (x, seed) if backward else (x,)
    return lambda: compiled(*arguments).block_until_ready()


def alone(data: Any, backward: bool) -> Callable[[], Any]:
    x, seed = opwright.tensor(data, requires_grad=backward), opwright.tensor(data)
    return (lambda: opwright.grad(ops.tanh(x), x, seed)[0]) if backward else lambda: ops.tanh(x)


def best_times(steps: list[Callable[[], Any]], number: int) -> list[float]:
    """Steps take turns, so that all meet the same noise, and each keeps its best round."""
    first, *others = (np.from_dlpack(step()) for step in steps)
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-5)
    rounds = [[timeit.timeit(step, number=number) for step in steps] for _ in range(200)]
    return [min(times) / number for times in zip(*rounds, strict=True)]


def main() -> None:
    opwright.set_num_threads(1)
    print("| `tanh` | `myops.jax` | opwright alone | `jnp.tanh` |\n|---|---|---|---|")
    for title, size, number in [("4 floats", 4, 50), ("A million floats", 1_000_000, 5)]:
        data = np.random.default_rng(0).standard_normal(size, np.float32)
        for passes, backward in [("forward", False), ("forward and backward", True)]:
            steps = [
                under_jax(opwright.jax.wrap(ops.tanh), data, backward),
                alone(data, backward),
                under_jax(jnp.tanh, data, backward),
            ]
            cells = (f"{seconds * 1e6:.1f} µs" for seconds in best_times(steps, number))
            print(f"| {title}, {passes} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Times a replayed program beside eager mode and jitted JAX, and the passes on growing graphs."""

from __future__ import annotations

import gc
import importlib.util
import os
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import opwright
from opwright import ir, ops
from workloads import mlp_arrays, values

BATCH, UNITS = 32, (64, 64, 10)


def loss(x: Any, labels: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    hidden = ops.relu(ops.add(ops.matmul(x, w1), b1))
    scores = ops.add(ops.matmul(hidden, w2), b2)
    return ops.mean(ops.cross_entropy_with_softmax(scores, labels)[1])


def jitted(arrays: list[np.ndarray]) -> Callable[[], Any]:
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    import jax
    import jax.numpy as jnp

    def jax_loss(x: Any, labels: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
        scores = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
        return -jnp.take_along_axis(scores, labels, 1).mean()

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    gradient, inputs = jax.jit(jax.grad(jax_loss, (2, 3, 4, 5))), list(map(jnp.asarray, arrays))
    return lambda: jax.block_until_ready(gradient(*inputs))


def time_replay() -> None:
    arrays = mlp_arrays(BATCH, UNITS)
    plain = list(map(opwright.tensor, arrays))
    weights = [opwright.tensor(each, requires_grad=True) for each in arrays[2:]]
    trainable = [*plain[:2], *weights]
    program = ir.trace(loss, *plain)
    replay = ir.grad(program, wrt=range(2, 6))
    ir.optimize(program)
    optimized = ir.grad(program, wrt=range(2, 6))
    steps = {
        "eager": lambda: opwright.grad(loss(*trainable), weights),
        "replayed": lambda: replay(*plain),
        "replayed, on weights that require gradients": lambda: replay(*trainable),
        "replayed, after `optimize`": lambda: optimized(*plain),
    }
    if importlib.util.find_spec("jax"):
        steps["jitted JAX"] = jitted(arrays)
    for step in steps.values():
        for found, expected in zip(step(), steps["eager"](), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5)
    # They take turns, so that all meet the same noise, and each keeps its best round.
    rounds = [[timeit.timeit(step, number=200) / 200 for step in steps.values()] for _ in range(60)]
    best = np.min(rounds, axis=0)
    print("| Gradients of the small MLP | Time | Times as fast as eager |\n|---|---|---|")
    for name, seconds in zip(steps, best, strict=True):
        print(f"| {name} | {seconds * 1e6:.1f} µs | {best[0] / seconds:.2f} |")


def layers(count: int) -> Callable[..., Any]:
    """Seven ops each: three to fuse, two alike, their sum, and one that is dead."""

    def function(x: Any, w: Any, b: Any) -> Any:
        for _ in range(count):
            x = ops.relu(x @ w + b)
            ops.exp(x)
            x = ops.tanh(x) + ops.tanh(x)
        return x.sum()

    return function


def time_passes() -> None:
    inputs = [opwright.tensor(values(*shape, scale=0.1)) for shape in ((2, 2), (2, 2), (2,))]
    stages = [
        ir.grad,
        ir.Program.decompose,
        ir.eliminate_dead_code,
        ir.eliminate_common_subexpressions,
        ir.fuse_gemm_epilogue,
    ]
    names = ["trace", *(each.__name__ for each in stages)]
    print(f"\n| Ops | {' | '.join(f'`{name}`' for name in names)} |\n{'|---' * (len(names) + 1)}|")
    for size in (1_000, 10_000, 100_000):
        gc.collect()
        start = time.process_time()
        program = ir.trace(layers(size // 7), *inputs)
        seconds = [time.process_time() - start]
        for stage in stages:
            gc.collect()
            start = time.process_time()
            stage(program)
            seconds.append(time.process_time() - start)
        print(f"| {size:,} | {' | '.join(f'{each / size * 1e6:.1f} µs' for each in seconds)} |")


if __name__ == "__main__":
    opwright.set_num_threads(1)
    time_replay()
    time_passes()

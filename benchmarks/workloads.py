"""What is timed, written once for all frameworks.

Each workload takes a framework and returns a call with no arguments, whose result is compared
across frameworks before it is timed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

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


def mlp_arrays(batch: int, units: tuple[int, int, int]) -> list[np.ndarray]:
    """The inputs, the labels, and then each layer's weights and bias."""
    layers = [each for a, b in pairwise(units) for each in (values(a, b, scale=a**-0.5), values(b))]
    return [values(batch, units[0]), np.arange(batch).reshape(-1, 1) % units[-1], *layers]


def mlp(f: Any, batch: int, units: tuple[int, int, int]) -> Call:
    x, labels, *arrays = mlp_arrays(batch, units)
    x, labels = f.tensor(x), f.tensor(labels)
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


def broadcast_add(f: Any, size: int) -> Call:
    return partial(f.add, f.tensor(values(size, size)), f.tensor(values(size)))


def on_matrix(function: str, *attributes: Any) -> Callable[[Any, int], Call]:
    return lambda f, size: partial(getattr(f, function), f.tensor(values(size, size)), *attributes)


def with_gradients(function: str, vectors: int = 0) -> Callable[[Any, int], Call]:
    def build(f: Any, size: int) -> Call:
        arrays = [values(size, size), *(values(size) + i for i in range(vectors))]
        inputs, seed = [f.tensor(each, True) for each in arrays], f.tensor(arrays[0][::-1].copy())
        forward = getattr(f, function)

        def call() -> Any:
            out = forward(*inputs)
            return [out, *f.grad([out], inputs, [seed])]

        return call

    return build


def matmul(f: Any, size: int) -> Call:
    x = values(size // 2, size // 2)
    return partial(f.matmul, f.tensor(x), f.tensor(x + 1))


def table_and_lookups(size: int) -> tuple[int, int]:
    return 20_000 * size**2 // SIZE**2, 4096 * size**2 // SIZE**2


def embedding(f: Any, size: int) -> Call:
    rows, lookups = table_and_lookups(size)
    table, seed = f.tensor(values(rows, 128), True), f.tensor(values(lookups, 128))
    ids = f.tensor(np.random.default_rng(0).integers(rows, size=lookups))

    def call() -> Any:
        out = f.embedding(ids, table)
        return [out, *f.grad([out], [table], [seed])]

    return call


def embedding_traffic(size: int) -> int:
    rows, lookups = table_and_lookups(size)
    return 128 * (rows + 3 * lookups)


def plain_copy(traffic: int) -> Call:
    """Reads half of that many elements, and writes the other half."""
    source = values(traffic // 2)
    return partial(np.copyto, np.empty_like(source), source)


def matrices(count: int) -> Callable[[int], int]:
    return lambda size: count * size**2


class Kernel(NamedTuple):
    build: Callable[[Any, int], Call]
    # The fewest elements that it must read and write at a size. None if arithmetic is the limit.
    traffic: Callable[[int], int] | None


# Each with the ratio to the faster peer that it is meant to reach.
ALL: dict[str, tuple[Callable[[Any], Call], float]] = {
    "add, 8 elements": (partial(add, recorded=False), 6),
    "the same add, recorded": (partial(add, recorded=True), 6),
    "direct tanh_grad, 8 elements": (tanh_grad, 6),
    "100-op chain with backward": (chain, 6),
    "MLP 64-64-10, batch 32": (partial(mlp, batch=32, units=(64, 64, 10)), 4),
    "MLP 784-512-10, batch 256": (partial(mlp, batch=256, units=(784, 512, 10)), 1.1),
    "formula with backward, `a` a number": (partial(snake, learned=False), 4),
    "formula with backward, `a` learned": (partial(snake, learned=True), 4),
}

# The side of the kernels' matrices. A product's is half of it; the embedding grows with its square.
SIZE = 1000
KERNELS = {
    "broadcast add": Kernel(broadcast_add, matrices(2)),
    "exp": Kernel(on_matrix("exp"), matrices(2)),
    "tanh": Kernel(on_matrix("tanh"), matrices(2)),
    "sum along axis 0": Kernel(on_matrix("sum", [0]), matrices(1)),
    "sum along axis 1": Kernel(on_matrix("sum", [1]), matrices(1)),
    "transposed copy": Kernel(on_matrix("transposed"), matrices(2)),
    "gelu with gradient": Kernel(with_gradients("gelu"), matrices(5)),
    "silu with gradient": Kernel(with_gradients("silu"), matrices(5)),
    "softmax with gradient": Kernel(with_gradients("softmax"), matrices(5)),
    "layer_norm with gradients": Kernel(with_gradients("layer_norm", vectors=2), matrices(5)),
    "matmul": Kernel(matmul, None),
    "embedding with gradient": Kernel(embedding, embedding_traffic),
}
KERNEL_TARGET = 0.9


def mean_target(threads: int) -> float:
    """For the geometric mean of the kernels' ratios."""
    return 1.4 if threads == 1 else 1.7

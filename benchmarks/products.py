"""Times matrix products beside torch: thin ones, and those of distilgpt2 at 2 x 256 tokens."""

from __future__ import annotations

import argparse
import math
import re
from typing import Any, NamedTuple

import numpy as np

import frameworks
from peers import spell
from turns import compare
from workloads import Call, values

TOKENS, WIDTH, WORDS = 512, 768, 50257


class Work(NamedTuple):
    kind: str
    dtype: str
    shapes: list[tuple[int, ...]]


def product(kind: str, dtype: str, m: int, k: int, n: int) -> tuple[str, Work]:
    shapes = [(k, m) if "x.T" in kind else (m, k), (n, k) if "y.T" in kind else (k, n), (n,)]
    return f"{kind}, {m} x {k} by {k} x {n}, {dtype}", Work(kind, dtype, list(shapes))


def all_works() -> dict[str, Work]:
    works = []
    for dtype in ("float32", "float64", "bfloat16", "float16"):
        for rows in (1, 8):
            works += [product(kind, dtype, rows, WIDTH, 3072) for kind in ("x @ y", "x @ y.T")]
        works += [product("x @ y", dtype, 3072, WIDTH, 1), product("x @ y", dtype, WIDTH, 1, 3072)]
    for dtype in ("float32", "bfloat16"):
        for k, n in [(WIDTH, WIDTH), (WIDTH, 2304), (WIDTH, 3072), (3072, WIDTH), (WIDTH, WORDS)]:
            # A layer, and its two gradients.
            works.append(product("x @ y", dtype, TOKENS, k, n))
            works.append(product("x @ y.T", dtype, TOKENS, n, k))
            works.append(product("x.T @ y", dtype, k, TOKENS, n))
        works += [product("x @ y + bias", dtype, rows, WIDTH, 3072) for rows in (1, TOKENS)]
        title = f"causal attention with gradients, 2 x 256 tokens, 12 heads of 64, {dtype}"
        works.append((title, Work("attention", dtype, [(2, 256, 12, 64)] * 4)))
    title = f"cross entropy with gradient, {TOKENS} x {WORDS}, float32"
    return dict([*works, (title, Work("cross entropy", "float32", [(TOKENS, WORDS)]))])


def arrays(work: Work) -> list[np.ndarray]:
    # Drawing every element of the large ones would take longer than timing them.
    return [
        np.resize(values(min(math.prod(shape), 100_003) + i), shape)
        for i, shape in enumerate(work.shapes)
    ]


def ours(threads: int, work: Work) -> Call:
    from opwright import grad, ops, tensor

    frameworks.opwright(threads)
    trains = "@" not in work.kind
    x, *rest = (tensor(each, work.dtype, requires_grad=trains) for each in arrays(work))
    labels = tensor(np.arange(TOKENS))

    def attention() -> Any:
        k, v, seed = rest
        out = ops.fused_dot_product_attention(x, k, v, None, None, None, 0.125, 0, False, "causal")
        return grad(out[0], [x, k, v], seed)

    flags = "x.T" in work.kind, "y.T" in work.kind
    return {
        "attention": attention,
        "cross entropy": lambda: grad(ops.cross_entropy_with_softmax(x, labels)[1].mean(), [x]),
        "x @ y + bias": lambda: ops.fused_gemm_epilogue(x, rest[0], rest[1], False, False, "none")[
            :1
        ],
    }.get(work.kind, lambda: [ops.matmul(x, rest[0], *flags)])


def theirs(threads: int, work: Work) -> Call:
    import torch
    from torch.autograd import grad
    from torch.nn.functional import cross_entropy, scaled_dot_product_attention

    frameworks.torch(threads)
    options = {"dtype": getattr(torch, work.dtype), "requires_grad": "@" not in work.kind}
    x, *rest = (torch.tensor(each, **options) for each in arrays(work))
    labels = torch.arange(TOKENS)

    def attention() -> Any:
        q, k, v, seed = (each.transpose(1, 2) for each in (x, *rest))
        return grad(scaled_dot_product_attention(q, k, v, is_causal=True), [x, *rest[:2]], seed)

    x = x.T if "x.T" in work.kind else x
    rest = [rest[0].T] if "y.T" in work.kind else rest
    return {
        "attention": attention,
        "cross entropy": lambda: grad(cross_entropy(x, labels), [x]),
        "x @ y + bias": lambda: [torch.addmm(rest[1], x, rest[0])],
    }.get(work.kind, lambda: [torch.mm(x, rest[0])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose title matches this")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    works = {title: work for title, work in all_works().items() if re.search(options.only, title)}
    print("| Work | Threads | opwright | torch | Ratio |\n|---|---|---|---|---|")
    for threads in options.threads:
        times = compare({"ours": ours, "torch": theirs}, works, threads, options.rounds, 2e-2)
        for title, taken in times.items():
            cells = [title, str(threads), *map(spell, taken.values())]
            print(f"| {' | '.join(cells)} | {taken['torch'] / taken['ours']:.2f} |", flush=True)


if __name__ == "__main__":
    main()

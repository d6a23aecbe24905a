"""Times each fused op beside the same work done with the plain ops, and prints a Markdown table.

Times are CPU times on one thread, in float32, with the backward pass where there is one. The two
forms take turns, so that they meet the same noise, and each keeps its best round.
"""

from __future__ import annotations

import argparse
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import opwright
from opwright import Tensor, ops

Work = Callable[[], tuple[Tensor, ...]]
Case = tuple[str, Work, Work]
Function = Callable[..., tuple[Tensor, ...]]

DROPOUT = 0.1, False, "upscale_in_train"
RNG = np.random.default_rng(0)


def draw(*shape: int, requires_grad: bool = False) -> Tensor:
    return opwright.tensor(RNG.standard_normal(shape, np.float32), requires_grad=requires_grad)


def with_backward(name: str, fused: Function, unfused: Function, *shapes: tuple[int, ...]) -> Case:
    inputs = [draw(*shape, requires_grad=True) for shape in shapes]
    seeds = [draw(*each.shape) for each in fused(*inputs)]

    def run(function: Function) -> tuple[Tensor, ...]:
        outputs = function(*inputs)
        return *outputs, *opwright.grad(outputs, inputs, seeds)

    return name, partial(run, fused), partial(run, unfused)


def gemm_epilogue(activation: str) -> Case:
    apply = {"none": lambda x: x, "relu": ops.relu, "gelu": lambda x: ops.gelu(x, True)}[activation]
    return with_backward(
        f"`fused_gemm_epilogue`, {activation} | 4096 by 128 by 512",
        lambda *inputs: ops.fused_gemm_epilogue(*inputs, False, False, activation)[:1],
        lambda x, y, bias: (apply(x @ y + bias),),
        *[(4096, 128), (128, 512), (512,)],
    )


def linear_param_grad_add() -> Case:
    x, dout, dweight, dbias = draw(64, 1024), draw(64, 1024), draw(1024, 1024), draw(1024)
    return (
        "`fused_linear_param_grad_add` | 64 rows, 1024 by 1024",
        lambda: ops.fused_linear_param_grad_add(x, dout, dweight, dbias),
        lambda: (dweight + ops.matmul(x, dout, True), dbias + dout.sum(0)),
    )


def dropout_add() -> Case:
    return with_backward(
        "`fused_dropout_add` | 4096 by 768",
        lambda x, y: ops.fused_dropout_add(x, y, None, *DROPOUT, 1, True)[:1],
        lambda x, y: (ops.dropout(x, None, *DROPOUT, 1, True) + y,),
        *[(4096, 768)] * 2,
    )


def residual_layer_norm() -> Case:
    def fused(*inputs: Tensor) -> tuple[Tensor]:
        p, is_test, mode = DROPOUT
        return (ops.fused_bias_dropout_residual_layer_norm(*inputs, p, is_test, True, 1, mode),)

    def unfused(x: Tensor, residual: Tensor, bias: Tensor, *norm: Tensor) -> tuple[Tensor]:
        return (ops.layer_norm(residual + ops.dropout(x + bias, None, *DROPOUT, 1, True), *norm),)

    name = "`fused_bias_dropout_residual_layer_norm` | 4096 by 768"
    return with_backward(name, fused, unfused, *[(4096, 768)] * 2, *[(768,)] * 3)


def rotary_position_embedding() -> Case:
    sin, cos = draw(1, 512, 1, 64), draw(1, 512, 1, 64)

    def rotate(x: Tensor) -> Tensor:
        first, second = ops.split_with_num(x, 2, -1)
        return x * cos + ops.concat([-second, first], -1) * sin

    return with_backward(
        "`fused_rotary_position_embedding` | q and k of [4, 512, 8, 64]",
        lambda q, k: ops.fused_rotary_position_embedding(q, k, None, sin, cos, None, False)[:2],
        lambda q, k: (rotate(q), rotate(k)),
        *[(4, 512, 8, 64)] * 2,
    )


def attention(mask: str) -> Case:
    future = opwright.tensor(np.triu(np.full((512, 512), -np.inf, np.float32), 1))

    def unfused(*qkv: Tensor) -> tuple[Tensor]:
        q, k, v = (ops.transpose(each, [0, 2, 1, 3]) for each in qkv)
        scores = ops.matmul(q * 0.125, k, False, True)
        weights = ops.softmax(scores + future if mask == "causal" else scores, -1)
        return (ops.transpose(weights @ v, [0, 2, 1, 3]),)

    rest = None, None, None, 0.125, 0.0, True, mask
    return with_backward(
        f"`fused_dot_product_attention`, mask {mask} | [4, 512, 8, 64]",
        lambda *qkv: ops.fused_dot_product_attention(*qkv, *rest)[:1],
        unfused,
        *[(4, 512, 8, 64)] * 3,
    )


def cases() -> Iterator[Case]:
    yield from map(gemm_epilogue, ("none", "relu", "gelu"))
    yield linear_param_grad_add()
    yield dropout_add()
    yield residual_layer_norm()
    yield rotary_position_embedding()
    yield from map(attention, ("none", "causal"))


def check_agreement(name: str, fused: Work, unfused: Work) -> None:
    for found, expected in zip(fused(), unfused(), strict=True):
        error = np.linalg.norm(found.numpy() - expected.numpy())
        if not error <= 1e-2 * np.linalg.norm(expected.numpy()):
            raise SystemExit(f"{name}: the two forms disagree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", default="", help="time only the rows that contain this text")
    options = parser.parse_args()
    opwright.set_num_threads(1)
    print("| Op | Size | Fused | Unfused | Fused / unfused |\n|---|---|---|---|---|")
    for name, *forms in cases():
        if options.only not in name:
            continue
        check_agreement(name, *forms)
        timers = [timeit.Timer(form, timer=time.process_time) for form in forms]
        rounds = [[timer.timeit(1) for timer in timers] for _ in range(options.rounds)]
        fused, unfused = np.min(rounds, axis=0) * 1e3
        print(f"| {name} | {fused:.3g} ms | {unfused:.3g} ms | {fused / unfused:.2f} |", flush=True)


if __name__ == "__main__":
    main()

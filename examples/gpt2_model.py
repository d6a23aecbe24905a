"""GPT-2 and AdamW in the standard ops, for gpt2_pipeline.py."""

from __future__ import annotations

from collections.abc import Iterable

import opwright
from opwright import Tensor, ops

HEAD_SIZE = 64
TABLE = "wte.weight"

# By their names in the published model, without "transformer.".
Weights = dict[str, Tensor]


def embed(weights: Weights, tokens: Tensor) -> Tensor:
    return ops.embedding(tokens, weights[TABLE]) + weights["wpe.weight"][: tokens.shape[1]]


def linear(weights: Weights, name: str, x: Tensor, activation: str = "none") -> Tensor:
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    return ops.fused_gemm_epilogue(x, weight, bias, False, False, activation)[0]


def norm(weights: Weights, name: str, x: Tensor) -> Tensor:
    return ops.layer_norm(x, weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-5, 2)


def block(weights: Weights, number: int, x: Tensor) -> Tensor:
    name = f"h.{number}"
    mixed = linear(weights, f"{name}.attn.c_attn", norm(weights, f"{name}.ln_1", x))
    q, k, v = ops.unstack(mixed.reshape(*x.shape[:2], 3, -1, HEAD_SIZE), 2)
    heads, _, _ = ops.fused_dot_product_attention(
        q, k, v, None, None, None, HEAD_SIZE**-0.5, 0, mask_type_str="causal"
    )
    x = x + linear(weights, f"{name}.attn.c_proj", heads.reshape(x.shape))
    hidden = linear(weights, f"{name}.mlp.c_fc", norm(weights, f"{name}.ln_2", x), "gelu")
    return x + linear(weights, f"{name}.mlp.c_proj", hidden)


def blocks(weights: Weights, numbers: Iterable[int], x: Tensor) -> Tensor:
    for number in numbers:
        x = block(weights, number, x)
    return x


def loss_of(weights: Weights, x: Tensor, targets: Tensor) -> Tensor:
    logits = ops.matmul(norm(weights, "ln_f", x), weights[TABLE], transpose_y=True)
    return ops.cross_entropy_with_softmax(logits, targets)[1].mean()


class AdamW:
    def __init__(self, weights: Weights, rate: float) -> None:
        self.weights = list(weights.values())
        self.rate = opwright.tensor([rate])
        self.moments = [
            [ops.full_like(each.detach(), 0) for _ in range(2)] for each in self.weights
        ]
        self.powers = [[opwright.tensor([beta]) for beta in (0.9, 0.999)] for _ in self.weights]

    @opwright.no_grad()
    def step(self) -> None:
        for weight, moments, powers in zip(self.weights, self.moments, self.powers, strict=True):
            ops.adamw_(weight, weight.grad, self.rate, *moments, None, *powers, with_decay=True)
            weight.grad = None

"""The ops of examples/formulas/rows.yaml at realistic sizes, and how torch and JAX spell them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Spelling = Callable[..., Any]
EXAMPLES = Path(__file__).parents[1] / "examples" / "formulas"


class Eager(NamedTuple):
    """A spelling that torch must not compile whole, such as a loop of a thousand steps."""

    function: Spelling


class Work(NamedTuple):
    op: str
    # Of the tensors, in order. The first `trained` have gradients.
    shapes: tuple[tuple[int, ...], ...]
    trained: int
    attributes: tuple[Any, ...] = ()
    dtype: str = "float32"

    @property
    def yaml(self) -> Path:
        return EXAMPLES / "rows.yaml"

    def spellings(self, xp: Any) -> Sequence[Spelling | Eager]:
        return spellings(self.op, xp)

    def arrays(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        arrays = [rng.standard_normal(shape, np.float32) for shape in self.shapes]
        if self.op == "cross_entropy":
            arrays[1] = rng.integers(self.shapes[0][-1], size=self.shapes[1], dtype=np.int32)
        elif self.op == "masked_softmax":
            arrays[1] = arrays[1] > -1
        elif self.op in ("kl_div", "jsd"):
            arrays = [x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in arrays]
        return arrays


WORKS = {
    "rms_norm, 4096 x 1024": Work("rms_norm", ((4096, 1024), (1024,)), 2),
    "layer_norm, 4096 x 1024": Work("layer_norm", ((4096, 1024), (1024,), (1024,)), 3),
    "rms_norm, 64 x 256": Work("rms_norm", ((64, 256), (256,)), 2),
    "cross_entropy, 512 x 32,000": Work("cross_entropy", ((512, 32000), (512,)), 1),
    "kernel_sum, 4000 x 4000 x 3": Work("kernel_sum", ((4000, 3), (4000, 3), (4000,)), 3),
    "masked_softmax, 4 x 8 x 512 x 512": Work(
        "masked_softmax", ((4, 8, 512, 512), (4, 1, 512, 512)), 1, (0.125, True)
    ),
    "kl_div, 256 x 32,000": Work("kl_div", ((256, 32000), (256, 32000)), 1),
    "jsd, 256 x 32,000": Work("jsd", ((256, 32000), (256, 32000)), 2),
    "swiglu, 2048 x 4096": Work("swiglu", ((2048, 4096),), 1),
    "rotary, 4 x 1024 x 16 x 64": Work("rotary", ((4, 1024, 16, 64), (1024, 32), (1024, 32)), 1),
    "group_norm, 16 x 256 x 32 x 32": Work(
        "group_norm", ((16, 256, 32, 32), (256,), (256,)), 3, (32,)
    ),
}


def spellings(op: str, xp: Any) -> list[Spelling]:
    """`xp` is torch or jax.numpy. Each spelling takes 16-bit inputs already widened."""
    is_torch = xp.__name__ == "torch"
    if is_torch:
        nn = xp.nn.functional
        rsqrt, logsumexp, softmax = xp.rsqrt, xp.logsumexp, xp.softmax
        pick, join = (lambda x, at: x.gather(-1, at.long())), xp.cat
    else:
        from jax import lax, nn

        rsqrt, logsumexp, softmax = lax.rsqrt, nn.logsumexp, nn.softmax
        pick, join = (lambda x, at: xp.take_along_axis(x, at, -1)), xp.concatenate

    def mean(x: Any) -> Any:
        return x.mean(-1)[..., None]

    def normalised(x: Any) -> Any:
        centred = x - mean(x)
        return centred * rsqrt(mean(centred * centred) + 1e-5)

    def group_norm(x: Any, weight: Any, bias: Any, groups: int) -> Any:
        y = normalised(x.reshape(x.shape[0], groups, -1)).reshape(x.shape)
        return y * weight[:, None, None] + bias[:, None, None]

    def cross_entropy(logits: Any, target: Any) -> Any:
        lse = logsumexp(logits, -1)
        loss = lse - pick(logits, target[:, None])[:, 0] + 1e-4 * lse**2
        return xp.where(target == -100, 0, loss)

    def cross_entropy_by_comparing(logits: Any, target: Any) -> Any:
        lse, is_target = logsumexp(logits, -1), xp.arange(logits.shape[1]) == target[:, None]
        loss = lse - xp.where(is_target, logits, 0).sum(-1) + 1e-4 * lse**2
        return xp.where(target == -100, 0, loss)

    def masked_softmax(x: Any, mask: Any, scale: float, causal: bool) -> Any:
        positions = xp.arange(x.shape[-1])
        keep = mask & (positions <= positions[:, None]) if causal else mask
        has_any = keep.any(-1)[..., None]
        return xp.where(has_any, softmax(xp.where(keep | ~has_any, x * scale, -xp.inf), -1), 0)

    def kl_div(log_q: Any, log_p: Any) -> Any:
        return xp.where(log_p != -xp.inf, xp.exp(log_p) * (log_p - log_q), 0).sum(-1)

    def jsd(log_q: Any, log_p: Any) -> Any:
        p, q = 0.5 * xp.exp(log_p), 0.5 * xp.exp(log_q)
        log_m = xp.log(p + q)
        terms = xp.where(p != 0, p * (log_p - log_m), 0) + xp.where(q != 0, q * (log_q - log_m), 0)
        return terms.sum(-1)

    def halves(x: Any) -> Any:
        return x.chunk(2, -1) if is_torch else xp.split(x, 2, -1)

    def swiglu(x: Any) -> Any:
        gate, value = halves(x)
        return nn.silu(gate) * value

    def rotary(x: Any, cos: Any, sin: Any) -> Any:
        (a, b), cos, sin = halves(x), cos[:, None], sin[:, None]
        return join([a * cos - b * sin, b * cos + a * sin], -1)

    def by_differences(x: Any, y: Any, w: Any) -> Any:
        return (xp.exp(-((x[:, None] - y) ** 2).sum(-1)) * w).sum(-1)

    def by_coordinates(x: Any, y: Any, w: Any) -> Any:
        squares = sum((x[:, k, None] - y[:, k]) ** 2 for k in range(x.shape[1]))
        return (xp.exp(-squares) * w).sum(-1)

    def by_products(x: Any, y: Any, w: Any) -> Any:
        return xp.exp(2 * x @ y.T - (x * x).sum(-1)[:, None] - (y * y).sum(-1)) @ w

    plain: dict[str, list[Spelling]] = {
        "rms_norm": [lambda x, weight: x * rsqrt(mean(x * x) + 1e-6) * weight],
        "layer_norm": [lambda x, weight, bias: normalised(x) * weight + bias],
        "cross_entropy": [cross_entropy, cross_entropy_by_comparing],
        "kernel_sum": [by_differences, by_coordinates, by_products],
        **{f.__name__: [f] for f in (masked_softmax, kl_div, jsd, swiglu, rotary, group_norm)},
    }
    built_in: dict[str, list[Spelling]] = {
        "rms_norm": [lambda x, weight: nn.rms_norm(x, weight.shape, weight, 1e-6)],
        "layer_norm": [lambda x, weight, bias: nn.layer_norm(x, weight.shape, weight, bias)],
        "group_norm": [lambda x, weight, bias, groups: nn.group_norm(x, groups, weight, bias)],
    }
    return plain[op] + (built_in.get(op, []) if is_torch else [])

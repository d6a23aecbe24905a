"""The ops of examples/formulas/scans.yaml at realistic sizes, and how torch and JAX spell them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from formula_works import EXAMPLES, Eager, Spelling, Work

EDGES, NODES = 1_000_000, 50_000


class ScanWork(Work):
    @property
    def yaml(self) -> Path:
        return EXAMPLES / "scans.yaml"

    def spellings(self, xp: Any) -> Sequence[Spelling | Eager]:
        return (in_torch(xp) if xp.__name__ == "torch" else in_jax(xp))[self.op]

    def arrays(self) -> list[np.ndarray]:
        arrays, rng = super().arrays(), np.random.default_rng(1)
        if self.op.endswith("recurrence"):
            # Near 1, so that no product of gates is subnormal, which would slow a log-step scan.
            arrays[0] = rng.uniform(0.9, 1, self.shapes[0]).astype(np.float32)
        elif self.op == "selective_scan":
            # As Mamba starts: steps of 0.001 to 0.1, and rates of 1 to 16.
            arrays[2][:] = -np.arange(1, self.shapes[2][1] + 1)
            arrays[7][:] = rng.uniform(np.log(1e-3), np.log(1e-1), self.shapes[7])
        elif self.op in ("segment_softmax", "edge_softmax", "message_passing"):
            for i in range(self.trained, len(arrays)):
                arrays[i] = rng.integers(NODES, size=self.shapes[i])
        return arrays


def recurrence(op: str, b: int, t: int, d: int) -> Work:
    shapes = ((b, t, d), (b, t, d), *[(b, d)] * (op == "linear_recurrence"))
    return ScanWork(op, shapes, len(shapes))


def mamba(b: int, d: int, t: int, n: int) -> Work:
    along, mixed = (b, d, t), (b, n, t)
    return ScanWork("selective_scan", (along, along, (d, n), mixed, mixed, (d,), along, (d,)), 8)


SCAN_WORKS = {
    "linear_recurrence, 8 x 1024 x 256": recurrence("linear_recurrence", 8, 1024, 256),
    "tanh_recurrence, 8 x 1024 x 256": recurrence("tanh_recurrence", 8, 1024, 256),
    "selective_scan, 2 x 512 x 1024 x 16": mamba(2, 512, 1024, 16),
    "causal_conv1d, 8 x 512 x 2048, width 4": ScanWork(
        "causal_conv1d", ((8, 512, 2048), (512, 4), (512,)), 3
    ),
    **{
        f"{op}, a million edges, {label}": ScanWork(op, ((EDGES, *heads), (EDGES,)), 1, (NODES,))
        for op in ("segment_softmax", "edge_softmax")
        for label, heads in (("1 head", ()), ("8 heads", (8,)))
    },
    "message_passing, a million edges, 32 features": ScanWork(
        "message_passing", ((NODES, 32), (EDGES,), (EDGES,), (EDGES,)), 2
    ),
}
SCALED_SCANS: dict[str, Callable[[int], Work]] = {
    "selective_scan, more steps, t last": lambda n: mamba(2, 512, 1024 * n, 16),
    "linear_recurrence, more steps, t not last": lambda n: recurrence(
        "linear_recurrence", 8, 1024 * n, 256
    ),
}


def compose(first: Any, second: Any) -> Any:
    """Two steps of h = a * h + x as one."""
    return first[0] * second[0], second[0] * first[1] + second[1]


def by_taps(padded: Any, weight: Any, bias: Any) -> Any:
    width = weight.shape[1]
    steps = padded.shape[2] - width + 1
    return sum(
        (weight[:, k, None] * padded[..., k : k + steps] for k in range(width)), bias[:, None]
    )


def selective(nn: Any, exp: Spelling, scan: Spelling) -> Spelling:
    """`scan(step, h, xs)` gives the outputs of `step` along the first axis of `xs`."""

    def spelling(u: Any, delta: Any, A: Any, B: Any, C: Any, D: Any, z: Any, bias: Any) -> Any:
        def step(h: Any, xs: Any) -> Any:
            dt, scaled, B, C = xs
            h = exp(dt[..., None] * A) * h + scaled[..., None] * B[:, None]
            return h, (h * C[:, None]).sum(-1)

        dt = nn.softplus(delta + bias[:, None])
        xs = [x.swapaxes(1, 2).swapaxes(0, 1) for x in (dt, dt * u, B, C)]
        y = scan(step, (len(u), *A.shape), xs).swapaxes(0, 1).swapaxes(1, 2)
        return (y + D[:, None] * u) * nn.silu(z)

    return spelling


def recurrences(tanh: Spelling, scan: Spelling) -> tuple[Spelling, Spelling]:
    def linear(a: Any, x: Any, h0: Any, activation: Spelling = lambda h: h) -> Any:
        def step(h: Any, xs: Any) -> Any:
            h = activation(xs[0] * h + xs[1])
            return h, h

        return scan(step, h0, [a.swapaxes(0, 1), x.swapaxes(0, 1)]).swapaxes(0, 1)

    return linear, lambda a, x: linear(a, x, (len(a), a.shape[2]), tanh)


def in_torch(torch: Any) -> dict[str, list[Spelling | Eager]]:
    from torch._higher_order_ops import scan

    nn = torch.nn.functional

    def start(h: Any) -> Any:
        return torch.zeros(h) if isinstance(h, tuple) else h

    def looped(step: Spelling, h: Any, xs: Any) -> Any:
        h, ys = start(h), []
        for each in zip(*(x.contiguous().unbind() for x in xs), strict=True):
            h, y = step(h, each)
            ys.append(y)
        return torch.stack(ys)

    def scanned(step: Spelling, h: Any, xs: Any) -> Any:
        # It refuses a result that aliases another, or one that backward saves.
        def copied(h: Any, xs: Any) -> Any:
            return tuple(each.clone() for each in step(h, xs))

        return scan(copied, start(h), [x.contiguous() for x in xs])[1]

    # torch's associative_scan is no faster than this, and takes four times as long to compile.
    def log_steps(a: Any, x: Any, h0: Any) -> Any:
        shift = 1
        while shift < a.shape[1]:
            x = x + a * nn.pad(x[:, :-shift], (0, 0, shift, 0))
            a = a * nn.pad(a[:, :-shift], (0, 0, shift, 0), value=1.0)
            shift *= 2
        return a * h0[:, None] + x

    def convolved(x: Any, weight: Any, bias: Any) -> Any:
        y = nn.conv1d(x, weight[:, None], bias, padding=weight.shape[1] - 1, groups=len(weight))
        return nn.silu(y[..., : x.shape[2]])

    def tapped(x: Any, weight: Any, bias: Any) -> Any:
        return nn.silu(by_taps(nn.pad(x, (weight.shape[1] - 1, 0)), weight, bias))

    def segment_softmax(src: Any, index: Any, count: int) -> Any:
        spread = index.view(-1, *[1] * (src.dim() - 1)).expand_as(src)
        zeros = src.new_zeros(count, *src.shape[1:])
        top = zeros.scatter_reduce(0, spread, src.detach(), "amax", include_self=False)
        p = (src - top.index_select(0, index)).exp()
        return p / zeros.scatter_add(0, spread, p).index_select(0, index)

    def message_passing(x: Any, weight: Any, source: Any, target: Any) -> Any:
        return torch.zeros_like(x).index_add(0, target, weight[:, None] * x.index_select(0, source))

    linear_loop, tanh_loop = recurrences(torch.tanh, looped)
    linear_scan, tanh_scan = recurrences(torch.tanh, scanned)
    return {
        "linear_recurrence": [Eager(linear_loop), linear_scan, log_steps],
        "tanh_recurrence": [Eager(tanh_loop), tanh_scan],
        "selective_scan": [
            Eager(selective(nn, torch.exp, looped)),
            selective(nn, torch.exp, scanned),
        ],
        "causal_conv1d": [Eager(convolved), convolved, tapped],
        "segment_softmax": [Eager(segment_softmax), segment_softmax],
        "edge_softmax": [Eager(segment_softmax), segment_softmax],
        "message_passing": [message_passing],
    }


def in_jax(jnp: Any) -> dict[str, list[Spelling | Eager]]:
    import jax
    from jax import lax, nn

    def scanned(step: Spelling, h: Any, xs: Any) -> Any:
        return lax.scan(step, jnp.zeros(h) if isinstance(h, tuple) else h, xs)[1]

    def recomputed(step: Spelling, h: Any, xs: Any) -> Any:
        return scanned(jax.checkpoint(step, prevent_cse=False), h, xs)

    def associative(a: Any, x: Any, h0: Any) -> Any:
        gates, sums = lax.associative_scan(compose, (a, x), axis=1)
        return gates * h0[:, None] + sums

    # lax.conv_general_dilated takes about 30 times as long.
    def tapped(x: Any, weight: Any, bias: Any) -> Any:
        padded = jnp.pad(x, [(0, 0), (0, 0), (weight.shape[1] - 1, 0)])
        return nn.silu(by_taps(padded, weight, bias))

    def segment_softmax(src: Any, index: Any, count: int) -> Any:
        p = jnp.exp(src - jax.ops.segment_max(lax.stop_gradient(src), index, count)[index])
        return p / jax.ops.segment_sum(p, index, count)[index]

    def message_passing(x: Any, weight: Any, source: Any, target: Any) -> Any:
        return jax.ops.segment_sum(weight[:, None] * x[source], target, len(x))

    linear, tanh = zip(
        *(recurrences(jnp.tanh, each) for each in (scanned, recomputed)), strict=True
    )
    return {
        "linear_recurrence": [*linear, associative],
        "tanh_recurrence": [*tanh],
        "selective_scan": [selective(nn, jnp.exp, each) for each in (scanned, recomputed)],
        "causal_conv1d": [tapped],
        "segment_softmax": [segment_softmax],
        "edge_softmax": [segment_softmax],
        "message_passing": [message_passing],
    }

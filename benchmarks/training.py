"""Times training DistilGPT2 on 2 x 256 tokens beside torch, and measures its memory. Linux only.

The weights are random. Each work has a process of its own, and the works of a row take turns.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from footprint import status_bytes
from turns import fresh_process

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

LAYERS, WIDTH, VOCABULARY, POSITIONS = 6, 768, 50257, 1024
BATCH, LENGTH = 2, 256
RATE = 1e-4
# Each row's works. The first is compared with the others.
ROWS = {
    "a step with AdamW": ["ours step", "torch step"],
    "a second micro-batch": ["ours deferred", "ours accumulated", "torch accumulated"],
    "backward alone": ["ours deferred_backward", "ours backward"],
    "forward and backward, autocast": ["ours autocast", "ours float32", "torch autocast"],
    "forward and backward, checkpoints": ["ours checkpointed", "ours float32"],
}


def shapes() -> dict[str, tuple[int, ...]]:
    found = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    sides = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    norms = ["ln_f"]
    for layer in range(LAYERS):
        norms += [f"h.{layer}.ln_1", f"h.{layer}.ln_2"]
        for name, (rows, columns) in sides.items():
            found[f"h.{layer}.{name}.weight"] = (rows * WIDTH, columns * WIDTH)
            found[f"h.{layer}.{name}.bias"] = (columns * WIDTH,)
    return found | {f"{name}.{part}": (WIDTH,) for name in norms for part in ("weight", "bias")}


def initial(tensor: Callable[..., Any]) -> tuple[dict[str, Any], Any, Any]:
    """The weights, the tokens and the targets."""
    rng = np.random.default_rng(0)
    weights = {}
    for name, shape in shapes().items():
        centre = float("ln_" in name and name.endswith("weight"))
        values = (rng.random(shape, np.float32) - 0.5) * 0.07 + centre
        weights[name] = tensor(values, requires_grad=True)
    return weights, *map(tensor, rng.integers(VOCABULARY, size=(2, BATCH, LENGTH)))


class Model:
    """Each public method is a work. It returns the loss, and may restart the clock."""

    weights: dict[str, Any]
    started: float
    loss: Callable[..., Any]
    low_precision: Callable[[], Any]

    def _clear(self) -> None:
        for weight in self.weights.values():
            weight.grad = None

    def accumulated(self) -> float:
        loss = self.loss()
        loss.backward()
        return loss.item()

    def float32(self) -> float:
        self._clear()
        return self.accumulated()

    def autocast(self) -> float:
        self._clear()
        with self.low_precision():
            loss = self.loss()
        loss.backward()
        return loss.item()

    def step(self) -> float:
        loss = self.float32()
        self.optimizer.step()
        return loss


class Ours(Model):
    def __init__(self) -> None:
        import gpt2_model
        import opwright

        self.parts, self.checkpoint = gpt2_model, opwright.checkpoint
        self.low_precision = functools.partial(opwright.autocast, "bfloat16")
        self.imported = status_bytes("VmRSS")
        self.weights, self.tokens, self.targets = initial(opwright.tensor)

    @functools.cached_property
    def optimizer(self) -> Any:
        return self.parts.AdamW(self.weights, RATE)

    def loss(self, run: Callable[..., Any] = lambda fn, *args: fn(*args)) -> Any:
        x = self.parts.embed(self.weights, self.tokens)
        for layer in range(LAYERS):
            x = run(functools.partial(self.parts.block, self.weights, layer), x)
        return self.parts.loss_of(self.weights, x, self.targets)

    def deferred(self) -> float:
        loss = self.loss()
        loss.backward(defer=self.weights.values())()
        return loss.item()

    def backward(self, defer: Any = None) -> float:
        self._clear()
        loss = self.loss()
        self.started = time.process_time()
        if finish := loss.backward(defer=defer):
            finish()
        return loss.item()

    def deferred_backward(self) -> float:
        return self.backward(self.weights.values())

    def checkpointed(self) -> float:
        self._clear()
        loss = self.loss(self.checkpoint)
        loss.backward()
        return loss.item()


class Torch(Model):
    def __init__(self) -> None:
        import torch
        import torch._dynamo  # an optimizer imports it, and that memory is not the step's

        self.torch, self.functions = torch, torch.nn.functional
        self.low_precision = functools.partial(torch.autocast, "cpu", torch.bfloat16)
        self.imported = status_bytes("VmRSS")
        self.weights, self.tokens, self.targets = initial(torch.tensor)

    @functools.cached_property
    def optimizer(self) -> Any:
        return self.torch.optim.AdamW(self.weights.values(), RATE, fused=True)

    def _linear(self, name: str, x: Any) -> Any:
        return self.torch.addmm(self.weights[f"{name}.bias"], x, self.weights[f"{name}.weight"])

    def _norm(self, name: str, x: Any) -> Any:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.functions.layer_norm(x, (WIDTH,), weight, bias)

    def loss(self) -> Any:
        f, table = self.functions, self.weights["wte.weight"]
        x = (f.embedding(self.tokens, table) + self.weights["wpe.weight"][:LENGTH]).flatten(0, 1)
        for name in (f"h.{layer}" for layer in range(LAYERS)):
            mixed = self._linear(f"{name}.attn.c_attn", self._norm(f"{name}.ln_1", x))
            q, k, v = mixed.view(BATCH, LENGTH, 3, -1, 64).permute(2, 0, 3, 1, 4)
            heads = f.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self._linear(f"{name}.attn.c_proj", heads.transpose(1, 2).reshape(x.shape))
            hidden = self._linear(f"{name}.mlp.c_fc", self._norm(f"{name}.ln_2", x))
            x = x + self._linear(f"{name}.mlp.c_proj", f.gelu(hidden, approximate="tanh"))
        return f.cross_entropy(f.linear(self._norm("ln_f", x), table), self.targets.flatten())


@functools.cache
def model_of(side: str) -> Any:
    model = Ours() if side == "ours" else Torch()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    return model


def run_once(work: str) -> tuple[float, int, float]:
    """Its seconds, the peak of resident bytes above the imports', and its loss."""
    side, method = work.split()
    model = model_of(side)
    model.started = time.process_time()
    loss = getattr(model, method)()
    return time.process_time() - model.started, status_bytes("VmHWM") - model.imported, loss


def compare(works: list[str], rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        processes = {work: stack.enter_context(fresh_process(1)) for work in works}
        taken = [
            [process.submit(run_once, work).result() for work, process in processes.items()]
            for _ in range(rounds + 1)
        ]
    # The first round allocates what the later ones keep.
    seconds, peaks, losses = np.transpose(taken[1:])
    np.testing.assert_allclose(losses, np.broadcast_to(losses[0], losses.shape), rtol=1e-2)
    for work, best, peak in zip(works, seconds.min(1), peaks.max(1), strict=True):
        ratios = best / seconds[0].min(), peak / peaks[0].max()
        print(
            f"  {work:24} {best:6.3f} s ({ratios[0]:.2f})  {peak / 1e6:6.0f} MB ({ratios[1]:.2f})"
        )


def time_rows(count: int) -> float:
    import opwright

    x = opwright.tensor(np.ones((count, 256), np.float32), requires_grad=True)
    loss = sum((row * row).sum() for row in x)
    started = time.process_time()
    loss.backward()
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5, help="(default: 5)")
    parser.add_argument("--only", default="", help="the rows whose title has this text")
    args = parser.parse_args()
    for title, works in ROWS.items():
        if args.only in title:
            print(title, flush=True)
            compare(works, args.rounds)
    if args.only in (title := "backward through `for row in x`"):
        with fresh_process(1) as process:
            few, many = (min(process.map(time_rows, [n] * args.rounds)) for n in (1000, 10_000))
        print(f"{title}\n  1,000 rows {few * 1e3:.2f} ms; 10,000 rows {many / few:.1f} times that")


if __name__ == "__main__":
    main()

"""Fine-tunes DistilGPT2 with formulas for its norm, activation and loss, beside the stock model.

The formulas are in formulas/gpt2.yaml. The first run builds them, and downloads 350 MB of weights.
Needs torch and transformers: pip install torch transformers
"""

from __future__ import annotations

import argparse
import copy
import random
import statistics
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, GPT2LMHeadModel

import opwright

MODEL = "distilbert/distilgpt2"
LENGTHS = range(48, 176)
RATE = 5e-5
IGNORED = -100
# Of the largest element. Stock's own gradient is up to 5e-4 from what float64 gives.
TOLERANCES = {"logits": 1e-4, "loss": 1e-4, "gradient": 5e-3}

formulas = opwright.load(Path(__file__).parent / "formulas" / "gpt2.yaml").torch


class LayerNorm(nn.Module):
    def __init__(self, stock: nn.LayerNorm) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = stock.weight, stock.bias, stock.eps

    def forward(self, x: Tensor) -> Tensor:
        return formulas.layer_norm(x, self.weight, self.bias, self.eps)


class Gelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return formulas.gelu_new(x)


def next_token_loss(
    logits: Tensor, labels: Tensor, num_items_in_batch: Tensor | None = None, **_: object
) -> Tensor:
    # Shifting the labels, not the logits, spares a copy of the largest tensor.
    target = nn.functional.pad(labels[..., 1:], (0, 1), value=IGNORED)
    # transformers' Trainer gives the count when it accumulates gradients over several batches.
    count = (target != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch
    return formulas.cross_entropy(logits.float(), target, IGNORED).sum() / count


def swap(model: GPT2LMHeadModel) -> GPT2LMHeadModel:
    """Puts the formulas into the model. Its parameters keep their names, so checkpoints fit."""
    for block in model.transformer.h:
        block.ln_1, block.ln_2 = LayerNorm(block.ln_1), LayerNorm(block.ln_2)
        block.mlp.act = Gelu()
    model.transformer.ln_f = LayerNorm(model.transformer.ln_f)
    model.loss_function = next_token_loss
    return model


def passages(count: int) -> tuple[list[Tensor], list[Tensor]]:
    """From Python's language reference: some of many lengths to train on, and two to hold out."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer("\n".join(topics.values()), return_tensors="pt", verbose=False).input_ids
    rng = random.Random(0)
    pieces = list(tokens.split(max(LENGTHS), dim=1)[:-1])
    rng.shuffle(pieces)
    pairs = zip(cycle(pieces[2:]), cycle(rng.sample(LENGTHS, len(LENGTHS))))
    # Copies, so that torch.compile sees plain tensors and not views of the whole text.
    return [piece[:, :length].clone() for piece, length in islice(pairs, count)], pieces[:2]


def check(stock: GPT2LMHeadModel, ours: GPT2LMHeadModel, tokens: Tensor) -> None:
    def results(model: GPT2LMHeadModel) -> dict[str, Tensor]:
        out = model(tokens, labels=tokens, use_cache=False)
        # The position embedding's gradient has come back through every layer.
        (gradient,) = torch.autograd.grad(out.loss, model.transformer.wpe.weight)
        return {"logits": out.logits, "loss": out.loss, "gradient": gradient}

    expected = results(stock)
    for name, value in results(ours).items():
        error = ((value - expected[name]).abs().max() / expected[name].abs().max()).item()
        print(f"{name:8}  relative error {error:.1e}")
        if not error < TOLERANCES[name]:
            raise SystemExit(f"the formulas do not give the stock model's {name}")


class Run:
    """One model's training, and what is measured of it."""

    def __init__(self, model: GPT2LMHeadModel, compiled: bool) -> None:
        self.optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)
        # Without `dynamic`, one model would spend a graph on finding the axes that vary for both.
        self.model = torch.compile(model, backend=self.count, dynamic=True) if compiled else model
        self.graphs = 0
        self.seconds: list[float] = []

    def count(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        # Counted afterwards, as torch may abandon a graph here and trace it again.
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        self.graphs += 1
        return compiled

    def step(self, tokens: Tensor) -> float:
        start = time.perf_counter()
        loss = self.model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.seconds.append(time.perf_counter() - start)
        return loss.item()


@torch.no_grad()
def held_out_loss(model: GPT2LMHeadModel, texts: list[Tensor]) -> float:
    return statistics.mean(model(each, labels=each, use_cache=False).loss.item() for each in texts)


def train(stock: Run, ours: Run, texts: list[Tensor]) -> None:
    print(f"\nstep  tokens  {'stock loss':>10} {'ms':>6}  {'our loss':>10} {'ms':>6}")
    for step, tokens in enumerate(texts, 1):
        # They take turns, also at going first, so that both meet the same noise.
        losses = {run: run.step(tokens) for run in ((stock, ours) if step % 2 else (ours, stock))}
        cells = (f"{losses[run]:10.4f} {run.seconds[-1] * 1e3:6.0f}" for run in (stock, ours))
        print(f"{step:4}  {tokens.numel():6}", *cells, sep="  ", flush=True)
    theirs, mine = (statistics.median(run.seconds) * 1e3 for run in (stock, ours))
    print(f"\nMedian step: stock {theirs:.0f} ms, ours {mine:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=30, help="for each model (default: 30)")
    parser.add_argument("--compile", action="store_true", help="compile both, and count graphs")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    if args.compile and args.steps < 20:
        parser.error("--compile needs at least 20 steps, to count graphs over as many lengths")

    # Without dropout, both models compute the same function at every step.
    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()
    # Unless its loss is named, the stock model logs a warning, which would cost it a graph break.
    model.loss_type = "ForCausalLM"
    swapped = swap(copy.deepcopy(model))
    texts, held_out = passages(args.steps)
    check(model, swapped, texts[0])

    before = held_out_loss(model, held_out)
    stock, ours = Run(model, args.compile), Run(swapped, args.compile)
    train(stock, ours, texts)
    theirs, mine = (held_out_loss(each, held_out) for each in (model, swapped))
    print(f"Held-out loss: before {before:.4f}, stock {theirs:.4f}, ours {mine:.4f}")
    if args.compile:
        lengths = len({tokens.numel() for tokens in texts})
        print(f"Graphs for {lengths} lengths: stock {stock.graphs}, ours {ours.graphs}")
        if ours.graphs > stock.graphs:
            raise SystemExit("the formulas made torch compile more graphs")


if __name__ == "__main__":
    main()

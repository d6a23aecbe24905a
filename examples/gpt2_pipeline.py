"""Fine-tunes DistilGPT2 as a pipeline of two stages, and compares that with one process.

    mpiexec -n 2 python examples/gpt2_pipeline.py

The first stage waits only for the gradient of its output. So the second sends that back at once,
and both leave their weights' gradients for when they would be idle.

The first run downloads 350 MB. Needs: pip install '.[dist]' huggingface_hub safetensors tokenizers
"""

from __future__ import annotations

import argparse
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

import opwright
from gpt2_model import TABLE, AdamW, Weights, blocks, embed, loss_of
from opwright import Tensor, dist, ops

MODEL = "distilbert/distilgpt2"
LAYERS = (range(3), range(3, 6))
# Both stages use the table: one to embed the tokens, and one to score them.
PARTS = (("wte", "wpe", "h.0.", "h.1.", "h.2."), ("h.3.", "h.4.", "h.5.", "ln_f", "wte"))
RATE = 5e-5
# Of a gradient's largest element.
TOLERANCE = 1e-3

# Each micro-batch's tokens, and the tokens that follow them.
Batch = list[tuple[Tensor, Tensor]]


def load_weights(parts: tuple[str, ...]) -> Weights:
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "numpy") as file:
        names = {key.removeprefix("transformer."): key for key in file.offset_keys()}
        return {
            name: opwright.tensor(file.get_tensor(key), requires_grad=True)
            for name, key in names.items()
            # The file holds each block's causal mask under that name.
            if name.startswith(parts) and not name.endswith(".attn.bias")
        }


def load_batches(steps: int, micro_batches: int, length: int) -> list[Batch]:
    """From Python's language reference, which starts again if it runs out."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokens = tokenizer.encode("\n".join(topics.values())).ids
    return [
        [(opwright.tensor(each[:, :-1]), opwright.tensor(each[:, 1:])) for each in batch]
        for batch in np.resize(tokens, (steps, micro_batches, 1, length + 1))
    ]


def first_stage(weights: Weights, batch: Batch) -> float:
    in_flight = []
    for tokens, _ in batch:
        in_flight.append(blocks(weights, LAYERS[0], embed(weights, tokens)))
        dist.send(in_flight[-1], 1)
    for hidden in in_flight:
        finish = hidden.backward(dist.recv(1), defer=weights.values())
        # The next gradient is still on its way.
        finish()
    return dist.recv(1).item()


def second_stage(weights: Weights, batch: Batch) -> float:
    postponed, total = [], 0.0
    for _, targets in batch:
        hidden = dist.recv(0)
        hidden.requires_grad = True
        loss = loss_of(weights, blocks(weights, LAYERS[1], hidden), targets) / len(batch)
        postponed.append(loss.backward(defer=weights.values()))
        dist.send(hidden.grad, 0)
        total += loss.item()
    dist.send(opwright.tensor(total), 0)
    # The first stage is busy with the last gradient.
    for finish in postponed:
        finish()
    return total


def in_pipeline(weights: Weights, batch: Batch) -> float:
    loss = (first_stage, second_stage)[dist.rank()](weights, batch)
    other = 1 - dist.rank()
    dist.send(weights[TABLE].grad, other)
    ops.add_(weights[TABLE].grad, dist.recv(other))
    return loss


def in_one_process(weights: Weights, batch: Batch) -> float:
    tokens, targets = (ops.concat(each) for each in zip(*batch, strict=True))
    loss = loss_of(weights, blocks(weights, range(6), embed(weights, tokens)), targets)
    loss.backward()
    return loss.item()


def largest_error(ours: Weights, expected: Weights) -> float:
    pairs = ((weight.grad, expected[name].grad) for name, weight in ours.items())
    return max((abs(a - b).max() / abs(b).max()).item() for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=3, help="(default: 3)")
    parser.add_argument("--micro-batches", type=int, default=4, help="in a step (default: 4)")
    parser.add_argument("--length", type=int, default=64, help="up to 1,024 tokens (default: 64)")
    args = parser.parse_args()
    if min(args.steps, args.micro_batches, args.length) < 1 or args.length > 1024:
        parser.error("each number must be at least 1, and --length at most 1,024")
    if dist.world_size() != 2:
        parser.error("it needs two ranks: start it with mpiexec -n 2")

    stage, whole = load_weights(PARTS[dist.rank()]), load_weights(PARTS[0] + PARTS[1])
    optimizers = AdamW(stage, RATE), AdamW(whole, RATE)
    for step, batch in enumerate(load_batches(args.steps, args.micro_batches, args.length), 1):
        loss, expected = in_pipeline(stage, batch), in_one_process(whole, batch)
        error = largest_error(stage, whole)
        print(
            f"step {step}, stage {dist.rank()}: loss {loss:.4f}, in one process {expected:.4f}; "
            f"gradients within {error:.1e}",
            flush=True,
        )
        if not error < TOLERANCE:
            raise RuntimeError("the pipeline's gradients are not those of one process")
        for optimizer in optimizers:
            optimizer.step()


if __name__ == "__main__":
    main()

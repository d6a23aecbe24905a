"""Trains a small Mamba-style model to classify handwritten digits, read one pixel at a time.

Its scan is one entry of formulas/scans.yaml, and only that carries anything from pixel to pixel.
Needs scikit-learn for the data: pip install scikit-learn
"""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opwright
from opwright import Tensor, ops

EPOCHS = 20
BATCH = 32
CHANNELS = 32
STATES = 8
RATE = 0.02

scans = opwright.load(Path(__file__).parent / "formulas" / "scans.yaml")

Weights = dict[str, Tensor]
# Sequences of 64 pixels, each with one feature, and their labels.
Digits = tuple[np.ndarray, np.ndarray]


def load() -> tuple[Digits, Digits]:
    """Those to train on, and those to hold out."""
    pixels, labels = load_digits(return_X_y=True)
    sequences = (pixels[:, None] / 8 - 0.6).astype(np.float32)
    x, held_x, y, held_y = train_test_split(sequences, labels, random_state=0, stratify=labels)
    return (x, y), (held_x, held_y)


def initial_weights() -> Weights:
    rng = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, columns**-0.5, (rows, columns))

    arrays = {
        "embedding": matrix(CHANNELS, 1),
        "position": rng.normal(0, 1, (CHANNELS, 64)),
        **{name: matrix(CHANNELS, CHANNELS) for name in ("delta", "z")},
        **{name: matrix(STATES, CHANNELS) for name in ("B", "C")},
        "log_rate": np.log(np.tile(np.arange(1, STATES + 1) / STATES, (CHANNELS, 1))),
        "D": np.ones(CHANNELS),
        "bias": rng.uniform(-5, -2, CHANNELS),
        "head": matrix(CHANNELS, 10) / CHANNELS,
    }
    return {name: opwright.tensor(x, "float32", requires_grad=True) for name, x in arrays.items()}


def predict(w: Weights, pixels: Tensor) -> Tensor:
    u = ops.silu(w["embedding"] * pixels + w["position"])
    # The step's size, and what is written to the state and read from it, depend on the input.
    delta, B, C, z = (w[name] @ u for name in ("delta", "B", "C", "z"))
    y = scans.selective_scan(u, delta, -ops.exp(w["log_rate"]), B, C, w["D"], z, w["bias"])
    return y[:, :, -1] @ w["head"]


def train(digits: Digits, epochs: int = EPOCHS) -> Weights:
    """With Adam, at a rate that falls to zero."""
    (pixels, labels), rng, weights = digits, np.random.default_rng(1), initial_weights()
    means = {name: ops.full(weight.shape, 0.0) for name, weight in weights.items()}
    squares, batches, step = dict(means), len(labels) // BATCH, 0
    for epoch in range(1, epochs + 1):
        losses = []
        for batch in np.array_split(rng.permutation(len(labels)), batches):
            scores = predict(weights, opwright.tensor(pixels[batch]))
            loss = ops.cross_entropy_with_softmax(scores, opwright.tensor(labels[batch]))[1].mean()
            losses.append(loss.item())
            gradients = opwright.grad(loss, list(weights.values()))
            step += 1
            rate = (
                RATE * (1 - step / (epochs * batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            )
            with opwright.no_grad():
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
                    means[name] = 0.9 * means[name] + 0.1 * gradient
                    squares[name] = 0.99 * squares[name] + 0.01 * gradient * gradient
                    ops.subtract_(weight, rate * means[name] / (ops.sqrt(squares[name]) + 1e-8))
        print(f"epoch {epoch:2}/{epochs}  loss {np.mean(losses):.4f}", flush=True)
    return weights


def accuracy(weights: Weights, digits: Digits) -> float:
    with opwright.no_grad():
        guesses = ops.argmax(predict(weights, opwright.tensor(digits[0])), -1)
    return float(np.mean(guesses.numpy() == digits[1]))


def main() -> None:
    training, held_out = load()
    start = time.perf_counter()
    weights = train(training)
    seconds = time.perf_counter() - start
    print(f"Held-out accuracy {accuracy(weights, held_out):.1%} in {seconds:.1f} s")


if __name__ == "__main__":
    main()

"""Trains a classifier of handwritten digits twice: with autograd, and with direct gradient calls.

Needs scikit-learn for the data: pip install scikit-learn
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opwright
from opwright import Tensor, ops

EPOCHS = 30
BATCH = 32
HIDDEN = 128
RATE = 0.05
MOMENTUM = 0.9

Weights = list[Tensor]
Gradients = Callable[[Weights, Tensor, Tensor], tuple[Tensor, Weights]]


class Digits(NamedTuple):
    train_images: np.ndarray
    test_images: np.ndarray
    train_labels: np.ndarray
    test_labels: np.ndarray


def load() -> Digits:
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    return Digits(*train_test_split(images, labels, random_state=0, stratify=labels))


def initial_weights() -> Weights:
    rng = np.random.default_rng(0)
    arrays = [
        rng.normal(0, (2 / 64) ** 0.5, (64, HIDDEN)),
        np.zeros(HIDDEN),
        rng.normal(0, (1 / HIDDEN) ** 0.5, (HIDDEN, 10)),
        np.zeros(10),
    ]
    return [opwright.tensor(array, "float32", requires_grad=True) for array in arrays]


def predict(weights: Weights, images: Tensor) -> Tensor:
    w1, b1, w2, b2 = weights
    return ops.relu(images @ w1 + b1) @ w2 + b2


def with_autograd(weights: Weights, images: Tensor, labels: Tensor) -> tuple[Tensor, Weights]:
    _, losses = ops.cross_entropy_with_softmax(predict(weights, images), labels)
    loss = losses.mean()
    for weight in weights:
        weight.grad = None
    loss.backward()
    return loss, [weight.grad for weight in weights if weight.grad is not None]


@opwright.no_grad()
def by_hand(weights: Weights, images: Tensor, labels: Tensor) -> tuple[Tensor, Weights]:
    w1, b1, w2, b2 = weights
    product1 = images @ w1
    hidden = ops.relu(product1 + b1)
    product2 = hidden @ w2
    softmax, losses = ops.cross_entropy_with_softmax(product2 + b2, labels)
    loss = losses.mean()

    d_losses = ops.mean_grad(losses, ops.full([], 1.0))
    d_scores = ops.cross_entropy_with_softmax_grad(labels, softmax, d_losses)
    d_product2, d_b2 = ops.add_grad(product2, b2, d_scores)
    d_hidden, d_w2 = ops.matmul_grad(hidden, w2, d_product2)
    d_product1, d_b1 = ops.add_grad(product1, b1, ops.relu_grad(hidden, d_hidden))
    _, d_w1 = ops.matmul_grad(images, w1, d_product1, needs=(False, True))
    return loss, [d_w1, d_b1, d_w2, d_b2]


def train(gradients_of: Gradients, digits: Digits) -> Weights:
    rng = np.random.default_rng(1)
    weights = initial_weights()
    velocities = [ops.full(weight.shape, 0.0) for weight in weights]
    for epoch in range(1, EPOCHS + 1):
        order = rng.permutation(len(digits.train_labels))
        losses = []
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            images = opwright.from_dlpack(digits.train_images[batch])
            labels = opwright.from_dlpack(digits.train_labels[batch])
            loss, gradients = gradients_of(weights, images, labels)
            losses.append(loss.item())
            with opwright.no_grad():
                for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                    ops.add_(ops.scale_(velocity, MOMENTUM), gradient)
                    ops.subtract_(weight, RATE * velocity)
        if epoch % 5 == 0:
            print(f"  epoch {epoch:2}/{EPOCHS}  loss {np.mean(losses):.4f}", flush=True)
    return weights


def accuracy(weights: Weights, digits: Digits) -> float:
    with opwright.no_grad():
        guesses = ops.argmax(predict(weights, opwright.tensor(digits.test_images)), -1)
    return float(np.mean(guesses.numpy() == digits.test_labels))


def largest_difference(weights: Weights, digits: Digits) -> float:
    """Between the two ways of computing the gradients, at the same weights."""
    batch = opwright.tensor(digits.train_images), opwright.tensor(digits.train_labels)
    pairs = zip(with_autograd(weights, *batch)[1], by_hand(weights, *batch)[1], strict=True)
    return max(float(np.abs(a.numpy() - b.numpy()).max()) for a, b in pairs)


def main() -> None:
    digits = load()
    methods: dict[str, Gradients] = {"backward()": with_autograd, "direct *_grad calls": by_hand}
    for name, gradients_of in methods.items():
        print(f"Training with {name}")
        start = time.perf_counter()
        weights = train(gradients_of, digits)
        seconds = time.perf_counter() - start
        print(f"{name}: held-out accuracy {accuracy(weights, digits):.1%} in {seconds:.2f} s\n")
    difference = largest_difference(initial_weights(), digits)
    print(f"At the same weights, their gradients differ by at most {difference:.1e}")


if __name__ == "__main__":
    main()

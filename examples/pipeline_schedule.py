"""Trains on handwritten digits with a backward pass that is scheduled by hand.

In a pipeline, a stage waits only for the gradient of its output. So a schedule sends all the input
gradients back first, and leaves the weight gradients for when a stage would be idle. Here the
stages share one process, and take the same steps in that order.

Needs scikit-learn for the data: pip install scikit-learn
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opwright
from opwright import Tensor, ops

WIDTHS = (64, 96, 48, 10)
EPOCHS = 30
BATCH = 64
MICRO_BATCHES = 4
RATE = 0.3


@dataclass
class Stage:
    weight: Tensor
    bias: Tensor
    is_last: bool

    def forward(self, x: Tensor) -> Tensor:
        activation = "none" if self.is_last else "relu"
        return ops.fused_gemm_epilogue(x, self.weight, self.bias, False, False, activation)[0]


def load() -> list[np.ndarray]:
    """Training images, test images, training labels and test labels."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    return train_test_split(images, labels, random_state=0, stratify=labels)


def initial_stages() -> list[Stage]:
    rng = np.random.default_rng(0)
    stages = []
    for number, (inputs, outputs) in enumerate(pairwise(WIDTHS), 2):
        arrays = rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), np.zeros(outputs)
        weight, bias = (opwright.tensor(each, "float32", requires_grad=True) for each in arrays)
        stages.append(Stage(weight, bias, is_last=number == len(WIDTHS)))
    return stages


def parameters(stages: list[Stage]) -> list[Tensor]:
    return [each for stage in stages for each in (stage.weight, stage.bias)]


def forward(stages: list[Stage], images: np.ndarray) -> list[Tensor]:
    """Each stage's input, and then the scores."""
    values = [opwright.tensor(images)]
    for stage in stages:
        values.append(stage.forward(values[-1]))
    return values


def with_autograd(stages: list[Stage], images: np.ndarray, labels: np.ndarray) -> list[Tensor]:
    _, losses = ops.cross_entropy_with_softmax(forward(stages, images)[-1], opwright.tensor(labels))
    return list(opwright.grad(losses.mean(), parameters(stages)))


@opwright.no_grad()
def scheduled(stages: list[Stage], images: np.ndarray, labels: np.ndarray) -> list[Tensor]:
    # The forward pass of every micro-batch.
    in_flight = [forward(stages, part) for part in np.array_split(images, MICRO_BATCHES)]

    # The input gradients. Each stage puts aside what its weight gradients will need.
    postponed: list[list[tuple[Tensor, Tensor]]] = [[] for _ in stages]
    for values, part in zip(in_flight, np.array_split(labels, MICRO_BATCHES), strict=True):
        targets = opwright.tensor(part)
        softmax, losses = ops.cross_entropy_with_softmax(values[-1], targets)
        share = ops.full_like(losses, 1 / len(labels))
        grad = ops.cross_entropy_with_softmax_grad(targets, softmax, share)
        for index in reversed(range(len(stages))):
            x = values[index]
            postponed[index].append((x, grad))
            if index > 0:
                x_grad, _ = ops.matmul_grad(x, stages[index].weight, grad, needs=(True, False))
                grad = ops.relu_grad(x, x_grad)

    # The weight gradients, added up over the micro-batches.
    gradients = []
    for work in postponed:
        totals = None, None
        for x, grad in work:
            totals = ops.fused_linear_param_grad_add(x, grad, *totals)
        gradients += totals
    return gradients


@opwright.no_grad()
def train(images: np.ndarray, labels: np.ndarray) -> list[Stage]:
    rng = np.random.default_rng(1)
    stages = initial_stages()
    for _ in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(labels)), len(labels) // BATCH):
            gradients = scheduled(stages, images[batch], labels[batch])
            for parameter, gradient in zip(parameters(stages), gradients, strict=True):
                ops.subtract_(parameter, RATE * gradient)
    return stages


@opwright.no_grad()
def accuracy(stages: list[Stage], images: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(ops.argmax(forward(stages, images)[-1], -1).numpy() == labels))


def main() -> None:
    train_images, test_images, train_labels, test_labels = load()
    task = initial_stages(), train_images, train_labels
    pairs = zip(scheduled(*task), with_autograd(*task), strict=True)
    difference = max(float(np.abs(a.numpy() - b.numpy()).max()) for a, b in pairs)
    print(f"The scheduled gradients differ from autograd's by at most {difference:.1e}")
    stages = train(train_images, train_labels)
    print(
        f"Held-out accuracy after {EPOCHS} epochs: {accuracy(stages, test_images, test_labels):.1%}"
    )


if __name__ == "__main__":
    main()

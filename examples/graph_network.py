"""Trains a two-layer graph convolutional network, with sparse matmul, on handwritten digits.

Each image is a node, joined to its nearest neighbours. Only ten nodes of each digit have a label,
and the graph carries what they teach to the rest.

Needs scikit-learn for the data: pip install scikit-learn
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import kneighbors_graph

import opwright
from opwright import Tensor, ops, sparse

NEIGHBOURS = 10
LABELS_PER_DIGIT = 10
HIDDEN = 32
STEPS = 200
RATE = 0.5
# cross_entropy_with_softmax ignores this label.
UNLABELLED = -100


class Graph(NamedTuple):
    adjacency: Tensor
    features: Tensor
    known_labels: np.ndarray
    true_labels: np.ndarray


def load(neighbours: int = NEIGHBOURS) -> Graph:
    pixels, labels = load_digits(return_X_y=True)
    # Each node counts as its own first neighbour.
    edges = kneighbors_graph(pixels, neighbours + 1, include_self=True)
    edges = edges.maximum(edges.T).tocoo()
    degrees = np.bincount(edges.row)
    edges.data /= np.sqrt(degrees[edges.row] * degrees[edges.col])
    rng = np.random.default_rng(0)
    known = np.full(len(labels), UNLABELLED)
    for digit in range(10):
        known[rng.choice(np.flatnonzero(labels == digit), LABELS_PER_DIGIT, replace=False)] = digit
    features = opwright.tensor((pixels - pixels.mean(0)) / 16, "float32")
    return Graph(sparse.from_scipy(edges.tocsr().astype(np.float32)), features, known, labels)


def predict(weights: list[Tensor], graph: Graph) -> Tensor:
    hidden = ops.relu(ops.sparse_matmul(graph.adjacency, graph.features @ weights[0]))
    return ops.sparse_matmul(graph.adjacency, hidden @ weights[1])


def train(graph: Graph) -> list[Tensor]:
    rng = np.random.default_rng(1)
    weights = [
        opwright.tensor(rng.normal(0, shape[0] ** -0.5, shape), "float32", requires_grad=True)
        for shape in ((64, HIDDEN), (HIDDEN, 10))
    ]
    labels = opwright.tensor(graph.known_labels)
    for step in range(1, STEPS + 1):
        _, losses = ops.cross_entropy_with_softmax(predict(weights, graph), labels)
        loss = losses.sum() / (10 * LABELS_PER_DIGIT)
        gradients = opwright.grad([loss], weights)
        with opwright.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                ops.subtract_(weight, RATE * gradient)
        if step % 50 == 0:
            print(f"  step {step:3}/{STEPS}  loss {loss.item():.4f}", flush=True)
    return weights


def accuracy(weights: list[Tensor], graph: Graph) -> float:
    """On the nodes whose labels were not used."""
    with opwright.no_grad():
        guesses = ops.argmax(predict(weights, graph), -1).numpy()
    return float(np.mean((guesses == graph.true_labels)[graph.known_labels == UNLABELLED]))


def main() -> None:
    for neighbours in (NEIGHBOURS, 0):
        graph = load(neighbours)
        print(f"Training with {neighbours} neighbours for each node")
        print(f"Accuracy on the unlabelled nodes: {accuracy(train(graph), graph):.1%}\n")


if __name__ == "__main__":
    main()

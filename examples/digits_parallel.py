"""Trains the classifier of digits.py data-parallel, tensor-parallel, and on four ranks both.

    pip install 'opwright[dist,examples]'
    mpiexec -n 4 python examples/digits_parallel.py

The model and its gradients are digits.py's own. Only the placements of the tensors differ.
"""

from __future__ import annotations

import numpy as np

import opwright
from digits import (
    BATCH,
    EPOCHS,
    MOMENTUM,
    RATE,
    Digits,
    Weights,
    accuracy,
    initial_weights,
    load,
    with_autograd,
)
from opwright import dist, ops
from opwright.dist import Replicate, Shard

# Along a mesh dimension of each kind: the placement of a batch, and those of w1, b1, w2 and b2.
BATCH_PLACEMENT = {"data": Shard(0), "tensor": Replicate()}
WEIGHT_PLACEMENTS = {
    "data": [Replicate()] * 4,
    # Each rank has some of the hidden units: columns of the first layer, and rows of the second.
    "tensor": [Shard(1), Shard(0), Shard(0), Replicate()],
}


def layouts() -> dict[str, tuple[dist.Mesh, list[str]]]:
    """Each has a mesh, and the kind of each of its dimensions."""
    line = dist.Mesh(list(range(dist.world_size())))
    found = {"data-parallel": (line, ["data"]), "tensor-parallel": (line, ["tensor"])}
    if dist.world_size() == 4:
        found["both, 2 x 2"] = dist.Mesh([[0, 1], [2, 3]]), ["data", "tensor"]
    return found


def train(mesh: dist.Mesh, kinds: list[str], digits: Digits, epochs: int = EPOCHS) -> Weights:
    """Gives the trained weights, whole."""
    # Every rank has the same seeds, and so the same first weights and the same batches.
    rng = np.random.default_rng(1)
    weights = [
        dist.shard_tensor(weight, mesh, [WEIGHT_PLACEMENTS[kind][index] for kind in kinds])
        for index, weight in enumerate(initial_weights())
    ]
    velocities = [ops.full_like(weight, 0.0) for weight in weights]
    placements = [BATCH_PLACEMENT[kind] for kind in kinds]
    for _ in range(epochs):
        order = rng.permutation(len(digits.train_labels))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            images, labels = (
                dist.shard_tensor(opwright.from_dlpack(array[batch]), mesh, placements)
                for array in (digits.train_images, digits.train_labels)
            )
            _, gradients = with_autograd(weights, images, labels)
            with opwright.no_grad():
                for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                    ops.add_(ops.scale_(velocity, MOMENTUM), gradient)
                    ops.subtract_(weight, RATE * velocity)
    return [weight.detach().full() for weight in weights]


def main() -> None:
    digits = load()
    for name, (mesh, kinds) in layouts().items():
        weights = train(mesh, kinds, digits)
        if dist.rank() == 0:
            print(
                f"{name} on {mesh}: held-out accuracy {accuracy(weights, digits):.1%}", flush=True
            )


if __name__ == "__main__":
    main()

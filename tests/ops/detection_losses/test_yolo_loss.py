"""yolo_loss against a loop over the boxes."""

import itertools

import numpy as np
import pytest

from ops.losses.against_torch import assert_as_torch, torch
from opwright import ops
from samples import convert, spread

ANCHORS, MASK, CLASSES, SIDE, PIXELS = [3, 4, 9, 7, 20, 18], [1, 0], 3, 3, 24
X = spread(2, 2 * (5 + CLASSES), SIDE, SIDE, low=-1, high=1)
BOXES = np.random.default_rng(0).uniform(0.05, [0.95, 0.95, 0.5, 0.5], (2, 6, 4))
BOXES[0, 1], BOXES[0, 2, 2:], BOXES[1, 3] = 0, 0.8, BOXES[1, 2] + 0.001
LABELS, SCORES = np.arange(12).reshape(2, 6) % CLASSES, spread(2, 6, low=0.2, high=1)


def overlap(a, b):
    sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2) - np.maximum(
        a[:2] - a[2:] / 2, b[:2] - b[2:] / 2
    )
    common = sides.clip(0).prod()
    return common / (a[2:].prod() + b[2:].prod() - common)


def entropy(x, target):
    return (torch.nn.functional.softplus(x) - x * torch.as_tensor(target, dtype=x.dtype)).sum()


def image_loss(x, boxes, labels, scores, smoothing, stretch):
    x, shapes = x.reshape(2, -1, SIDE, SIDE), np.reshape(ANCHORS, (-1, 2)) / PIXELS
    real = [i for i, box in enumerate(boxes) if box[2] > 0]
    loss, objects = 0, {}
    for i in real:
        box = boxes[i]
        best = np.argmax([overlap(np.r_[0, 0, box[2:]], np.r_[0, 0, each]) for each in shapes])
        if best in MASK:
            column, row = (box[:2] * SIDE).astype(int)
            cell = x[MASK.index(best), :, row, column]
            objects[MASK.index(best), row, column] = scores[i]
            sizes = (cell[2:4] - torch.tensor(np.log(box[2:] / shapes[best]))).abs().sum()
            place = (entropy(cell[:2], box[:2] * SIDE % 1) + sizes) * (2 - box[2] * box[3])
            loss += scores[i] * (
                place + entropy(cell[5:], abs(np.eye(CLASSES)[labels[i]] - smoothing))
            )
    for slot, row, column in itertools.product(range(2), range(SIDE), range(SIDE)):
        cell = x[slot, :, row, column]
        raw = cell.detach().numpy()
        centre = ([column, row] + (1 / (1 + np.exp(-raw[:2])) - 0.5) * stretch + 0.5) / SIDE
        guess = np.r_[centre, np.exp(raw[2:4]) * shapes[MASK[slot]]]
        if (slot, row, column) in objects:
            loss += entropy(cell[4], 1) * objects[slot, row, column]
        elif all(overlap(guess, boxes[i]) <= 0.25 for i in real):
            loss += entropy(cell[4], 0)
    return loss


@pytest.mark.parametrize(("scores", "smooth", "stretch"), [(SCORES, True, 1.4), (None, False, 1)])
@pytest.mark.parametrize("count", [6, 0])
def test_values_and_gradient(scores, smooth, stretch, count):
    truth = [each if each is None else each[:, :count] for each in (BOXES, LABELS, scores)]

    def ours(x):
        return ops.yolo_loss(x, *convert(truth), ANCHORS, MASK, CLASSES, 0.25, 8, smooth, stretch)

    def theirs(x):
        images = zip(x, *truth[:2], np.ones((2, 6)) if scores is None else scores, strict=True)
        return torch.stack([image_loss(*each, smooth / 40, stretch) for each in images])

    assert_as_torch(ours, theirs, [X])


@pytest.mark.parametrize(
    ("changed", "error", "message"),
    [
        ({0: X[..., :2]}, ValueError, r"x must be \[images, 16, side, side\]"),
        ({1: BOXES + np.array([1, 0, 0, 0])}, IndexError, "gt_box's centres"),
        ({2: LABELS + 3}, IndexError, "gt_label must be in"),
        ({3: SCORES[0]}, ValueError, "gt_score must have shape"),
        ({4: [3, 4, 5]}, ValueError, "pairs of positive sizes"),
        ({5: [0, 3]}, ValueError, "pick from 3 anchors"),
    ],
)
def test_errors(changed, error, message):
    args = [X, BOXES, LABELS, SCORES, ANCHORS, MASK, CLASSES, 0.7, 8]
    with pytest.raises(error, match=message):
        ops.yolo_loss(*convert([changed.get(i, each) for i, each in enumerate(args)]))

import numpy as np

from samples import spread

# The first box counts, the second belongs to an anchor of another scale, and the third is padding.
BOXES = np.array([[[0.3, 0.6, 0.25, 0.4], [0.7, 0.3, 0.8, 0.7], [0.2, 0.2, -0.1, 0.3]]])


def samples():
    tensors = (
        spread(1, 7, 2, 2, low=-1, high=1),
        BOXES,
        np.int32([[1, 0, 0]]),
        np.array([[0.7, 0.9, 0.4]]),
    )
    yield "yolo_loss", (*tensors, [12, 14, 5, 6], [1], 2, 0.3, 8, True, 1.1)


def differs_from_paddle_gradient(name, args):
    return "Paddle gives the boxes and scores no gradient"

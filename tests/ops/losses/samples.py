import numpy as np

from samples import spread

LABELS = np.array([2, 0])


def shares(*shape, seed=0):
    return spread(*shape, low=0.1, high=0.9, seed=seed)


def samples():
    x, p = spread(2, 3), shares(2, 3, seed=1)
    yield "bce_loss", (shares(2, 3), p)
    yield "bce_loss", (shares(), shares(seed=1))
    # Paddle has these two in float32 only, and for columns.
    yield "log_loss", (shares(3, 1).astype("float32"), shares(3, 1, seed=1).astype("float32"), 0.01)
    yield "hinge_loss", (np.float32([[0.4], [-1.7], [0.2]]), np.float32([[1], [0], [0]]))
    yield "huber", (x, 0.9)
    yield "huber_loss", (x, p, 0.9)
    yield "identity_loss", (x, 2)
    yield "identity_loss", (spread(), 1)
    yield "relative_entropy", (x, p, False)
    yield "kldiv_loss", (x, p, "batchmean", False)
    yield "kldiv_loss", (x, -p, "none", True)
    yield "label_smooth", (p, None, 0.1)
    yield "label_smooth", (p, shares(1, 3), 0.1)
    yield "checked_indices", (LABELS, 3, "label")
    yield "nll_loss", (x, LABELS, shares(3), -100, "mean")
    yield "nll_loss", (spread(1, 3, 1, 2), LABELS[None, None], None, 0, "none")
    yield "logistic_loss", (x, p, spread(3, low=1))
    yield "sigmoid_cross_entropy_with_logits", (x, p, None, False, -100)
    yield "sigmoid_cross_entropy_with_logits", (x, p, spread(2, 3, low=1), True, -100)
    yield "margin_cross_entropy", (p - 0.5, LABELS, True, 0, 0, 1, 1.2, 0.3, 0.1, 2.0)
    tree = spread(2, 2), LABELS[:, None], spread(2, 2, seed=1), spread(2, 1)
    yield "hsigmoid_loss", (*tree, None, None, 3, False)
    yield "hsigmoid_loss", (*tree, np.array([[0, 1], [0, -1]]), np.eye(2, dtype="int64"), 3, False)


def differs_from_paddle(name, args):
    if name in ("huber", "relative_entropy", "logistic_loss", "checked_indices"):
        return "Paddle has no such op"
    return "Paddle has no CPU kernel" if name == "margin_cross_entropy" else None


def outputs_paddle_differentiates(name, args):
    return (0,) if name in ("nll_loss", "hsigmoid_loss") else None


def integer_calls(x, y):
    if x.dtype in ("int32", "int64"):
        yield "checked_indices", (x % 5, 5), (x % 5).astype("int64")

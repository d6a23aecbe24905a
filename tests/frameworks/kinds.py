"""One op of each kind, with the same function in a framework's own ops.

A reference takes `torch` or `jax.numpy` first. A sample takes the length that may vary.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import opwright

FOLDER = Path(__file__).parent


def load():
    return opwright.load(FOLDER / "kinds.yaml", FOLDER / "kinds.cc", name="kinds")


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def positions(size, *shape):
    return np.random.default_rng(3).integers(size, size=shape)


def softmax(xp, x):
    weights = xp.exp(x - xp.amax(x, -1)[..., None])
    return weights / weights.sum(-1)[..., None]


def one_hot(xp, index, size):
    return index[..., None] == xp.arange(size)


def snake(xp, x, bias, a):
    return x + xp.sin(a * x) ** 2 / a + (0 if bias is None else bias)


def rms_norm(xp, x, weight, eps):
    return x / xp.sqrt((x * x).mean(-1)[..., None] + eps) * weight


def cross_entropy(xp, logits, target):
    picked = (xp.log(softmax(xp, logits)) * one_hot(xp, target, logits.shape[-1])).sum(-1)
    return -picked


def attention(xp, query, key):
    is_seen = xp.arange(key.shape[1]) <= xp.arange(query.shape[1])[:, None]
    return softmax(xp, xp.where(is_seen, query @ key.swapaxes(1, 2), -np.inf)) @ key


def group_center(xp, x, groups):
    split = x.reshape(x.shape[0], groups, x.shape[1] // groups)
    return xp.tanh(split - split.mean(-1)[..., None]).reshape(x.shape)


def recurrence(xp, a, x):
    states = [0]
    for t in range(x.shape[1]):
        states.append(xp.tanh(a * states[-1] + x[:, t]))
    return xp.stack(states[1:], 1)


def causal_filter(xp, x, w):
    before = xp.concatenate([x[:1] * 0, x[:-1]])
    return xp.sin(w[0] * x + w[1] * before)


def segment_sum(xp, x, index, count):
    return (one_hot(xp, index, count)[..., None] * xp.sin(x)[:, None]).sum(0)


def descend(xp, params, grads, rate):
    return [p - rate * xp.tanh(g) for p, g in zip(params, grads, strict=True)]


class Kind(NamedTuple):
    reference: Any
    sample: Any
    is_formula: bool = True
    has_symbolic_shapes: bool = True


KINDS = {
    "snake": Kind(snake, lambda n: (normal(n, 3), normal(3, seed=1), 1.5)),
    "polar": Kind(
        lambda xp, r, angle: (r * xp.cos(angle), r * xp.sin(angle)),
        lambda n: (normal(n, 1), normal(3, seed=1)),
    ),
    "rms_norm": Kind(rms_norm, lambda n: (normal(2, n, 3), normal(3, seed=1), 0.25)),
    "cross_entropy": Kind(cross_entropy, lambda n: (normal(n, 3), positions(3, n))),
    "attention": Kind(attention, lambda n: (normal(2, n, 3), normal(2, n, 3, seed=1))),
    "group_center": Kind(group_center, lambda n: (normal(n, 6), 2)),
    "recurrence": Kind(recurrence, lambda n: (normal(3, seed=1), normal(2, n, 3))),
    "causal_filter": Kind(causal_filter, lambda n: (normal(n, 3), normal(2, seed=1))),
    "segment_sum": Kind(segment_sum, lambda n: (normal(n, 2), positions(3, n), 3)),
    "descend": Kind(
        descend, lambda n: ([normal(n), normal(n, 2)], [normal(n, seed=1), normal(2, seed=2)], 0.5)
    ),
    # A kernel with a generic infer_meta, one with `shapes`, and one with its own infer_meta.
    "cube": Kind(lambda xp, x, k: k * x**3, lambda n: (normal(n, 3), 0.5), False),
    "row_squares": Kind(lambda xp, x: (x * x).sum(-1), lambda n: (normal(n, 3),), False),
    "all_squares": Kind(lambda xp, x: (x * x).sum(), lambda n: (normal(n, 3),), False, False),
}
FORMULAS = [name for name, kind in KINDS.items() if kind.is_formula]


def flat(value):
    if isinstance(value, list | tuple):
        return [member for each in value for member in flat(each)]
    return [] if value is None else [value]


def converted(args, make):
    def convert(each):
        if isinstance(each, list):
            return list(map(convert, each))
        return make(each) if isinstance(each, np.ndarray) else each

    return tuple(map(convert, args))


def of_arrays(function, args):
    """`function` from its arrays alone to a tuple, and those arrays."""
    arrays = [each for each in flat(args) if isinstance(each, np.ndarray)]

    # Dynamo would take an array in a closure for an input.
    holes = converted(args, lambda _: ...)

    def call(*given):
        rest = iter(given)

        def filled(each):
            if isinstance(each, list):
                return [next(rest) for _ in each]
            return next(rest) if each is ... else each

        return tuple(flat(function(*[filled(each) for each in holes])))

    return call, arrays

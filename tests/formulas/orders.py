"""Derivatives of any order, taken in the same way in opwright and in torch."""

import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def derivatives(function, arguments, make, grad, orders):
    """The result, then for each order the gradients of a random projection of the last one."""
    leaves, converted = [], []
    for each in arguments:
        is_array = isinstance(each, np.ndarray)
        converted.append(make(each, requires_grad=each.dtype.kind == "f") if is_array else each)
        leaves += converted[-1:] * (is_array and each.dtype.kind == "f")
    found = [[function(*converted)]]
    for order in range(orders):
        total = sum(
            (each * make(np.asarray(normal(*each.shape, seed=10 * order + number)))).sum()
            for number, each in enumerate(found[-1])
            if each is not None
        )
        if total.requires_grad:
            found.append(grad(total, leaves, create_graph=orders > 1, allow_unused=True))
        else:
            found.append([None] * len(leaves))
    return [[0 if each is None else each.detach().numpy() for each in order] for order in found]

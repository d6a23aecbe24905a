"""Gradients against central differences.

Order k is checked as the first derivative of order k - 1, whose incoming gradients count as inputs.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import opwright
from opwright import _core, ops
from opwright.testing._comparison import EPSILON
from opwright.testing._subject import Array, Tensors, as_array

Function = Callable[[Tensors], Tensors]

_MOST_GROUPS = 64


def leaves(inputs: Tensors, names: list[str]) -> Tensors:
    """The same values, of which those named require a gradient."""
    fresh = {name: tensor.detach() for name, tensor in inputs.items()}
    for name in names:
        fresh[name].requires_grad = True
    return fresh


def random_like(outputs: Tensors, rng: np.random.Generator) -> Tensors:
    return {
        name: opwright.tensor(
            rng.uniform(0.5, 1.5, t.shape) * rng.choice([-1, 1], t.shape), t.dtype
        )
        for name, t in outputs.items()
    }


def pull_back(
    outputs: Tensors, inputs: Tensors, names: list[str], seeds: Tensors, create_graph: bool = False
) -> Tensors:
    """The gradients of the outputs that have a seed, with zeros for an input that they ignore."""
    wanted = [inputs[name] for name in names]
    roots = [outputs[name] for name in seeds]
    found = _core.pull_back(roots, wanted, list(seeds.values()), create_graph)
    return {
        name: ops.full(like.shape, 0, like.dtype, like.place)
        if gradient is None
        else gradient.to_dense()
        for name, like, gradient in zip(names, wanted, found, strict=True)
    }


def next_order(function: Function, names: list[str], seed_names: dict[str, str]) -> Function:
    def gradients(inputs: Tensors) -> Tensors:
        seeds = {output: inputs[name] for output, name in seed_names.items()}
        found = pull_back(function(inputs), inputs, names, seeds, create_graph=True)
        return {f"{name}_grad": gradient for name, gradient in found.items()}

    return gradients


def first_mismatch(
    function: Function, inputs: Tensors, names: list[str], seeds: Tensors, is_made_up: bool
) -> str | None:
    """Describes the first place where autograd and central differences disagree.

    At a point that was made up, each input is moved as one group, and a kink is no fault.
    """
    point = leaves(inputs, names)
    outputs = function(point)
    found = pull_back(outputs, point, names, seeds)
    weights = {name: as_array(seed) for name, seed in seeds.items()}
    involved = [*(point[name] for name in names), *(outputs[name] for name in seeds)]
    epsilon = max(EPSILON[each.dtype.name] for each in involved)
    terms = [np.abs(weights[name] * as_array(outputs[name])) for name in seeds]
    magnitude = sum(float(each[np.isfinite(each)].sum()) for each in terms)

    def slope(name: str, direction: Array, low: float, high: float) -> float:
        def moved(by: float) -> Tensors:
            value = opwright.tensor(as_array(inputs[name]) + by * direction, inputs[name].dtype)
            return function(leaves(inputs | {name: value}, names))

        above, below = moved(high), moved(low)
        total = 0.0
        for output, weight in weights.items():
            a, b = as_array(above[output]), as_array(below[output])
            with np.errstate(invalid="ignore"):
                total += float((weight * np.where(a == b, 0, a - b)).sum())
        return total / (high - low)

    def fault(name: str, direction: Array) -> str | None:
        touched = direction != 0
        size = np.abs(as_array(inputs[name])[touched])
        got = float((as_array(found[name])[touched] * direction[touched]).sum())
        accuracy = epsilon ** (1 / 3)
        step = accuracy * max(1.0, float(size[np.isfinite(size)].max(initial=0)))
        # The smaller step is for functions that bend sharply, such as log near zero.
        estimates = []
        for each in (step, step / 32) if epsilon == EPSILON["float64"] else (step,):
            estimates.append(expected := slope(name, direction, -each, each))
            noise = 4 * epsilon * (magnitude + 1) / each
            if abs(got - expected) <= accuracy * abs(expected) + noise:
                return None
        if is_made_up and touched.sum() == 1 and np.isfinite(got):
            # At a kink, the two sides disagree by as much as the middle is off.
            bend = abs(slope(name, direction, 0, step) - slope(name, direction, -step, 0))
            if not np.isfinite(bend) or abs(got - estimates[0]) <= bend:
                return None
        return f"the gradient is {got:.9g}, but finite differences give {estimates[0]:.9g}"

    for name in names:
        shape = inputs[name].shape
        for positions in _groups(inputs[name].size, 1 if is_made_up else _MOST_GROUPS):
            while message := fault(name, _direction(shape, positions)):
                if len(positions) == 1:
                    index = [int(each) for each in np.unravel_index(positions[0], shape)]
                    return f"input {name}, element {index}: {message}"
                # Narrows a fault in many elements down to one.
                halves = np.array_split(positions, 2)
                wrong = [each for each in halves if fault(name, _direction(shape, each))]
                if not wrong and is_made_up:
                    break
                if not wrong:
                    return f"input {name}, {len(positions)} elements together: {message}"
                positions = wrong[0]
    return None


def _groups(size: int, most: int) -> list[Array]:
    """The positions that are moved together. In a small input, each is on its own."""
    return np.array_split(np.arange(size), min(size, most)) if size else []


def _direction(shape: tuple[int, ...], positions: Array) -> Array:
    direction = np.zeros(shape)
    # Random weights, so that errors do not cancel.
    weights = np.random.default_rng(0).uniform(0.5, 1, direction.size)[positions]
    direction.flat[positions] = weights if len(positions) > 1 else 1
    return direction

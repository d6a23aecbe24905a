"""Calls for the tests of the bridges, and what our own autograd makes of them."""

import numpy as np

import opwright
import samples
from opwright import ops
from samples import spread

LABELS = np.array([[2], [0]])

# One call for each kind of signature.
KINDS = {
    "saves its output": ("tanh", (spread(2, 3),)),
    "broadcasts": ("multiply", (spread(2, 3), spread(3))),
    "saves shapes only": ("add", (spread(2, 3), spread(2, 3, seed=1))),
    "attributes": ("matmul", (spread(2, 3), spread(4, 3), False, True)),
    "list input": ("concat", ([spread(2, 1), spread(2, 3)], 1)),
    "list output": ("split", (spread(2, 3), [1, 2], 1)),
    "intermediates": ("layer_norm", (spread(2, 3), spread(3), spread(3, seed=1))),
    "absent inputs": ("layer_norm", (spread(2, 3), None, None)),
    "output_grads": (
        "cross_entropy_with_softmax",
        (spread(2, 3), LABELS, False, True, True, -1, 1),
    ),
    "view": ("transpose", (spread(2, 3), [1, 0])),
    "negative strides": ("strided_slice", (spread(5), [0], [4], [0], [-2])),
    "gradient function": ("tanh_grad", (spread(3, low=-0.9, high=0.9), spread(3))),
    "0-d": ("exp", (spread(),)),
}


def dropout_args(x):
    return x, None, 0.5, False, "upscale_in_train", 0, False


def unaligned(array):
    """A copy at an odd address, as a file of weights gives when it is mapped."""
    copy = np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape)
    copy[...] = array
    return copy


def flat(value):
    if isinstance(value, list | tuple):
        return [member for each in value for member in flat(each)]
    return [] if value is None else [value]


def derivatives(function, args, order, make, grad):
    """The outputs and then the gradients of each order, as arrays. None stands for zero."""
    leaves = []

    def leaf(array):
        tensor = make(array, array.dtype.kind == "f")
        leaves.extend([tensor] if array.dtype.kind == "f" else [])
        return tensor

    found = level = flat(function(*samples.convert(args, leaf)))
    for k in range(1, order + 1):
        level = [t for t in level if t is not None and "float" in str(t.dtype)]
        if not any(t.requires_grad for t in level):
            break
        inputs = list(leaves)
        seeds = [
            leaf(np.asarray(spread(*t.shape, seed=k), str(t.dtype).split(".")[-1])) for t in level
        ]
        # A constant result has a seed too, as only one side may know that it is constant.
        seeds = [seed for t, seed in zip(level, seeds, strict=True) if t.requires_grad]
        level = [t for t in level if t.requires_grad]
        level = grad(level, inputs, seeds, create_graph=k < order, allow_unused=True)
        level = [t.to_dense() if isinstance(t, opwright.Tensor) else t for t in level]
        found = [*found, *level]
    return [None if each is None else np.array(each.detach().numpy()) for each in found]


def _ours(name, args, order):
    def make(array, requires_grad):
        return opwright.tensor(array, requires_grad=requires_grad)

    return derivatives(getattr(ops, name), args, order, make, opwright.grad)


def compare_with_ours(wrap, make, grad, name, args, order):
    """The framework must give our gradients, or raise where ours raise."""
    try:
        expected = _ours(name, args, order)
    except RuntimeError:
        expected = None
    try:
        found = derivatives(wrap(getattr(ops, name)), args, order, make, grad)
    except (RuntimeError, OSError):  # Paddle turns an error in backward into OSError.
        if expected is None:
            return
        raise
    assert expected is not None, f"{name} has no gradient of order {order}, yet gave one"
    # One side may stop at None where the other goes on with zeros.
    for i in range(max(len(found), len(expected))):
        pair = [side[i] if i < len(side) else None for side in (found, expected)]
        a, b = (0.0 if each is None else each for each in pair)
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, err_msg=f"{name}, result {i}")


def next_draw():
    return ops.uniform([], "float64", 0, 1, 0).item()


def repeatable_dense_samples():
    """The standard samples that `wrap` accepts, less those that draw afresh at each call."""
    opwright.seed(0)
    untouched = next_draw()
    for sample in samples.all_samples():
        described = opwright.schema(getattr(ops, sample.name))
        if "sparse" in sample.module.__name__ or any(a.mutated for a in described.arguments):
            continue
        if any(each.overwrites for each in described.outputs):
            continue
        opwright.seed(0)
        _ours(sample.name, sample.args, 0)
        if next_draw() == untouched:
            yield sample

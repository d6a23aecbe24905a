"""Every sample gives on a device what it gives on the CPU, up to the second derivative."""

import itertools

import numpy as np
import pytest

import opwright
from opwright import Tensor, ops
from samples import all_samples, convert, spread

pytestmark = pytest.mark.builds

SAMPLES = all_samples()


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


def arguments(sample, places, dtype):
    """The sample's tensors take `places` in turn."""
    turns = itertools.cycle(places)

    def move(arg):
        if isinstance(arg, list):
            return [move(each) for each in arg]
        if isinstance(arg, Tensor):
            arg = arg.detach()
            return ops.copy_to(arg.to(dtype) if arg.dtype.is_floating else arg, next(turns))
        return places[0] if isinstance(arg, str) and arg == "cpu" else arg

    return move(convert(sample.args))


def gradients(outputs, leaves, create_graph):
    outputs = [each.to_dense() for each in outputs if each.requires_grad]
    seeds = [opwright.tensor(spread(*each.shape), each.dtype).to(each.place) for each in outputs]
    if not outputs:
        return []
    found = opwright.grad(
        outputs, leaves, seeds, retain_graph=True, create_graph=create_graph, allow_unused=True
    )
    return tensors_in(found)


def results(sample, name, places, dtype, order, count):
    """Differentiates the first `count` outputs by the first `count` floating inputs."""
    op, args = getattr(ops, name), arguments(sample, places, dtype)
    leaves = [each for each in tensors_in(args) if each.dtype.is_floating][:count]
    opwright.seed(0)
    found = tensors_in(op(*args)) + tensors_in(args)
    if order == 0 or opwright.schema(op).backward is None:
        return found
    for leaf in leaves:
        leaf.requires_grad = True
    outputs = tensors_in(op(*args))[:count]
    found += gradients(outputs, leaves, False)
    if order > 1:
        found += gradients(gradients(outputs, leaves, True), leaves, False)
    return found


def compare(sample, name, places, dtype, highest_order):
    # Some inputs have no gradient, and some ops no such dtype or in-place form for these shapes.
    for order, count in itertools.product(range(highest_order, -1, -1), (None, 1)):
        try:
            expected = results(sample, name, ["cpu"], dtype, order, count)
            break
        except (RuntimeError, ValueError, TypeError) as error:
            with pytest.raises(type(error)):
                results(sample, name, places, dtype, order, count)
    else:
        assert (name, dtype) != (sample.name, "float64")
        return
    actual = results(sample, name, places, dtype, order, count)
    takes_a_place = tensors_in(convert(sample.args)) or "cpu" in sample.args
    tolerance = 1e-10 if dtype == "float64" else 1e-2
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.place in (places if takes_a_place else ["cpu"])
        assert (ours.dtype, ours.shape, ours.layout) == (theirs.dtype, theirs.shape, theirs.layout)
        values = [each.detach().to("cpu").to_dense().numpy() for each in (ours, theirs)]
        np.testing.assert_allclose(*values, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("places", [["toy:0"], ["cpu", "toy:0"], ["toy:0", "cpu"]], ids="+".join)
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_a_device_agrees_with_the_cpu(sample, places):
    compare(sample, sample.name, places, "float64", 2)
    compare(sample, sample.name, places, "float16", 1)
    if hasattr(ops, f"{sample.name}_"):
        compare(sample, f"{sample.name}_", places, "float64", 0)

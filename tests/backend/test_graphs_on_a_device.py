"""Programs whose values are on a device."""

import pytest

import opwright
from ir.graphs import assert_same, tensors
from opwright import ir, ops

pytestmark = pytest.mark.builds


def loss(x, w, bias):
    return ops.relu(x @ w + bias.to(x.place)).to("cpu").sum() ** 2


def on_cpu(values):
    return [each.to("cpu") for each in values]


def test_gradients_stay_on_the_places_of_their_inputs():
    expected_inputs = tensors((2, 3), (3, 3), (3,), requires_grad=True)
    places = ["toy:0", "toy:0", "cpu"]
    inputs = [each.detach().to(place) for each, place in zip(expected_inputs, places, strict=True)]
    expected = list(opwright.grad(loss(*expected_inputs), expected_inputs))
    program = ir.trace(loss, *inputs)
    assert ir.optimize(program) == 1
    gradient = ir.grad(program)
    for each in (gradient, gradient.decompose()):
        found = each(*inputs)
        assert [tensor.place for tensor in found] == places
        assert_same(on_cpu(found), expected)
    with pytest.raises(ValueError, match="on toy:0, but is"):
        program(*expected_inputs)


def test_a_recorded_gradient_is_differentiated_on_a_device():
    (given,) = tensors((3,))
    x = given.to("toy:0")
    x.requires_grad = True
    gradient = ir.grad(ir.trace(lambda x: ops.sin(x).sum(), x))
    assert_same(on_cpu(opwright.grad(gradient(x)[0].sum(), x)), [-ops.sin(given)])

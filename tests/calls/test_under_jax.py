import pytest

import opwright
from calls.bridged import check_lenient_calls

jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = pytest.mark.builds


def test_eager_calls():
    check_lenient_calls(opwright.ops.jax, jnp.array)


def test_under_jit():
    bridged, x, factor = opwright.ops.jax, jnp.array([-1.0, 2.0]), jnp.array([3.0])
    slope = jax.jit(jax.grad(lambda x: bridged.scale(bridged.maximum(x, 0), factor).sum()))
    assert slope(x).tolist() == [0, 3]
    with pytest.raises(TypeError, match=r"scale: scale is an attribute.*must not be traced"):
        jax.jit(bridged.scale)(x, factor)


def test_a_number_that_needs_64_bits():
    bridged, mask = opwright.ops.jax, jnp.array([True, False])
    for number in (2**40, 1e300):
        with pytest.raises(ValueError, match=r"x does not fit a tensor of \w+32"):
            bridged.where(mask, number, 0)
    with jax.enable_x64(True):
        assert bridged.where(mask, jnp.ones((), "float64"), 0.1).tolist() == [1, 0.1]

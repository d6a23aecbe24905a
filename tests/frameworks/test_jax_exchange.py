"""Making JAX arrays of tensors."""

import numpy as np
import pytest

import opwright
from opwright import ops
from opwright._dtypes import BY_NAME

jax = pytest.importorskip("jax")
jnp = jax.numpy

CONVERSIONS = {
    "asarray": jnp.asarray,
    "array": jnp.array,
    "in a list": lambda x: jnp.asarray([x])[0],
    "from_dlpack": jax.dlpack.from_dlpack,
    "from_dlpack, copying": lambda x: jax.dlpack.from_dlpack(x, copy=True),
}
conversions = pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)


@conversions
@pytest.mark.parametrize("dtype", BY_NAME)
def test_every_dtype_and_layout(convert, dtype):
    x = opwright.tensor([[0, 1, 2], [3, 0, 5]], dtype)
    views = x, x.T, x[::-1], x[:, ::2], x[1], x[1, 2], x[:0], x[None], ops.expand(x[0], (2, 3))
    with jax.enable_x64():
        for view in views:
            array = convert(view)
            assert isinstance(array, jax.Array)
            assert (array.dtype.name, array.shape) == (dtype, view.shape)
            assert array.tolist() == view.tolist()


# Large enough for JAX to keep a NumPy array's memory, and to read it late.
SIZE = 1 << 18


@conversions
def test_a_later_write_does_not_change_the_array(convert):
    x = ops.full([SIZE], 1.0)
    array = convert(x)
    x[...] = 2
    assert (np.asarray(array) == 1).all()


@conversions
def test_jax_never_gets_read_only_memory(convert):
    leaf = opwright.tensor(np.ones(SIZE, "float32"), requires_grad=True)
    for x in (leaf, opwright.from_dlpack(leaf.numpy())):
        array = np.asarray(convert(x))
        assert (array == 1).all()
        assert not np.shares_memory(array, x.numpy())


def test_a_conversion_comes_before_narrowing():
    with jax.enable_x64(False):
        assert jnp.asarray(opwright.tensor([2**40]), "float32").tolist() == [2**40]


def test_a_tensor_is_a_constant_under_jit():
    x = opwright.tensor([1.0, 2.0])
    assert jax.jit(lambda y: jnp.asarray(x) * y)(3.0).tolist() == [3, 6]


def test_an_operator_does_not_hand_a_tensor_to_jax():
    with pytest.raises(TypeError, match="a Tensor cannot be combined with"):
        opwright.tensor([1.0], requires_grad=True) * jnp.ones(1)

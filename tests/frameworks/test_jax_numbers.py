"""JAX's settings for numbers never change a wrapped op's result unnoticed."""

import sys

import numpy as np
import pytest

import opwright
from frameworks.bridged import unaligned
from opwright import ops
from plugin.projects import environment, run

jax = pytest.importorskip("jax")
jnp = jax.numpy
wrap = opwright.jax.wrap

pytestmark = pytest.mark.builds


def total(x, dtype="int64"):
    return wrap(ops.sum)(x, dtype=dtype)


@pytest.mark.parametrize("function", [total, jax.jit(total)], ids=["eager", "jit"])
def test_each_call_follows_the_setting_for_64_bits(function):
    ones, large = np.ones(4, np.int32), np.full(4, 2**30, np.int32)
    for x64, x in [(False, ones), (True, large), (False, ones)]:
        with jax.enable_x64(x64):
            out = function(x)
            assert (out.dtype, out.item()) == (("int64", 2**32) if x64 else ("int32", 4))


def test_backward_keeps_the_setting_of_forward():
    def function(x):
        return wrap(ops.cast)(x, "float64")

    with jax.enable_x64(False):
        out, pull = jax.vjp(function, jnp.ones(7))
    with jax.enable_x64(True):
        assert pull(out)[0].tolist() == [1] * 7


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(np.int32(2**30), "int64"), (np.int32(-(2**30)), "int64"), (np.float32(3e38), "float64")],
)
def test_a_result_that_32_bits_cannot_hold_raises(value, dtype):
    with pytest.raises(
        (jax.errors.JaxRuntimeError, ValueError), match=r"sum: .*turn on jax_enable_x64"
    ):
        jax.block_until_ready(total(np.full(4, value), dtype))


def test_an_input_that_32_bits_cannot_hold_raises():
    assert total(np.array([2**31 - 1])) == 2**31 - 1
    with pytest.raises(ValueError, match="sum: x does not fit 32 bits"):
        total(np.array([2**32]))
    with pytest.raises(ValueError, match="sum: x does not fit 32 bits"):
        total(np.array([1e60, -1e60]), "float32")


def test_a_result_at_the_edge_of_32_bits_is_kept():
    assert total(np.full(2, -(2**30), np.int32)) == -(2**31)
    assert total(np.float32([np.inf]), "float64") == np.inf


def test_unaligned_arrays():
    x = unaligned(np.float32([1, 2, 3]))
    assert jax.grad(lambda x: wrap(ops.square)(x).sum())(x).tolist() == [2, 4, 6]


SUBNORMALS = """
import jax, numpy as np, opwright
x = np.full(2**20, 1e-39, np.float32)
add = opwright.jax.wrap(opwright.ops.add)
print((np.asarray(add(x, x)) > 0).sum(), (opwright.tensor(x) > 0).sum().item())
print(np.array_equal(jax.jit(lambda x: add(x, x) * 2)(x[:4]), jax.jit(lambda x: x * 2)(x[:4] * 2)))
"""


def test_xlas_float_mode_reaches_no_op_and_is_put_back():
    """In a new process, so that the wrapped call is the one that starts the worker threads."""
    printed = run(sys.executable, "-c", SUBNORMALS, env=environment(OPWRIGHT_NUM_THREADS=2))
    assert printed.split()[-3:] == [str(2**20), str(2**20), "True"]


@pytest.mark.parametrize(
    ("first", "second"), [("int8", "uint8"), ("int8", "int8"), ("int16", "int8")]
)
def test_narrow_integers(first, second):
    x, y = np.array([-128, 127], first), np.array([127, 3], second)
    found = jax.jit(wrap(ops.multiply))(x, y)
    np.testing.assert_array_equal(np.asarray(found), x * y, strict=True)

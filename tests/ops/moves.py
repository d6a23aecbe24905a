"""Inputs and tests for the families that move elements without changing them."""

import numpy as np
import pytest

import opwright
from opwright import ops, tensor
from opwright._dtypes import BY_NAME

HUGE = 2**63 - 1


def iota(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float64).reshape(shape)


def trainable(values):
    return tensor(values, "float64", requires_grad=True)


X = tensor(iota(2, 3))
SCALAR = tensor(1.0)
DTYPES = list(BY_NAME)


def checks_of(moves):
    """The tests of ops that move elements, each of which is paired with NumPy's way to do it."""

    class Checks:
        @pytest.mark.parametrize("dtype", DTYPES)
        @pytest.mark.parametrize("name", moves)
        def test_values_match_numpy(self, name, dtype):
            ours, reference = moves[name]
            values = iota(7, 5, 3) % 4 if dtype == "bool" else iota(7, 5, 3)
            strided = ops.transpose(tensor(values, dtype), [2, 1, 0])
            for x in (strided, strided.contiguous()):
                result = ours(x)
                assert result.dtype == dtype
                np.testing.assert_array_equal(result.numpy(), reference(x.numpy()), strict=True)

        @pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
        @pytest.mark.parametrize("name", [each for each in moves if each != "pad"])
        def test_each_element_gets_the_gradient_of_its_copies(self, name, dtype):
            ours, reference = moves[name]
            # Numbered from 1, so that a zero in the result comes from nowhere.
            origins = reference(iota(3, 5, 7) + 1).astype(int)
            seed = iota(*origins.shape) % 3
            x = tensor(iota(3, 5, 7), dtype, requires_grad=True)
            (grad,) = opwright.grad(ours(x), x, tensor(seed, dtype))
            assert grad.dtype == dtype
            expected = np.bincount(origins.ravel(), seed.ravel(), x.size + 1)[1:]
            np.testing.assert_array_equal(grad.numpy().ravel(), expected)

        @pytest.mark.parametrize("name", moves)
        def test_which_ops_return_views(self, name):
            x = tensor(iota(3, 5, 7))
            is_view = name in ("squeeze", "flatten", "slice", "strided_slice")
            assert np.shares_memory(moves[name][0](x).numpy(), x.numpy()) == is_view

    return Checks

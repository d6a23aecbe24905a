"""Ops on stored values, against the dense ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ops.sparse_tensors import LAYOUTS, MASKS, matrix, stored
from ops.sparse_values.samples import VALUE_WISE
from opwright import ops, sparse, tensor


def trainable(x):
    x.requires_grad = True
    return x


def test_differing_patterns():
    a, b = (
        trainable(stored(np.array(row, float), "sparse_coo")) for row in ([2, 0, 5], [-2, 3, 0])
    )
    total = ops.sparse_add(a, b).to_dense()
    total.backward(tensor([1, 10, 100], "float64"))
    assert total.tolist() == [0, 3, 5]
    assert (a.grad.to_dense().tolist(), b.grad.to_dense().tolist()) == ([1, 0, 100], [1, 10, 0])
    assert a.grad.indices().tolist() == a.indices().tolist()


@pytest.mark.parametrize("dtype", ["float64", "float16"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", VALUE_WISE)
def test_value_wise_ops_are_the_dense_ones_on_the_pattern(name, layout, dtype):
    x = matrix(layout, 0, *VALUE_WISE[name]).astype(dtype)
    found = getattr(ops, f"sparse_{name}")(x)
    expected = getattr(ops, name)(x.to_dense())
    assert (found.layout, found.dtype) == (layout, expected.dtype)
    assert_array_equal(found.to_dense(), np.where(MASKS[0], expected, 0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_gradient_has_the_pattern_of_its_input_whatever_comes_in(layout):
    x, other = trainable(matrix(layout)), matrix(layout, 1)
    expected = np.cos(x.to_dense().numpy()) * other.to_dense().numpy() * MASKS[0]
    for seed in (other, other.to_dense()):
        ops.sparse_sin(x).backward(seed)
    for found, times in [(x.grad, 2), (ops.sparse_sin_grad(x, other), 1)]:
        assert (found.layout, found.indices().tolist()) == (layout, x.indices().tolist())
        assert_allclose(found.to_dense(), times * expected)


@pytest.mark.parametrize(
    ("block", "shape"),
    [((), (2, 3)), ((), (3,)), ((), (2, 1)), ((), ()), ((4,), (2, 3, 4)), ((4,), (3, 1))],
)
def test_values_outside_the_pattern_are_not_dropped(block, shape):
    x = sparse.coo([[0], [1]], np.ones((1, *block)), (2, 3, *block))
    with pytest.raises(ValueError, match=r"sparse_add: .*would be lost.*to_dense"):
        ops.sparse_add(x, tensor(np.ones(shape)))


@pytest.mark.parametrize("shape", [(2,), (1, 1, 2), (1,), ()])
def test_a_bias_is_added_to_each_stored_block(shape):
    x = sparse.coo([[0], [1]], [[1.0, 2.0]], (2, 3, 2))
    assert ops.sparse_add(x, ops.full(shape, 10)).values().tolist() == [[11, 12]]


def test_anything_can_be_added_where_every_position_is_stored():
    x = sparse.coo([[0, 1]], [1.0, 2.0])
    assert ops.sparse_add(x, tensor([10.0, 20.0])).to_dense().tolist() == [11, 22]


@pytest.mark.parametrize(("value", "divisor"), [(1e30, 1e50), (1e-30, 1e-50)])
def test_a_sparse_quotient_by_a_number_beyond_float32(value, divisor):
    found = ops.sparse_divide_scalar(sparse.coo([[0]], [value]), divisor)
    assert_allclose(found.values().item(), value / divisor, rtol=1e-6)

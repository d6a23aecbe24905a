"""sparse_add takes a dense operand only as a bias, or where it loses none of it."""

import numpy as np
import pytest

from opwright import ops, sparse, tensor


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

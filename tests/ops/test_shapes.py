"""What the families that move elements have in common."""

import numpy as np

from ops.moves import iota, trainable
from opwright import ops, tensor


def test_16_bit_scatters_accumulate_in_float32():
    index = tensor(np.zeros((1000, 1), np.int64))
    ones = tensor(np.ones(1000), "bfloat16")
    assert ops.scatter_nd_add(tensor([0], "bfloat16"), index, ones).tolist() == [1000]
    assert ops.gather_nd_grad(tensor([0], "bfloat16"), index, ones).tolist() == [1000]
    assert ops.tile_grad(tensor([0], "bfloat16"), ones, [1000]).tolist() == [1000]


def test_0_d_tensors():
    x, index = tensor(2.0), tensor(-1)
    assert ops.pad(x, [], 1).tolist() == 2
    assert ops.take_along_axis(x, index, 0).tolist() == 2
    assert ops.put_along_axis(x, index, x, 0, "add").tolist() == 4


def test_in_place_variants_change_their_input_and_are_recorded():
    x = trainable(iota(1, 2, 2))
    y = x * 1
    ops.squeeze_(y)
    ops.triu_(y, 0)
    ops.flatten_(y, 0, 1)
    ops.put_along_axis_(y, tensor([0]), tensor([9.0]), 0)
    ops.unsqueeze_(y, [1])
    assert y.tolist() == [[9], [1], [0], [3]]
    y.sum().backward()
    assert x.grad.tolist() == [[[0, 1], [0, 1]]]

"""add_n."""

from numpy.testing import assert_allclose

from ops.sparse_tensors import matrix
from ops.tenths import TENTH, assert_tenths
from opwright import ops, tensor
from samples import spread


def test_add_n():
    a, b, dense = matrix("selected_rows"), matrix("selected_rows", 1), tensor(spread(3, 3))
    both = a.to_dense().numpy() + b.to_dense().numpy()
    assert (ops.add_n([a, b]).layout, ops.add_n([a, dense]).layout) == ("selected_rows", "dense")
    assert_allclose(ops.add_n([a, b]).to_dense(), both)
    assert_allclose(ops.add_n([a, dense, b]), both + dense.numpy())
    assert ops.add_n([tensor(1, "bfloat16")] * 1000).item() == 1000


def test_add_n_of_many_tensors():
    assert_tenths(ops.add_n([tensor(TENTH)] * 20_000).item(), 20_000)

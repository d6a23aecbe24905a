"""Sparse ops that a user's library declares with `on_values`, and no C++."""

import numpy as np
import pytest

import opwright
from opwright import ops, sparse

pytestmark = pytest.mark.builds

STORED = np.array([1.0, 2.0, 3.0])
# Each op's values and derivative.
EXPECTED = {
    "sparse_bend": (2 * STORED**2 + 1, 4 * STORED),
    "sparse_stretch": (3 * STORED, 3),
    "sparse_grow": (STORED * np.exp(STORED), (STORED + 1) * np.exp(STORED)),
    "sparse_cosine": (np.cos(STORED), -np.sin(STORED)),
}


def matrix(layout, values):
    if layout == "sparse_csr":
        return sparse.csr([0, 1, 3], [1, 0, 2], values, shape=[2, 3])
    return sparse.coo([[0, 1, 1], [1, 0, 2]], values, shape=[2, 3])


@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
@pytest.mark.parametrize("name", EXPECTED)
def test_values_and_gradients(lib, name, layout):
    values = opwright.tensor(STORED, requires_grad=True)
    x = matrix(layout, values)
    out = getattr(lib, name)(x)
    assert (out.layout, out.indices().tolist()) == (layout, x.indices().tolist())
    np.testing.assert_allclose(out.values().tolist(), EXPECTED[name][0])
    (out.to_dense() * opwright.tensor(np.arange(6.0).reshape(2, 3))).sum().backward()
    np.testing.assert_allclose(values.grad.tolist(), np.array([1, 3, 5]) * EXPECTED[name][1])


def test_a_gradient_has_the_pattern_of_its_input(lib):
    x = matrix("sparse_coo", opwright.tensor(STORED))
    incoming = sparse.coo([[0, 1], [0, 2]], opwright.tensor(np.array([5.0, 7.0])), shape=[2, 3])
    assert lib.sparse_bend_grad(x, incoming).values().tolist() == [0, 0, 84]
    assert lib.sparse_stretch_grad(x, incoming, 2).values().tolist() == [0, 0, 14]


def test_arguments_and_docs(lib):
    x = matrix("sparse_coo", opwright.tensor(STORED))
    assert lib.sparse_bend(v=x, by=1).values().tolist() == [2, 5, 10]
    assert lib.sparse_stretch(input=x, times=2).values().tolist() == [2, 4, 6]
    assert "The bend of each stored value." in lib.sparse_bend.__doc__
    assert "Stretches what is stored." in lib.sparse_stretch.__doc__


def test_dtypes_are_the_dense_ops(lib):
    integers = matrix("sparse_csr", opwright.tensor([1, 2, 3]))
    assert lib.sparse_stretch(integers).values().tolist() == [3, 6, 9]
    assert lib.sparse_grow(integers).dtype == opwright.float32
    with pytest.raises(NotImplementedError, match="sparse_bend: no kernel for int64"):
        lib.sparse_bend(integers)
    halves = matrix("sparse_coo", opwright.tensor(STORED, dtype="float16"))
    assert lib.sparse_bend(halves).dtype == opwright.float16
    large = lib.sparse_is_large(halves)
    assert (large.dtype, large.values().tolist()) == (opwright.bool, [False, False, True])


def test_a_dense_input_is_refused(lib):
    with pytest.raises(NotImplementedError, match=r"sparse_bend: .*\(sparse_coo\) \(sparse_csr\)"):
        lib.sparse_bend(ops.full([2], 1.0))

"""addmm, swiglu and embedding against NumPy."""

import numpy as np
import pytest

import opwright
from opwright import ops, tensor

TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-12}


def draw(dtype, *shapes):
    """Tensors that need gradients, and their values in float64."""
    rng = np.random.default_rng(0)
    tensors = [tensor(rng.normal(size=shape), dtype, requires_grad=True) for shape in shapes]
    return tensors, [each.numpy().astype("float64") for each in tensors]


def assert_close(found, expected, dtype):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.dtype, ours.shape) == (dtype, theirs.shape)
        assert np.abs(ours.numpy() - theirs).max() <= TOLERANCES[dtype] * np.abs(theirs).max()


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_addmm(dtype):
    (bias, x, y, g), (b, a, c, d) = draw(dtype, (29,), (67, 131), (67, 29), (131, 29))
    out = ops.addmm(bias, x.T, y, 0.5, -2)
    expected = [0.5 * b - 2 * a.T @ c, 0.5 * d.sum(0), -2 * c @ d.T, -2 * a @ d]
    assert_close([out, *opwright.grad(out, [bias, x, y], g)], expected, dtype)


def test_addmm_does_not_read_input_when_beta_is_zero():
    x = tensor([[2.0]])
    assert ops.addmm(tensor([np.nan]), x, x, beta=0).tolist() == [[4]]


def test_addmm_in_place_may_read_its_target():
    x = tensor([[1.0, 2.0], [3.0, 4.0]])
    assert ops.addmm_(x, x, x) is x
    assert x.tolist() == [[8, 12], [18, 26]]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_swiglu_in_both_forms(dtype):
    (x, y, g), (a, b, d) = draw(dtype, *[(3, 301, 37)] * 3)
    s = 1 / (1 + np.exp(-a))
    value, da, db = a * s * b, d * b * s * (1 + a * (1 - s)), d * a * s
    out = ops.swiglu(x, y)
    assert_close([out, *opwright.grad(out, [x, y], g)], [value, da, db], dtype)
    both = tensor(np.concatenate([a, b], -1), dtype, requires_grad=True)
    out = ops.swiglu(both)
    assert_close([out, *opwright.grad(out, both, g)], [value, np.concatenate([da, db], -1)], dtype)


def test_swiglu_does_not_overflow():
    x = tensor([-120.0, 0.0, 120.0], requires_grad=True)
    (first,) = opwright.grad(ops.swiglu(x, ops.full_like(x, 1)).sum(), x, create_graph=True)
    (second,) = opwright.grad(first.sum(), x)
    np.testing.assert_allclose(
        [first.numpy(), second.numpy()], [[0, 0.5, 1], [0, 0.5, 0]], 0, 1e-30
    )


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("id_dtype", ["int32", "int64"])
def test_embedding(dtype, id_dtype):
    ids = np.random.default_rng(1).integers(0, 50, (3, 701)).astype(id_dtype)
    (weight, g), (table, d) = draw(dtype, (53, 37), (3, 701, 37))
    counts = (ids != 7)[..., None]
    gradient = np.zeros_like(table)
    np.add.at(gradient, ids, d * counts)
    out = ops.embedding(tensor(ids), weight, padding_idx=7)
    assert_close([out, *opwright.grad(out, weight, g)], [table[ids] * counts, gradient], dtype)


@pytest.mark.parametrize("sparse", [False, True])
def test_padding_gets_no_gradient(sparse):
    weight = tensor(np.ones((3, 2)), requires_grad=True)
    ops.embedding(tensor([1, 2, 1, 2, 0]), weight, 1, sparse).sum().backward()
    assert weight.grad.to_dense().tolist() == [[1, 1], [0, 0], [2, 2]]


def test_embedding_gradient_accumulates_in_float32():
    ids, weight = ops.full([1000], 0, "int64"), ops.full([1, 1], 0, "bfloat16")
    assert ops.embedding_grad(ids, weight, ops.full([1000, 1], 1, "bfloat16")).item() == 1000


@pytest.mark.parametrize("bad", [-1, 3, 2**40])
@pytest.mark.parametrize("width", [0, 2])
def test_ids_out_of_range(bad, width):
    ids, weight = tensor([0, bad]), ops.full([3, width], 1)
    with pytest.raises(
        IndexError, match=rf"embedding: x must hold ids in \[0, 3\), but holds {bad}"
    ):
        ops.embedding(ids, weight)
    with pytest.raises(IndexError, match="embedding_grad: x must hold ids"):
        ops.embedding_grad(ids, weight, ops.full([2, width], 1))


def test_bad_arguments():
    m, v, ids = ops.full([2, 3], 1), ops.full([3], 1), tensor([0])
    for error, message, op, *args in [
        (ValueError, "x and y must", ops.addmm, v, m, m),
        (ValueError, "input must broadcast", ops.addmm, v, m, m.T),
        (ValueError, "out_grad", ops.addmm_grad, v, m.T, m, m),
        (ValueError, "even size", ops.swiglu, m),
        (ValueError, "y must have shape", ops.swiglu, m, v),
        (TypeError, "x must", ops.embedding, v, m),
        (ValueError, "weight must be a matrix", ops.embedding, ids, v),
        (IndexError, "padding_idx", ops.embedding, ids, m, 2),
        (ValueError, "out_grad", ops.embedding_grad, ids, m, m),
    ]:
        with pytest.raises(error, match=message):
            op(*args)

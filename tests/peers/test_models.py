"""Whole models, written with the standard ops, give torch's loss and gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from opwright import ops

torch = pytest.importorskip("torch")
F = torch.nn.functional


def compare(ours, theirs, shapes, inputs, dtype):
    rng = np.random.default_rng(0)
    arrays = [(0.4 * rng.normal(size=shape)).astype(dtype) for shape in shapes]
    inputs = [each.astype(dtype) if each.dtype.kind == "f" else each for each in inputs]
    weights = [opwright.tensor(each, requires_grad=True) for each in arrays]
    peers = [torch.tensor(each, requires_grad=True) for each in arrays]
    loss = ours(*map(opwright.tensor, inputs), *weights)
    expected = theirs(*map(torch.tensor, inputs), *peers)
    tolerance = 1e-10 if dtype == "float64" else 2e-5
    found = [loss, *opwright.grad(loss, weights)]
    for a, b in zip(found, [expected, *torch.autograd.grad(expected, peers)], strict=True):
        assert_allclose(a.numpy(), b.detach().numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_convolutional_network(dtype):
    def ours(images, labels, first, scale, bias, second, head):
        x = ops.conv2d(images, first, [1, 1], [1, 1], "EXPLICIT", [1, 1], 1, "NCHW")
        running = ops.full([4], 0, dtype), ops.full([4], 1, dtype)
        x = ops.batch_norm(x, *running, scale, bias, False, 0.9, 1e-5, "NCHW", False, False)[0]
        x = ops.max_pool2d_with_index(ops.relu(x), [2, 2], [2, 2])[0]
        x = ops.conv2d(x, second, [1, 1], [0, 0], "EXPLICIT", [1, 1], 2, "NCHW")
        x = ops.pool2d(
            x, [2, 2], [1, 1], [0, 0], False, True, "NCHW", "avg", False, False, "EXPLICIT"
        )
        return ops.cross_entropy_with_softmax(ops.flatten(x, 1, 3) @ head, labels)[1].mean()

    def theirs(images, labels, first, scale, bias, second, head):
        x = F.batch_norm(F.conv2d(images, first, padding=1), None, None, scale, bias, True)
        x = F.avg_pool2d(F.conv2d(F.max_pool2d(x.relu(), 2), second, groups=2), 2, 1)
        return F.cross_entropy(x.flatten(1) @ head, labels)

    inputs = [np.random.default_rng(1).normal(size=(5, 2, 10, 10)), np.arange(5)]
    compare(ours, theirs, [(4, 2, 3, 3), (4,), (4,), (6, 2, 3, 3), (24, 7)], inputs, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_transformer_block(dtype):
    batch, length, heads, width = 2, 5, 2, 8

    def ours(ids, labels, table, scale, bias, qkv, mix, up, down):
        x = ops.embedding(ids, table)
        parts = ops.split_with_num(ops.layer_norm(x, scale, bias, 1e-5, 2) @ qkv, 3, -1)
        q, k, v = (each.reshape(batch, length, heads, -1).transpose(0, 2, 1, 3) for each in parts)
        scores = ops.matmul(q, k, transpose_y=True) / (width / heads) ** 0.5
        visible = ops.tril(ops.full([length, length], 1), 0) > 0
        weights = ops.softmax(ops.where(visible, scores, ops.full([], -np.inf, dtype)), -1)
        x = x + (weights @ v).transpose(0, 2, 1, 3).reshape(batch, length, width) @ mix
        x = x + ops.gelu(ops.layer_norm(x, None, None, 1e-5, 2) @ up) @ down
        return ops.cross_entropy_with_softmax(x[:, 1:] @ table.T, labels)[1].mean()

    def theirs(ids, labels, table, scale, bias, qkv, mix, up, down):
        x = F.embedding(ids, table)
        parts = (F.layer_norm(x, [width], scale, bias) @ qkv).chunk(3, -1)
        q, k, v = (each.reshape(batch, length, heads, -1).transpose(1, 2) for each in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + attended.transpose(1, 2).reshape(batch, length, width) @ mix
        x = x + F.gelu(F.layer_norm(x, [width]) @ up) @ down
        return F.cross_entropy((x[:, 1:] @ table.T).flatten(0, 1), labels.flatten())

    ids = np.random.default_rng(1).integers(0, 11, (batch, length))
    shapes = [(11, 8), (8,), (8,), (8, 24), (8, 8), (8, 16), (16, 8)]
    compare(ours, theirs, shapes, [ids, ids[:, :-1].copy()], dtype)

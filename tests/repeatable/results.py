"""Pickles the results and gradients of every sample, and of large calls, to standard output."""

import functools
import pickle
import sys

import numpy as np

import opwright
from opwright import ops
from samples import all_samples, convert, spread


def images(x):
    return x.reshape(4, 7, 43, 67)


def rows(count, below):
    return opwright.tensor(np.random.default_rng(0).integers(below, size=count))


# Each takes a tensor of this shape: large enough for threads, and a multiple of no vector's width.
SHAPE = (301, 268)
LARGE = {
    "broadcast": lambda x: x * x[0] + x[:, :1],
    "formulas": lambda x: ops.tanh(x) + ops.exp(x) + ops.gelu(x) + ops.silu(x) + ops.sigmoid(x),
    "transpose": lambda x: x.T.contiguous(),
    "sums": lambda x: [x.sum(), x.sum(0), x.sum(1), images(x).mean([0, 2])],
    "reductions": lambda x: [ops.amax(x, [0]), ops.logsumexp(x, []), ops.cumsum(x, 0)],
    "softmax": lambda x: [ops.softmax(x, 0), ops.softmax(x, 1), ops.log_softmax(x, 1)],
    "layer_norm": lambda x: ops.layer_norm(x, x[0], x[1], 1e-5, 1),
    "matmul": lambda x: [x @ x.T, x.T @ x, x[:3] @ x.T, x @ x[0], images(x) @ x[:67, :9]],
    "embedding": lambda x: ops.embedding(rows(1000, 50), x),
    "gather": lambda x: ops.gather(x, rows(1000, 50), 0),
    "conv2d": lambda x: ops.conv2d(images(x), x[:5, :63].reshape(5, 7, 3, 3)),
    "topk": lambda x: ops.topk(x, 30),
    "dropout": lambda x: ops.dropout(x, None, 0.3, False, "upscale_in_train", 0, False),
}


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, opwright.Tensor) else []


def dense(tensor):
    return tensor if tensor.layout == "dense" else tensor.to_dense()


def make(dtype, requires_grad, array):
    if array.dtype.kind != "f":
        return opwright.tensor(array)
    return opwright.tensor(array, dtype, requires_grad=requires_grad)


def with_gradients(outputs, roots, args):
    leaves = [each for each in tensors_in(args) if each.requires_grad and each.is_leaf]
    roots = [dense(each) for each in tensors_in(roots) if each.requires_grad]
    seeds = [opwright.tensor(spread(*each.shape), each.dtype) for each in roots]
    gradients = opwright.grad(roots, leaves, seeds, allow_unused=True) if roots else []
    found = tensors_in([outputs, gradients])
    return [np.array(dense(each.detach())) for each in found if each.place == "cpu"]


def evaluate_large(function, dtype):
    x = make(dtype, True, spread(*SHAPE))
    outputs = function(x)
    return with_gradients(outputs, outputs, x)


def evaluate_sample(sample, dtype):
    op = getattr(ops, sample.name)
    schema = opwright.schema(op)
    written = {each.overwrites for each in schema.outputs}
    args = []
    for spec, arg in zip(schema.arguments, sample.args, strict=False):
        wanted = spec.differentiable and not spec.mutated and spec.name not in written
        args += convert([arg], functools.partial(make, dtype, wanted))
    outputs = op(*args)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    roots = [out for spec, out in zip(schema.outputs, outputs, strict=True) if spec.differentiable]
    return with_gradients(outputs, roots, args)


def main():
    opwright.seed(0)
    results, samples = {}, all_samples()
    for dtype in ("float32", "float64"):
        results |= {(name, dtype): evaluate_large(each, dtype) for name, each in LARGE.items()}
        results |= {(each.id, dtype): evaluate_sample(each, dtype) for each in samples}
    pickle.dump(results, sys.stdout.buffer)

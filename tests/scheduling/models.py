"""Small models whose weights reach the loss in many ways, and what a pass allocates."""

import gc

import numpy as np

import opwright
from opwright import ops


class Scaled(opwright.Function):
    calls = 0

    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(ctx, gradient):
        Scaled.calls += 1
        x, w = ctx.saved_tensors
        return gradient * w, (gradient * x).sum(0)


def mlp(x, w, v, b):
    return ops.tanh(x @ w + b) @ v


def tied(x, w, v, b):
    ids = opwright.tensor(np.arange(x.shape[0]) % 5)
    return ops.matmul(ops.tanh(x + ops.embedding(ids, w)) @ v, w, transpose_y=True) * b


def derived(x, w, v, b):
    return ops.tanh(x @ (w.T * 0.5 + v * b)) @ ops.exp(v * 0.1)


def recurrent(x, w, v, b):
    for _ in range(4):
        x = ops.tanh(ops.addmm(b, x, w))
    return x @ v


def normed(x, w, v, b):
    hidden, _ = ops.fused_gemm_epilogue(ops.layer_norm(x, b, v[0]), w, b, False, False, "gelu")
    return ops.concat([hidden, v, w])


def with_function(x, w, v, b):
    return Scaled.apply(x @ w, b) @ v


def with_dropout(x, w, v, b):
    return ops.dropout(ops.tanh(x @ w + b), None, 0.3, False, "upscale_in_train", 0, False) @ v


def weights_alone(x, w, v, b):
    return w * w + v @ w + b


MODELS = [mlp, tied, derived, recurrent, normed, with_function, with_dropout, weights_alone]


def arrays(tensors):
    return [None if each is None else np.array(each.detach().astype("float64")) for each in tensors]


def grads(tensors):
    return arrays(each.grad for each in tensors)


def assert_all_close(found, expected, tolerance=1e-11):
    for a, b in zip(found, expected, strict=True):
        assert (a is None) == (b is None)
        if b is not None:
            np.testing.assert_allclose(
                a, b, rtol=tolerance, atol=tolerance * np.abs(b).max(initial=0)
            )


def allocated(work):
    with opwright.profile() as profile:
        work()
    return sum(event.bytes for event in profile.events)


def held_bytes():
    gc.collect()
    return opwright._core.live_bytes()

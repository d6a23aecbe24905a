"""The fused ops."""

import numpy as np

from samples import spread

UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"


def samples():
    yield from _linear()
    yield from _dropout()
    yield from _rotary()
    yield from _attention()


def _linear():
    for x, y, trans_x, trans_y, activation in [
        ((2, 3), (3, 2), False, False, "none"),
        ((2, 1, 3), (2, 3), False, True, "relu"),
        ((3, 1, 2), (3, 2), True, False, "gelu"),
        ((3, 2), (2, 3), True, True, "relu"),
        ((0, 3), (3, 2), False, False, "gelu"),
        ((2, 0), (0, 2), False, False, "relu"),
        ((2, 3), (3, 0), False, False, "none"),
    ]:
        tensors = spread(*x), spread(*y, seed=1), spread(y[not trans_y], seed=2)
        yield "fused_gemm_epilogue", (*tensors, trans_x, trans_y, activation)
    for rows in [(2, 2), (), (0,)]:
        pair = spread(*rows, 3), spread(*rows, 2)
        yield "fused_linear_param_grad_add", (*pair, spread(3, 2), spread(2), True, True)
        yield "fused_linear_param_grad_add", (*pair, None, None, False, bool(rows))


def _dropout():
    for shape, seed_tensor, *attributes in [
        ((2, 4), None, 0.4, False, UPSCALE, 0, False),
        ((2, 4), None, 0.4, False, DOWNGRADE, 5, True),
        ((2, 4), np.array([7], "int32"), 0.5, False, UPSCALE, 0, False),
        ((3,), None, 0.4, True, UPSCALE, 0, False),
        ((3,), None, 0.4, True, DOWNGRADE, 0, False),
        ((3,), None, 1.0, False, UPSCALE, 0, False),
        ((), None, 0.0, False, UPSCALE, 0, False),
        ((0, 2), None, 0.5, False, UPSCALE, 0, False),
    ]:
        tensors = spread(*shape), spread(*shape, seed=1), seed_tensor
        yield "fused_dropout_add", (*tensors, *attributes)
    for shape, given, *attributes in [
        ((2, 4), (1, 1, 1), 0.4, False, True, 3, UPSCALE, 1e-5),
        ((1, 2, 3), (0, 1, 0), 0.5, False, False, 0, DOWNGRADE, 0.1),
        ((4,), (1, 0, 1), 0.25, True, True, 1, DOWNGRADE, 1e-3),
        ((2, 3), (0, 0, 0), 0.0, False, True, 1, UPSCALE, 1e-5),
        ((0, 3), (1, 1, 1), 0.5, False, True, 1, UPSCALE, 1e-5),
        ((2, 0), (1, 1, 1), 0.5, False, True, 1, UPSCALE, 1e-5),
    ]:
        rows = [spread(shape[-1], seed=2 + i) if each else None for i, each in enumerate(given)]
        tensors = spread(*shape), spread(*shape, seed=1), *rows
        yield "fused_bias_dropout_residual_layer_norm", (*tensors, *attributes)


def _rotary():
    name = "fused_rotary_position_embedding"
    q, k, v = spread(1, 2, 2, 4), spread(1, 2, 1, 4), spread(1, 2, 1, 4, seed=1)
    sin, cos = spread(3, 4, seed=2), spread(3, 4, seed=3)
    yield name, (q, k, v, sin, cos, None, True, False, 10000.0)
    yield name, (k, None, v, sin, cos, np.array([[2], [0]]), False, True, 10000.0)
    yield name, (k, v, None, sin[None, :, None], cos[None, :, None], None, False, False, 10000.0)
    yield name, (q, None, None, None, None, None, True, False, 10.0)
    yield name, (k, None, None, None, None, np.array([[5, 3]], "int32"), False, False, 10.0)
    yield name, (q[:0], k[:0], None, sin, cos, None, True, False, 10000.0)


def _attention():
    def call(bias=None, lengths=(None, None), p=0.0, mask="none", kind="none", batch=1, keys=3):
        q, k = spread(batch, 2, 2, 2), spread(batch, keys, 1, 2, seed=1)
        tensors = q, k, spread(batch, keys, 1, 2, seed=2), bias, *lengths
        return "fused_dot_product_attention", (*tensors, 0.7, p, p < 0.5, mask, kind)

    lengths = np.array([0, 2, 3], "int32"), np.array([0, 1, 3], "int32")
    yield call()
    yield call(mask="causal", p=0.3)
    yield call(p=0.5)
    yield call(spread(1, 2, 2, 3), kind="post_scale_bias")
    yield call(spread(1, 1, 1, 3), kind="pre_scale_bias", mask="causal")
    yield call(lengths=lengths, mask="padding", batch=2)
    yield call(spread(2, 3), lengths, 0.3, "padding_causal", "post_scale_bias", batch=2)
    yield call(batch=0)
    yield call(keys=0)


def order(name, args):
    return 1 if name == "fused_dot_product_attention" else None


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"

import numpy as np

from samples import spread


def samples():
    yield from _rotary()
    yield from _attention()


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

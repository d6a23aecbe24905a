"""Attention and the rotary embedding, against the plain ops."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright
from gradients import evaluate
from ops.rounding import assert_like_float64
from ops.tenths import TENTH, assert_tenths
from ops.unfused import (
    BOTH,
    UPSCALE,
    assert_agree,
    assert_close,
    draw,
    every_dtype,
)
from opwright import ops, tensor


def rotate(x, sin, cos, adjacent):
    half = x.shape[-1] // 2
    if adjacent:
        turned = ops.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    else:
        turned = ops.concat([-x[..., half:], x[..., :half]], -1)
    return x * tensor(cos[:, :, None], "float64") + turned * tensor(sin[:, :, None], "float64")


@every_dtype
@pytest.mark.parametrize("tables", [None, (11, 38), (1, 11, 1, 38), (3, 11, 1, 38)])
def test_rotary_position_embedding(dtype, tables):
    given = draw(dtype, tables, tables, seed=2) if tables else [None, None]
    for adjacent, time_major, has_ids in itertools.product(BOTH, repeat=3):
        ids = np.random.default_rng(0).integers(11, size=(3, 7)) if has_ids else np.arange(7)[None]
        if tables:
            whole = (np.broadcast_to(x.numpy().reshape(-1, 11, 38), (3, 11, 38)) for x in given)
            sin, cos = (x[np.arange(3)[:, None], ids] for x in whole)
        else:
            angles = ids[..., None] / 500.0 ** (np.arange(0, 38, 2) / 38)
            angles = angles.repeat(2, -1) if adjacent else np.tile(angles, 2)
            sin, cos = np.sin(angles), np.cos(angles)
        if time_major:
            sin, cos = sin.swapaxes(0, 1), cos.swapaxes(0, 1)
        rest = *given, tensor(ids) if has_ids else None, adjacent, time_major, 500.0
        assert_agree(
            lambda *qkv, rest=rest: ops.fused_rotary_position_embedding(*qkv, *rest),
            lambda *qkv, rest=(sin, cos, adjacent): tuple(rotate(x, *rest) for x in qkv),
            dtype,
            *[(*((7, 3) if time_major else (3, 7)), heads, 38) for heads in (4, 2, 1)],
        )


def attend(q, k, v, bias=0.0, *, seen, p=0.0, pre_scale=False):
    """`seen` says which keys each query sees."""
    group = q.shape[2] // k.shape[2]
    k, v = (ops.stack([x] * group, 3).reshape(*x.shape[:2], -1, x.shape[3]) for x in (k, v))
    q, k, v = (ops.transpose(x, [0, 2, 1, 3]) for x in (q, k, v))
    scores = ops.matmul(q, k, False, True)
    scores = 0.3 * (scores + bias) if pre_scale else 0.3 * scores + bias
    weights = ops.softmax(scores + tensor(np.where(seen, 0, -1e30)), -1) * tensor(seen * 1.0)
    return ops.transpose(ops.dropout(weights, None, p, False, UPSCALE, 0, False) @ v, [0, 2, 1, 3])


@every_dtype
@pytest.mark.parametrize("mask", ["none", "causal", "padding", "padding_causal"])
@pytest.mark.parametrize(("p", "is_training"), [(0.3, False), (0.3, True)])
def test_attention(dtype, mask, p, is_training):
    queries, keys = np.arange(269)[:, None], np.arange(151)
    seen = np.ones((3, 1, 269, 151), bool) & (keys <= queries if "causal" in mask else True)
    cumulative = None, None
    if "padding" in mask:
        lengths = np.array([[269, 17, 260], [70, 151, 0]])
        seen &= (queries < lengths[0].reshape(3, 1, 1, 1)) & (keys < lengths[1].reshape(3, 1, 1, 1))
        cumulative = [tensor(np.cumsum([0, *each]), "int32") for each in lengths]
    rest = None, *cumulative, 0.3, p, is_training, mask
    opwright.set_num_threads(1 + is_training)
    assert_agree(
        lambda *qkv: ops.fused_dot_product_attention(*qkv, *rest)[0],
        lambda *qkv: attend(*qkv, seen=seen, p=p * is_training),
        dtype,
        *[(3, 269, 4, 9), (3, 151, 2, 9), (3, 151, 2, 5)],
    )


@pytest.mark.parametrize("bias", [(2, 3, 261, 7), (1, 3, 261, 7), (2, 1, 1, 7), (261, 7)])
@pytest.mark.parametrize("kind", ["pre_scale_bias", "post_scale_bias"])
def test_attention_with_a_bias(bias, kind):
    rest = None, None, 0.3, 0.0, False, "none", kind
    assert_agree(
        lambda *inputs: ops.fused_dot_product_attention(*inputs, *rest)[0],
        lambda *inputs: attend(*inputs, seen=np.ones(7, bool), pre_scale=kind.startswith("pre")),
        "float64",
        *[(2, 261, 3, 4), (2, 7, 3, 4), (2, 7, 3, 4), bias],
    )


def test_attention_rows_that_a_bias_hides():
    q, k = draw("float32", (1, 3, 1, 2), (1, 4, 1, 2))
    v = tensor(np.arange(4.0).reshape(1, 4, 1, 1), "float32", requires_grad=True)
    bias = tensor([[-math.inf], [-1e30], [math.nan]])
    rest = None, None, 1.0, 0.0, False, "none", "post_scale_bias"
    out, *_ = ops.fused_dot_product_attention(q, k, v, bias, *rest)
    np.testing.assert_array_equal(out.numpy().ravel(), [0, 1.5, math.nan])
    out, *_ = ops.fused_dot_product_attention(q[:, :2], k, v, bias[:2], *rest)
    assert opwright.grad(out.sum(), v)[0].numpy().ravel().tolist() == [0.25] * 4


def test_attention_gives_the_logsumexp_of_the_scores():
    q, k, v = draw("float64", *[(2, 5, 3, 4)] * 3)
    _, found, _ = ops.fused_dot_product_attention(q, k, v, None, None, None, 0.5, 0.0)
    scores = 0.5 * np.einsum("bqhd,bkhd->bhqk", q.numpy(), k.numpy())
    assert_close(found, tensor(np.log(np.exp(scores).sum(-1, keepdims=True))), "float64")


def test_rotary_gives_zeros_for_an_unused_output_and_differentiates_one_gradient_twice():
    q, k, seed = (
        tensor(x.numpy(), requires_grad=True) for x in draw("float64", *[(1, 3, 1, 4)] * 3)
    )
    out_q, out_k, out_v = ops.fused_rotary_position_embedding(q, k, None, None, None, None)
    assert out_v is None
    assert not opwright.grad(out_q.sum(), k, retain_graph=True)[0].numpy().any()
    (q_grad,) = opwright.grad([out_q, out_k], q, [seed, seed], create_graph=True)
    assert_close(opwright.grad(q_grad, seed, q.detach())[0], out_q, "float64")


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape, dtype))


TABLES = {"sin": ones(3, 4), "cos": ones(3, 4), "position_ids": None}
HEADS = ones(1, 3, 2, 4)

ATTENTION = (
    dict.fromkeys("qkv", HEADS)
    | dict.fromkeys(["bias", "cu_seqlen_q", "cu_seqlen_kv"])
    | {"scaling_factor": 1.0, "dropout_probability": 0.0}
)


def padding(*steps, mask="padding"):
    return {"cu_seqlen_q": tensor([0, 3]), "cu_seqlen_kv": tensor(steps), "mask_type_str": mask}


CASES = {
    "fused_rotary_position_embedding": (
        TABLES | {"q": HEADS, "k": None, "v": None},
        (ValueError, "even head size", {"q": ones(1, 3, 2, 3)}),
        (ValueError, "k must have shape", {"k": ones(1, 2, 2, 4)}),
        (ValueError, "cos is None", {"cos": None}),
        (ValueError, "sin must have shape", {"sin": ones(3, 2)}),
        (ValueError, "sin must cover 3", {"sin": ones(2, 4), "cos": ones(2, 4)}),
        (IndexError, "position_ids must be in", {"position_ids": tensor([[0, 1, 3]])}),
        (ValueError, "rotary_emb_base", {"sin": None, "cos": None, "rotary_emb_base": 0.0}),
    ),
    "fused_rotary_position_embedding_grad": (
        TABLES | {"out_q_grad": HEADS, "out_k_grad": None, "out_v_grad": None},
        (ValueError, "out_v_grad must have shape", {"out_v_grad": ones(1, 3, 2, 2)}),
    ),
    "fused_dot_product_attention": (
        ATTENTION,
        (ValueError, "v must have shape", {"v": ones(1, 2, 2, 4)}),
        (ValueError, "must be a multiple", {"q": ones(1, 3, 3, 4)}),
        (ValueError, "mask_type_str must be", {"mask_type_str": "window"}),
        (ValueError, "bias_type_str cannot be", {"bias": ones(3, 3)}),
        (ValueError, "bias must broadcast", {"bias": ones(2), "bias_type_str": "pre_scale_bias"}),
        (ValueError, "dropout_probability must be", {"dropout_probability": 2.0}),
        (ValueError, "needs cu_seqlen_q", {"mask_type_str": "padding"}),
        (ValueError, "cu_seqlen_kv must have shape", padding(0, 1, 2)),
        (ValueError, "cu_seqlen_kv must rise", padding(0, 4)),
        (ValueError, "cu_seqlen_kv must start", padding(1, 2)),
        (ValueError, "must be 'padding'", padding(0, 2, mask="causal")),
    ),
    "fused_dot_product_attention_grad": (
        ATTENTION
        | {"out": HEADS, "softmax_out": ones(1, 2, 3, 1), "rng_state": tensor([0, 0])}
        | {"out_grad": HEADS},
        (ValueError, "softmax_out must have shape", {"softmax_out": ones(1, 3, 2, 1)}),
        (ValueError, "rng_state must have shape", {"rng_state": tensor([0])}),
        (ValueError, "out_grad must have shape", {"out_grad": ones(1, 3, 2, 2)}),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bad_arguments(name):
    valid, *mistakes = CASES[name]
    getattr(ops, name)(**valid)
    for error, message, changes in mistakes:
        with pytest.raises(error, match=f"{name}: .*{message}"):
            getattr(ops, name)(**(valid | changes))


def test_a_value_that_many_heads_attend_to():
    q, k = ops.full([1, 1, 20_000, 1], 0), ops.full([1, 1, 1, 1], 0)

    def attend(v):
        return ops.fused_dot_product_attention(q, k, v, None, None, None, 1, 0)[0]

    assert_tenths(evaluate(attend, [np.ones((1, 1, 1, 1))], TENTH)[1], 20_000)


def attention(q, k, v, bias=None):
    kind = "none" if bias is None else "post_scale_bias"
    return ops.fused_dot_product_attention(q, k, v, bias, None, None, 0.5, 0, False, "none", kind)[
        0
    ]


def test_attention_to_values_with_a_large_common_part():
    q, k, v = np.random.default_rng(0).normal(size=(3, 1, 6, 1, 4))
    assert_like_float64(attention, [q, k, 200 + v], 1, "bfloat16", "kernel", 0.02)


def test_attention_under_a_huge_bias():
    zeros = np.zeros((1, 4, 1, 2))
    assert_allclose(evaluate(attention, [zeros, zeros, zeros, [-1e9]])[3], 1)

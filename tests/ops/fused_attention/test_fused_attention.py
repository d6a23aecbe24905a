"""The fused ops, and their gradients, against the same work done with the plain ops."""

import itertools
import math

import numpy as np
import pytest

import opwright
from opwright import ops, tensor

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-12}
UPSCALE, DOWNGRADE = "upscale_in_train", "downgrade_in_infer"
BOTH = (False, True)
every_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = opwright.get_num_threads()
    yield
    opwright.set_num_threads(threads)


def draw(dtype, *shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [tensor(rng.normal(size=shape), dtype) for shape in shapes]


def assert_close(found, expected, dtype):
    assert (found.dtype, found.shape) == (dtype, expected.shape)
    limit = TOLERANCES[dtype] * np.abs(expected.numpy()).max()
    assert np.abs(found.numpy() - expected.numpy()).max() <= limit


def assert_agree(fused, unfused, dtype, *shapes):
    """Compares results and gradients. The unfused side runs in float64, on the same numbers."""
    sides = []
    for function, precision in ((fused, dtype), (unfused, "float64")):
        inputs = [tensor(x.numpy(), precision, requires_grad=True) for x in draw(dtype, *shapes)]
        opwright.seed(3)
        outputs = function(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        seeds = [x.astype(precision) for x in draw(dtype, *(x.shape for x in outputs), seed=1)]
        sides.append([*outputs, *opwright.grad(outputs, inputs, seeds)])
    for found, expected in zip(*sides, strict=True):
        assert_close(found, expected, dtype)


ACTIVATIONS = {"none": lambda x: x, "relu": ops.relu, "gelu": lambda x: ops.gelu(x, True)}


@every_dtype
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("trans_x", "trans_y"), list(itertools.product(BOTH, BOTH)))
def test_gemm_epilogue(dtype, activation, trans_x, trans_y):
    def unfused(x, y, bias):
        x = ops.transpose(x, [1, 2, 0]) if trans_x else x
        return ACTIVATIONS[activation](ops.matmul(x, y, False, trans_y) + bias)

    def fused(*inputs):
        return ops.fused_gemm_epilogue(*inputs, trans_x, trans_y, activation)[0]

    x, y = (19, 3, 23) if trans_x else (3, 23, 19), (37, 19) if trans_y else (19, 37)
    assert_agree(fused, unfused, dtype, x, y, (37,))


@pytest.mark.parametrize(("threads", "trans_x"), [(1, True), (2, False), (5, True)])
def test_gemm_epilogue_in_several_blocks(threads, trans_x):
    opwright.set_num_threads(threads)
    assert_agree(
        lambda *inputs: ops.fused_gemm_epilogue(*inputs, trans_x, False, "gelu")[0],
        lambda x, y, bias: ops.gelu(ops.matmul(x, y, trans_x) + bias, True),
        "float64",
        *[(7, 701) if trans_x else (701, 7), (7, 301), (301,)],
    )


def test_reserve_space_is_the_value_before_an_activation():
    x, y, bias = draw("float64", (2, 3), (3, 4), (4,))
    assert ops.fused_gemm_epilogue(x, y, bias, False, False, "none")[1] is None
    _, reserve = ops.fused_gemm_epilogue(x, y, bias, False, False, "relu")
    assert_close(reserve, x @ y + bias, "float64")


@every_dtype
@pytest.mark.parametrize("multi_precision", BOTH)
def test_linear_param_grad_add(dtype, multi_precision):
    result = "float32" if multi_precision and "16" in dtype else dtype
    x, dout = draw(dtype, (3, 23, 19), (3, 23, 37))
    dweight, dbias = draw(result, (19, 37), (37,))
    rows, grads = x.astype("float64").reshape(-1, 19), dout.astype("float64").reshape(-1, 37)
    weight, bias = ops.matmul(rows, grads, True), grads.sum(0)

    found = ops.fused_linear_param_grad_add(x, dout, dweight, dbias, multi_precision)
    # Adding after the call shows that it changed neither.
    assert_close(found[0], weight + dweight, result)
    assert_close(found[1], bias + dbias, result)
    found = ops.fused_linear_param_grad_add(x, dout, None, None, multi_precision, False)
    assert_close(found[0], weight, result)
    assert found[1] is None


DROPOUTS = [(0.3, False, UPSCALE), (0.3, False, DOWNGRADE), (0.3, True, DOWNGRADE)]


@every_dtype
@pytest.mark.parametrize("dropout", DROPOUTS)
@pytest.mark.parametrize("fix_seed", BOTH)
def test_dropout_add(dtype, dropout, fix_seed):
    assert_agree(
        lambda x, y: ops.fused_dropout_add(x, y, None, *dropout, -5, fix_seed)[0],
        lambda x, y: ops.dropout(x, None, *dropout, -5, fix_seed) + y,
        dtype,
        *[(7, 1301)] * 2,
    )


@pytest.mark.parametrize("p", [0, 0.0005, 0.1, 0.5, 0.9995, 1])
def test_dropout_add_drops_the_right_share(p):
    count = 2_000_000
    x, y = ops.full([count], 1), ops.full([count], 0)
    out, _ = ops.fused_dropout_add(x, y, None, p, False, DOWNGRADE, 1, True)
    dropped = count - np.count_nonzero(out.numpy())
    assert abs(dropped - count * p) <= 4 * math.sqrt(count * p * (1 - p))


def test_dropout_add_draws_a_new_mask_unless_its_seed_is_fixed():
    x, y = draw("float32", (200,), (200,))
    for fix_seed in BOTH:
        a, b = (ops.fused_dropout_add(x, y, None, 0.5, False, UPSCALE, 1, fix_seed) for _ in "ab")
        assert (a[0].tolist() == b[0].tolist()) == fix_seed


@every_dtype
@pytest.mark.parametrize("dropout", DROPOUTS)
@pytest.mark.parametrize(("shape", "threads"), [((3, 23, 37), 1), ((70, 1301), 2)])
def test_bias_dropout_residual_layer_norm(dtype, dropout, shape, threads):
    p, is_test, mode = dropout

    def unfused(x, residual, bias, scale, shift):
        total = residual + ops.dropout(x + bias, None, *dropout, 0, False)
        return ops.layer_norm(total, scale, shift, 1e-3, -1)

    def fused(*inputs):
        return ops.fused_bias_dropout_residual_layer_norm(*inputs, p, is_test, False, 0, mode, 1e-3)

    opwright.set_num_threads(threads)
    assert_agree(fused, unfused, dtype, shape, shape, *[shape[-1:]] * 3)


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

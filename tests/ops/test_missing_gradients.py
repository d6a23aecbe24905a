"""What the fused ops refuse. Each case changes some arguments of a valid call."""

import numpy as np
import pytest

import opwright
from opwright import ops, tensor


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape, dtype))


GEMM = {"x": ones(2, 3), "y": ones(3, 4), "trans_x": False, "trans_y": False, "activation": "relu"}
DROPOUT = {"p": 0.5, "is_test": False, "mode": "upscale_in_train"}
NORM = {"x": ones(2, 3), "residual": ones(2, 3)} | dict.fromkeys(["bias", "ln_scale", "ln_bias"])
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
    "fused_gemm_epilogue": (
        GEMM | {"bias": ones(4)},
        (ValueError, "activation must be", {"activation": "tanh"}),
        (ValueError, "first axis of x must match", {"trans_x": True}),
        (ValueError, "y must have 2 axes", {"y": ones(1, 3, 4)}),
        (ValueError, "bias must have shape", {"bias": ones(3)}),
        (TypeError, "bias", {"bias": ones(4, dtype="int32")}),
    ),
    "fused_gemm_epilogue_grad": (
        GEMM | {"reserve_space": ones(2, 4), "out_grad": ones(2, 4)},
        (ValueError, "reserve_space must have shape", {"reserve_space": ones(2, 3)}),
        (TypeError, "reserve_space must be a tensor", {"reserve_space": None}),
        (ValueError, "out_grad must have shape", {"out_grad": ones(4, 2)}),
    ),
    "fused_linear_param_grad_add": (
        {"x": ones(2, 3), "dout": ones(2, 4), "dweight": ones(3, 4), "dbias": ones(4)},
        (ValueError, "as many rows", {"dout": ones(3, 4)}),
        (ValueError, "dweight must have shape", {"dweight": ones(4, 3)}),
        (ValueError, "dbias must have shape", {"dbias": ones(3)}),
        (TypeError, "dweight must be float32", {"dweight": ones(3, 4, dtype="float64")}),
    ),
    "fused_dropout_add": (
        DROPOUT | {"x": ones(3), "y": ones(3), "seed_tensor": None},
        (ValueError, "y must have shape", {"y": ones(1)}),
        (ValueError, "p must be in", {"p": 1.5}),
        (ValueError, "mode must be", {"mode": "up"}),
        (ValueError, "seed_tensor must hold one", {"seed_tensor": tensor([1, 2])}),
    ),
    "fused_dropout_add_grad": (
        DROPOUT | {"seed_offset": tensor([1, 0]), "out_grad": ones(3)},
        (ValueError, "seed_offset must have shape", {"seed_offset": tensor([1])}),
        (TypeError, "seed_offset must be int64", {"seed_offset": ones(2)}),
    ),
    "fused_bias_dropout_residual_layer_norm": (
        NORM,
        (ValueError, "residual must have shape", {"residual": ones(3)}),
        (ValueError, "ln_scale must have shape", {"ln_scale": ones(2)}),
        (ValueError, "dropout_rate must be in", {"dropout_rate": -0.1}),
        (ValueError, "dropout_implementation must be", {"dropout_implementation": "up"}),
        (ValueError, "ln_epsilon must be", {"ln_epsilon": -1.0}),
    ),
    "fused_bias_dropout_residual_layer_norm_grad": (
        NORM
        | {"ln_mean": ones(2), "ln_variance": ones(2), "bias_dropout_residual_out": ones(2, 3)}
        | {"dropout_mask_out": ones(2, 3, dtype="uint8"), "y_grad": ones(2, 3)},
        (ValueError, "dropout_mask_out must have", {"dropout_mask_out": ones(5, dtype="uint8")}),
        (TypeError, "dropout_mask_out must be uint8", {"dropout_mask_out": ones(2, 3)}),
        (ValueError, "ln_mean must have shape", {"ln_mean": ones(3)}),
        (ValueError, "y_grad must have shape", {"y_grad": ones(3, 2)}),
    ),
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


def test_gradients_that_do_not_exist_raise():
    table = tensor(np.ones((3, 4)), "float32", requires_grad=True)
    for out in [
        ops.fused_rotary_position_embedding(HEADS, None, None, table, table, None)[0],
        ops.fused_linear_param_grad_add(table, table, None, None)[0],
        ops.fused_dot_product_attention(**ATTENTION | {"q": table.reshape(1, 3, 1, 4) * HEADS})[1],
    ]:
        with pytest.raises(RuntimeError, match="fused_"):
            opwright.grad(out.sum(), table)

"""Fused ops that have no gradient for an input or an output say so."""

import numpy as np
import pytest

import opwright
from opwright import ops, tensor


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape, dtype))


HEADS = ones(1, 3, 2, 4)

ATTENTION = (
    dict.fromkeys("qkv", HEADS)
    | dict.fromkeys(["bias", "cu_seqlen_q", "cu_seqlen_kv"])
    | {"scaling_factor": 1.0, "dropout_probability": 0.0}
)


def test_gradients_that_do_not_exist_raise():
    table = tensor(np.ones((3, 4)), "float32", requires_grad=True)
    for out in [
        ops.fused_rotary_position_embedding(HEADS, None, None, table, table, None)[0],
        ops.fused_linear_param_grad_add(table, table, None, None)[0],
        ops.fused_dot_product_attention(**ATTENTION | {"q": table.reshape(1, 3, 1, 4) * HEADS})[1],
    ]:
        with pytest.raises(RuntimeError, match="fused_"):
            opwright.grad(out.sum(), table)

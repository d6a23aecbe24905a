"""The ops that fuse dropout, against the plain ops."""

import math

import numpy as np
import pytest

import opwright
from gradients import both_paths
from ops.rounding import assert_like_float64
from ops.unfused import (
    BOTH,
    DOWNGRADE,
    UPSCALE,
    assert_agree,
    draw,
    every_dtype,
)
from opwright import ops, tensor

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


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape, dtype))


DROPOUT = {"p": 0.5, "is_test": False, "mode": "upscale_in_train"}
NORM = {"x": ones(2, 3), "residual": ones(2, 3)} | dict.fromkeys(["bias", "ln_scale", "ln_bias"])

CASES = {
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
}


@pytest.mark.parametrize("name", CASES)
def test_bad_arguments(name):
    valid, *mistakes = CASES[name]
    getattr(ops, name)(**valid)
    for error, message, changes in mistakes:
        with pytest.raises(error, match=f"{name}: .*{message}"):
            getattr(ops, name)(**(valid | changes))


@both_paths
def test_fused_layer_norm_of_a_sum_that_rounds(path):
    def fused(x, residual):
        return ops.fused_bias_dropout_residual_layer_norm(x, residual, dropout_rate=0)

    inputs = [[[0.25, -0.5, 0.75, 0]], [[300] * 4]]
    assert_like_float64(fused, inputs, [1, 2, -1, 0.5], "bfloat16", path, 0.02)

"""The fused linear layers, against the plain ops."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright
from gradients import both_paths, evaluate
from ops.unfused import BOTH, assert_agree, assert_close, draw, every_dtype
from opwright import ops, tensor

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


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape, dtype))


GEMM = {"x": ones(2, 3), "y": ones(3, 4), "trans_x": False, "trans_y": False, "activation": "relu"}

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
}


@pytest.mark.parametrize("name", CASES)
def test_bad_arguments(name):
    valid, *mistakes = CASES[name]
    getattr(ops, name)(**valid)
    for error, message, changes in mistakes:
        with pytest.raises(error, match=f"{name}: .*{message}"):
            getattr(ops, name)(**(valid | changes))


def gelu(x):
    one = ops.full([1, 1], 1, x.dtype)
    return ops.fused_gemm_epilogue(x, one, one[0] * 0, False, False, "gelu")[0]


@both_paths
@pytest.mark.parametrize(("dtype", "huge"), [("float32", 3e19), ("float64", 1e200)])
def test_fused_gelu_far_from_zero(dtype, huge, path):
    _, found = evaluate(gelu, [[[huge], [-huge], [math.nan]]], dtype=dtype, path=path)
    assert_array_equal(found[:, 0], [1, 0, math.nan])


def test_second_derivative_of_fused_gelu_far_from_zero():
    x = tensor([[3e19], [-3e19]], requires_grad=True)
    (slope,) = opwright.grad(gelu(x).sum(), x, create_graph=True)
    assert opwright.grad(slope.sum(), x)[0].tolist() == [[0], [0]]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_epilogue_comes_before_the_rounding(dtype):
    rng = np.random.default_rng(0)
    shapes = [(530, 20), (20, 800), (800,)]
    a, b, c = (rng.integers(-60, 61, shape) / 64 for shape in shapes)
    found, exact = (
        ops.fused_gemm_epilogue(*(tensor(each, kind) for each in (a, b, c)), False, False, "gelu")
        for kind in (dtype, "float32")
    )
    assert_array_equal(exact[1].numpy(), a @ b + c)
    for ours, wide in zip(found, exact, strict=True):
        assert_array_equal(ours.numpy(), ops.cast(wide, dtype).numpy())


@pytest.mark.parametrize("x_dtype", ["bfloat16", "float32"])
def test_float32_sums_and_inputs_are_not_rounded_to_the_16_bits_of_dout(x_dtype):
    fine = 1 + 2.0**-12
    x = ops.full([20, 30], fine if x_dtype == "float32" else 1, x_dtype)
    dout = ops.full([20, 40], 1, "bfloat16")
    sums = ops.fused_linear_param_grad_add(x, dout, ops.full([30, 40], fine), ops.full([40], fine))
    assert_array_equal(sums[0].numpy(), np.full((30, 40), fine + 20 * x[0, 0].item()))
    assert_array_equal(sums[1].numpy(), np.full(40, fine + 20))

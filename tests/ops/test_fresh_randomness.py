"""Random numbers repeat only where a seed asks for that."""

import subprocess
import sys

import numpy as np
import pytest

from opwright import ops, tensor

# Prints how many different draws there are among the parent and two children.
FORKS = """
import os, sys
import opwright
from opwright import ops

def draw():
    return str(ops.uniform([2], "float64", 0, 1, 0).tolist())

def in_a_child():
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.write(writer, draw().encode())
        os._exit(0)
    os.wait()
    return os.read(reader, 100).decode()

draw()
for _ in range(2):
    print(len({in_a_child(), in_a_child(), draw()}))
    opwright.seed(1)
"""


def test_forked_children_draw_alike_only_after_a_seed():
    done = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["3", "1"]


def lstm(x):
    weights = [x[:, :4].reshape(-1)[:64].reshape(16, 4) / 100] * 4 + [x[0, :16] * 0] * 4
    state = ops.full([2, 1, 4], 0)
    attributes = {"dropout_prob": 0.5, "hidden_size": 4, "num_layers": 2}
    return ops.cudnn_lstm(x[:, None, :4], state, state, weight_list=weights, **attributes)[0]


def attention(x):
    heads = x.reshape(1, 16, 1, 16)
    return ops.fused_dot_product_attention(heads, heads, heads, None, None, None, 0, 0.5, True)[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.fused_bias_dropout_residual_layer_norm(x, x),
        lambda x: ops.fused_dropout_add(x, x, None, 0.5, False, "upscale_in_train")[0],
        attention,
        lstm,
    ],
    ids=["layer_norm", "dropout_add", "attention", "lstm"],
)
def test_each_call_draws_a_new_mask_by_default(call):
    x = tensor(np.arange(256, dtype="float32").reshape(16, 16))
    assert call(x).tolist() != call(x).tolist()

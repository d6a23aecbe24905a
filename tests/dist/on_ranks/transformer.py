"""A tensor-parallel transformer block takes two all-reduces each way, however it is written."""

import contextlib
import functools
import math

import numpy as np
import pytest

import opwright
from dist.on_ranks.common import LINE, MESHES, assert_same, collectives, leaf, place
from opwright import dist, ops
from opwright.dist import Replicate, Shard

pytestmark = pytest.mark.filterwarnings("error::opwright.dist.GatherWarning")
BATCH, LENGTH, SIZE = 2, 3, 2
UP = "upscale_in_train"


class Block:
    """Each weight is made at its first use. `cut` gives the placements for a sharded axis."""

    def __init__(self, style, mesh, cut, heads):
        self.has, self.mesh, self.cut, self.heads = style.split().__contains__, mesh, cut, heads
        self.width, self.weights = heads * SIZE, {}

    def weight(self, name, shape, axis=None):
        values = (leaf(*shape, seed=len(self.weights)) / 4).detach()
        values = values.to("float32" if self.has("autocast") else "float64")
        values.requires_grad = True
        self.weights[name] = place(values, self.mesh, self.cut(axis))
        return self.weights[name]

    def linear(self, name, x, width, axis):
        w = self.weight(name, (x.shape[-1], width), axis)
        b = self.weight(name + " bias", (width,), 0 if axis else None)
        if self.has("epilogue"):
            return ops.fused_gemm_epilogue(x, w, b, False, False, "none")[0]
        if self.has("addmm"):
            return ops.addmm(b, x.reshape(-1, x.shape[-1]), w).reshape(BATCH, LENGTH, width)
        return x @ w + b

    def norm(self, name, x):
        scale = self.weight(name, (self.width,))
        if self.has("rms"):
            return x * ops.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * scale
        return ops.layer_norm(x, scale, self.weight(name + " bias", (self.width,)), 1e-5, 2)

    def drop(self, x):
        return ops.dropout(x, None, 0.2, False, UP, 0, False) if self.has("dropout") else x

    def project(self, h):
        by_heads = BATCH, LENGTH, self.heads
        if not any(map(self.has, ("indexed", "split", "unstacked"))):
            return [self.linear(name, h, self.width, 1).reshape(*by_heads, SIZE) for name in "qkv"]
        qkv = self.linear("qkv", h, 3 * self.width, 1)
        if self.has("split"):
            return ops.split_with_num(qkv.reshape(*by_heads, 3 * SIZE), 3, -1)
        qkv = qkv.reshape(*by_heads, 3, SIZE)
        return ops.unstack(qkv, 3) if self.has("unstacked") else [qkv[:, :, :, i] for i in range(3)]

    def attention(self, h):
        q, k, v = self.project(h)
        if self.has("rotary"):
            q, k, _ = ops.fused_rotary_position_embedding(q, k, None, None, None, None)
        if self.has("halves"):
            q, k = (t * 0.8 + ops.concat([-t[..., 1:], t[..., :1]], -1) * 0.6 for t in (q, k))
        if self.has("flash"):
            options = SIZE**-0.5, 0.2, self.has("dropout"), "causal"
            mixed = ops.fused_dot_product_attention(q, k, v, None, None, None, *options)[0]
        else:
            q, k, v = (each.transpose(0, 2, 1, 3) for each in (q, k, v))
            scores = ops.matmul(q, k, False, True) / math.sqrt(SIZE)
            seen = opwright.tensor(np.tri(LENGTH, dtype=bool))
            scores = ops.where(seen, scores, ops.full((), -math.inf, scores.dtype))
            mixed = (self.drop(ops.softmax(scores, -1)) @ v).transpose(0, 2, 1, 3)
        return self.linear("out", mixed.reshape(BATCH, LENGTH, self.width), self.width, 0)

    def mlp(self, h):
        up = self.linear("up", h, 7, 1)
        hidden = (
            ops.swiglu(self.linear("gate", h, 7, 1), up) if self.has("swiglu") else ops.gelu(up)
        )
        return self.linear("down", hidden, self.width, 0)

    def __call__(self, x):
        opwright.seed(0)
        with opwright.autocast("bfloat16") if self.has("autocast") else contextlib.nullcontext():
            for name, part in ("first", self.attention), ("second", self.mlp):
                if self.has("post"):
                    x = self.norm(name, x + self.drop(part(x)))
                elif self.has("fused_add"):
                    x = ops.fused_dropout_add(part(self.norm(name, x)), x, None, 0.2, False, UP)[0]
                else:
                    x = x + self.drop(part(self.norm(name, x)))
        return x


def step(block, placements, counted):
    x = leaf(BATCH, LENGTH, block.width).detach()
    x = opwright.tensor(x, "float32" if block.has("autocast") else "float64", requires_grad=True)
    x = place(x, block.mesh, placements)
    with counted():
        y = block(x)
        loss = ops.sin(y).mean()
    with counted():
        loss.backward()
    assert all(each.grad.placements == each.placements for each in (x, *block.weights.values()))
    return [y, x.grad, *(each.grad for each in block.weights.values())]


def compare(found, style, heads):
    expected = step(Block(style, None, lambda _: None, heads), None, contextlib.nullcontext)
    low = "bfloat16" if "autocast" in style else "float64"
    for a, b in zip(found, expected, strict=True):
        assert_same(a.to(low), b.to(low))


@pytest.mark.skipif(LINE.size == 4, reason="four ranks are slow, and have the grid below")
@pytest.mark.parametrize(
    "style",
    [
        "",
        "plain swiglu rms halves",
        "post dropout swiglu",
        "plain post addmm",
        "epilogue flash rotary dropout swiglu",
        "indexed dropout rotary",
        "split addmm flash fused_add",
        "plain unstacked epilogue flash",
        "autocast swiglu",
        "plain autocast addmm flash",
    ],
)
def test_two_all_reduces_each_way(style):
    whole = None if "plain" in style else [Replicate()]
    block = Block(style, LINE, lambda axis: whole if axis is None else [Shard(axis)], 4)
    twice = functools.partial(collectives, "all_reduce", "all_reduce")
    compare(step(block, whole, twice), style, 4)


@pytest.mark.skipif(LINE.size != 4, reason="needs a grid")
@pytest.mark.parametrize("style", ["dropout addmm", "indexed flash rotary dropout"])
def test_on_a_grid_the_heads_need_only_divide_among_a_row(style):
    def cut(axis):
        return [Replicate(), Replicate() if axis is None else Shard(axis)]

    block = Block(style, MESHES[-1], cut, 2)
    with dist.count_collectives() as log:
        found = step(block, [Shard(0), Replicate()], contextlib.nullcontext)
    assert [each.name for each in log] == ["all_reduce"] * (4 + len(block.weights))
    compare(found, style, 2)

"""Ops with named axes, and inputs for them, that other features are tried on."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

import opwright

SCANS = Path(__file__).parents[2] / "examples" / "formulas" / "scans.yaml"
YAML = """
- op : norm
  args : (Tensor x, Tensor weight, float eps = 1e-6)
  output : Tensor(out)
  shapes : x[..., d], weight[d], out[..., d]
  formula : cast(x * rsqrt(mean(x * x, d) + eps) * weight, x.dtype)
  inplace : (x -> out)
  backward : auto

- op : loss
  args : (Tensor logits, Tensor target, int64_t ignore = -100)
  output : Tensor(loss), Tensor(lse)
  shapes : logits[..., v], target[...] in v, loss[...], lse[...]
  formula :
    lse : logsumexp(logits, v)
    loss : 0 if target == ignore else lse - logits[..., target]
  intermediate : lse
  backward : auto

- op : pairs
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  shapes : x[i, d], y[j, d], out[i]
  formula : sum(exp(-sum((x - y) ** 2, d)), j)
  backward : auto

- op : attend
  args : (Tensor x, Tensor y)
  output : Tensor(out)
  shapes : x[q, d], y[k, d], out[q, d]
  formula : sum(softmax(sum(x * y, d) if k <= q else -inf, k) * y, k)
  backward : auto

- op : turn
  args : (Tensor x, int groups)
  output : Tensor(out)
  shapes : x[n, g * c], out[n, g * c], g = groups
  formula : x[n, g, len(c) - 1 - c] * softmax(x, c)
  backward : auto

- op : centre
  args : (Tensor x)
  output : Tensor(out), Tensor(total)
  shapes : x[b, d], out[b, d], total[d]
  formula :
    total : sum(x, b)
    out : x * (x - total / len(b))
  backward : auto

- op : weighted
  args : (Tensor x, Tensor w)
  output : Tensor(out)
  shapes : x[..., d], w[..., d], out[]
  formula : sum(tanh(x) * w, (..., d))
  backward : auto

- op : shift_
  args : (Tensor x)
  output : Tensor(out)
  shapes : x[t], out[t]
  formula : x[t - 1]
  inplace : (x -> out)

- op : hidden_state
  args : (Tensor x, Tensor gate)
  output : Tensor(out)
  shapes : x[d, t], gate[n, t], h[d, t, n], out[d, t]
  formula :
    h : sigmoid(gate) * h[d, t - 1, n] + x
    out : sum(h * gate, n)
  backward : auto

- op : by_hand
  args : (Tensor x, Tensor w)
  output : Tensor(out)
  shapes : x[..., d], w[d], out[...]
  formula : sum(x * x * w, d)
  backward : by_hand_grad

- backward_op : by_hand_grad
  forward : by_hand
  args : (Tensor x, Tensor w, Tensor out_grad)
  output : Tensor(x_grad), Tensor(w_grad)
  formula :
    x_grad : 2 * x * w * out_grad
    w_grad : sum(x * x * out_grad, ...)
"""


def load():
    """These ops, and the examples of scans, which other tests have compiled too."""
    libraries = opwright.load(SCANS), opwright.load(YAML, name="featured")
    return SimpleNamespace(
        **{name: getattr(each, name) for each in libraries for name in dir(each)}
    )


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


SEGMENTS = np.array([3, 0, 3, 1, 0])
# Each op's tensors and attributes.
CALLS = {
    "norm": ([normal(2, 5, 4), normal(4)], []),
    "loss": ([normal(5, 4), np.array([1, -100, 3, 0, 2])], []),
    "pairs": ([normal(5, 3), normal(4, 3, seed=1)], []),
    "attend": ([normal(5, 3), normal(4, 3, seed=1)], []),
    "turn": ([normal(5, 6)], [2]),
    "centre": ([normal(5, 4)], []),
    "weighted": ([normal(4, 5, 2), normal(5, 1, 1, 2, seed=1)[:4, 0]], []),
    "by_hand": ([normal(5, 4), normal(4)], []),
    "hidden_state": ([normal(4, 5), normal(3, 5, seed=1)], []),
    "tanh_recurrence": ([normal(2, 5, 3), normal(2, 5, 3, seed=1)], []),
    "discounted_returns": ([normal(5, 4), normal(5, 4, seed=1) > 0.5], [0.9]),
    "causal_conv1d": ([normal(2, 4, 5), normal(4, 3, seed=1), normal(4)], []),
    "laplacian": ([normal(2, 4, 5)], []),
    "segment_sum": ([normal(5, 3), SEGMENTS], [4]),
    "edge_softmax": ([normal(5, 3), SEGMENTS], [4]),
    "segment_softmax": ([normal(5, 3), SEGMENTS], [4]),
    "message_passing": ([normal(4, 3), normal(5), np.array([1, 2, 2, 0, 3]), SEGMENTS], []),
}
_SHAPES = [(2, 3, 4), (2, 3, 4), (3, 2), (2, 2, 4), (2, 2, 4), (3,), (2, 3, 4), (3,)]
# Sharding in every way is slow, so it leaves out these, which are like others above.
ALL_CALLS = CALLS | {
    "linear_recurrence": ([normal(2, 5, 3) / 2, normal(2, 5, 3, seed=1), normal(2, 3)], []),
    "token_shift": ([normal(2, 5, 3), normal(3)], []),
    "selective_scan": ([normal(*shape, seed=i) / 2 for i, shape in enumerate(_SHAPES)], []),
}


def leaves(arrays):
    return [opwright.tensor(each, requires_grad=each.dtype.kind == "f") for each in arrays]


def scalar(results):
    """A loss in which every element of every result matters in its own way."""
    results = results if isinstance(results, tuple) else (results,)
    return sum((each * each * each).sum() for each in results)

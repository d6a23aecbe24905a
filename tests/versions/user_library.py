"""Builds a library with each kind of op, by the compiler in CXX, and checks its results."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright

YAML = """
- op : swish
  args : (Tensor x, float beta = 1.0)
  output : Tensor(out)
  formula : x * sigmoid(beta * x)
  backward : auto

- op : normalized
  args : (Tensor x, Tensor weight)
  output : Tensor(out)
  shapes : x[..., d], weight[d], out[..., d]
  formula : x * rsqrt(mean(x * x, d)) * weight / amax(abs(weight), d)
  backward : auto

- op : decayed_sum
  args : (Tensor x)
  output : Tensor(h)
  shapes : x[t, d], h[t, d]
  formula : 0.5 * h[t - 1, d] + x
  backward : auto

- op : root
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : root
"""
SOURCE = """
#include <cmath>

#include "myops/declarations.h"

namespace myops::kernels {
template <typename T>
void root(const Context&, const Tensor& x, Tensor* out) {
  const T* in = x.data<T>();
  T* results = out->data<T>();
  opwright::parallel_for(x.numel(), 16, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (in[i] < 0) throw opwright::ValueError("x holds ", in[i]);
      results[i] = std::sqrt(in[i]);
    }
  });
}
OPWRIGHT_INSTANTIATE(root);
}
"""
STEPS = np.arange(5)
DECAY = np.tril(0.5 ** (STEPS[:, None] - STEPS))
WEIGHT = np.linspace(-2, 1, 67)


def check(function, reference, dtype):
    data, seed, direction = np.random.default_rng(0).normal(size=(3, 5, 67))
    x = opwright.tensor(data, dtype, requires_grad=True)
    out = function(x)
    assert_allclose(np.asarray(out), reference(data), rtol=1e-5, atol=1e-5)
    out.backward(opwright.tensor(seed, dtype))
    slope = (reference(data + 1e-6 * direction) - reference(data - 1e-6 * direction)) / 2e-6
    assert_allclose((x.grad.numpy() * direction).sum(), (slope * seed).sum(), rtol=1e-4)


def main():
    os.environ["CXXFLAGS"] = "-Wall -Wextra -Werror"
    library = opwright.load(YAML, SOURCE)
    for dtype in ("float32", "float64"):
        check(library.swish, lambda x: x / (1 + np.exp(-x)), dtype)
        check(library.decayed_sum, lambda x: DECAY @ x, dtype)
        check(
            lambda x: library.normalized(x, opwright.tensor(WEIGHT, x.dtype)),
            lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True)) * WEIGHT / 2,
            dtype,
        )
        squares = opwright.tensor(np.arange(100) ** 2, dtype)
        assert library.root(squares).tolist() == list(range(100))
        # The exception is made by one compiler's code, and caught by the other's.
        with pytest.raises(ValueError, match="x holds -"):
            library.root(-squares)


if __name__ == "__main__":
    main()

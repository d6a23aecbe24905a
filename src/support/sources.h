// The gradient of an op that picks elements along an axis and reports where each came from.
#pragma once

#include "opwright/kernel.h"

namespace opwright::support {

// Sets each element of x_grad to the sum of the gradients whose index names it. The shapes of
// `indices` and `out_grad` are the same, and differ from x_grad's only on `axis`.
template <typename T>
void send_to_sources(const Context& ctx, const char* argument, const Tensor& indices,
                     const Tensor& out_grad, int axis, Tensor* x_grad) {
  ctx.fill(0, x_grad);
  if (out_grad.numel() == 0) return;
  const AxisSplit split = split_at_axis(out_grad.shape(), axis);
  const int64_t size = split_at_axis(x_grad->shape(), axis).size;
  const Tensor wide = ctx.contiguous(indices, DType::int64);
  const int64_t* sources = wide.data<int64_t>();
  const T* g = out_grad.data<T>();
  T* dx = x_grad->data<T>();
  parallel_for(split.outer, grain_for(split.size * split.inner), [=](int64_t begin, int64_t end) {
    for (int64_t outer = begin; outer < end; ++outer) {
      T* block = dx + outer * size * split.inner;
      const int64_t stop = (outer + 1) * split.size * split.inner;
      for (int64_t at = outer * split.size * split.inner, column = 0; at < stop; ++at) {
        const int64_t source = sources[at];
        if (source < -size || source >= size) {
          throw IndexError(argument, " must be in [", -size, ", ", size - 1, "], but has ", source);
        }
        block[(source < 0 ? source + size : source) * split.inner + column] += g[at];
        column = column + 1 < split.inner ? column + 1 : 0;
      }
    }
  });
}

}  // namespace opwright::support

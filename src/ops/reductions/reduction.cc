#include "ops/reductions/reduction.h"

namespace opwright {

IntArray support::reduced_axes_last(int64_t rank, const IntArray& axis, bool reduce_all) {
  const uint64_t mask = reduced_axes(rank, axis, reduce_all);
  IntArray order;
  for (const uint64_t reduced : {0, 1}) {
    for (int64_t i = 0; i < rank; ++i) {
      if (((mask >> i) & 1) == reduced) order.push_back(i);
    }
  }
  return order;
}

Reduction::Reduction(const Shape& shape, const IntArray& axis, bool reduce_all) {
  const uint64_t mask = reduced_axes(shape.size(), axis, reduce_all);
  bool started = false;
  bool ended = false;
  bool has_gap = false;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if ((mask >> i) & 1) {
      has_gap |= ended;
      started = true;
      split_.size *= shape[i];
    } else {
      ended = started;
      (started ? split_.inner : split_.outer) *= shape[i];
    }
  }
  if (has_gap) {
    order_ = reduced_axes_last(shape.size(), axis, reduce_all);
    split_ = {split_.outer * split_.inner, split_.size, 1};
  }
}

Tensor Reduction::moved(const Tensor& tensor) const {
  return tensor.as_strided(permuted(tensor.shape(), order_), permuted(tensor.strides(), order_));
}

Tensor Reduction::arranged(const Context& ctx, const Tensor& x) const {
  return order_.empty() ? x : ctx.contiguous(moved(x));
}

Tensor Reduction::gradient_buffer(const Context& ctx, const Tensor& x_grad) const {
  return order_.empty() ? x_grad : ctx.empty(permuted(x_grad.shape(), order_), x_grad.dtype());
}

void Reduction::commit(const Context& ctx, const Tensor& buffer, Tensor* x_grad) const {
  if (order_.empty()) return;
  Tensor target = moved(*x_grad);
  ctx.copy(buffer, &target);
}

void infer_meta::ReduceIntArrayAxisInferMeta(In x, const IntArray& axis, bool keepdim, Out out) {
  *out = MetaTensor(reduced_shape(x.shape(), axis, keepdim), x.dtype());
}

void infer_meta::ReduceGradInferMeta(In x, In out_grad, const IntArray& axis, bool keepdim,
                                     bool reduce_all, Out x_grad) {
  expect_floating("x", x);
  expect_shape("out_grad", out_grad, reduced_shape(x.shape(), axis, keepdim, reduce_all));
  *x_grad = x;
}

void infer_meta::ReduceWithOutGradInferMeta(In x, In out, In out_grad, const IntArray& axis,
                                            bool keepdim, bool reduce_all, Out x_grad) {
  ReduceGradInferMeta(x, out_grad, axis, keepdim, reduce_all, x_grad);
  expect_floating("out", out);
  expect_shape("out", out, out_grad.shape());
}

}  // namespace opwright

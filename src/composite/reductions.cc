#include "ops/common/axes.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/amax.h"
#include "opwright/op/amin.h"
#include "opwright/op/cumsum.h"
#include "opwright/op/logsumexp.h"
#include "opwright/op/max.h"
#include "opwright/op/mean.h"
#include "opwright/op/min.h"
#include "opwright/op/prod.h"
#include "opwright/op/sum.h"
#include "opwright/operators.h"

namespace opwright::composite {
namespace {

// A reduction's result or its gradient, in a shape that broadcasts against x.
Tensor with_kept_axes(const Tensor& reduced, const Tensor& x, const IntArray& axis,
                      bool reduce_all) {
  return ops::reshape(reduced, support::reduced_shape(x.shape(), axis, true, reduce_all));
}

// For each element of each row, `factor` times the product of the row's other elements. The halves
// of a row are multiplied until one element is left. Nothing is divided, so zeros are no special
// case at any order.
Tensor product_of_others(const Tensor& rows, const Tensor& factor) {
  const int64_t length = rows.dim(1);
  if (length == 1) return factor;
  const int64_t half = length / 2;
  const TensorList parts = ops::split(rows, {half, half, length % 2}, 1);
  const Tensor pairs = ops::concat({parts[0] * parts[1], parts[2]}, 1);
  const TensorList outside = ops::split(product_of_others(pairs, factor), {half, length % 2}, 1);
  return ops::concat({outside[0] * parts[1], outside[0] * parts[0], outside[1]}, 1);
}

Tensor sum_keeping_axes(const Tensor& x, const IntArray& axis, bool reduce_all) {
  return ops::sum(x, reduce_all ? IntArray{} : axis, DType::undefined, true);
}

// Where nothing is tied, the gradient is NaN.
Tensor share_among(const Tensor& tied, const Tensor& out_grad, const IntArray& axis,
                   bool reduce_all) {
  const Tensor ties = sum_keeping_axes(tied, axis, reduce_all);
  const Tensor g = with_kept_axes(out_grad, tied, axis, reduce_all);
  const Tensor others = ops::where(ties == 0, constant(__builtin_nan(""), g), constant(0, g));
  return ops::where(tied, g / ops::cast(ties, g.dtype()), others);
}

}  // namespace

void sum_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axis, bool, bool reduce_all,
              Tensor* x_grad) {
  *x_grad = ops::expand(with_kept_axes(out_grad, x, axis, reduce_all), x.shape());
}

void mean_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axis, bool keepdim,
               bool reduce_all, Tensor* x_grad) {
  const int64_t count = x.numel() > 0 ? x.numel() / out_grad.numel() : 1;
  sum_grad(x, out_grad / count, axis, keepdim, reduce_all, x_grad);
}

void max_grad(const Tensor& x, const Tensor& out, const Tensor& out_grad, const IntArray& axis,
              bool, bool reduce_all, Tensor* x_grad) {
  const Tensor extreme = with_kept_axes(out, x, axis, reduce_all);
  *x_grad = share_among(ops::logical_or(x == extreme, ops::isnan(x)), out_grad, axis, reduce_all);
}

void min_grad(const Tensor& x, const Tensor& out, const Tensor& out_grad, const IntArray& axis,
              bool keepdim, bool reduce_all, Tensor* x_grad) {
  max_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad);
}

void amax_grad(const Tensor& x, const Tensor& out, const Tensor& out_grad, const IntArray& axis,
               bool, bool reduce_all, Tensor* x_grad) {
  const Tensor extreme = with_kept_axes(out, x, axis, reduce_all);
  *x_grad = share_among(x == extreme, out_grad, axis, reduce_all);
}

void amin_grad(const Tensor& x, const Tensor& out, const Tensor& out_grad, const IntArray& axis,
               bool keepdim, bool reduce_all, Tensor* x_grad) {
  amax_grad(x, out, out_grad, axis, keepdim, reduce_all, x_grad);
}

void prod_grad(const Tensor& x, const Tensor&, const Tensor& out_grad, const IntArray& axis,
               bool keepdim, bool reduce_all, Tensor* x_grad) {
  if (x.numel() == 0) return sum_grad(x, out_grad, axis, keepdim, reduce_all, x_grad);
  const IntArray order = support::reduced_axes_last(x.rank(), axis, reduce_all);
  const Tensor moved = ops::transpose(x, order);
  const int64_t count = out_grad.numel();
  const Tensor rows = product_of_others(ops::reshape(moved, {count, x.numel() / count}),
                                        ops::reshape(out_grad, {count, 1}));
  *x_grad = ops::transpose(ops::reshape(rows, moved.shape()),
                           support::inverse_permutation(x.rank(), order));
}

// The softmax of x. `out` is too coarse for it: beside a large x, the logarithm is rounded away.
void logsumexp_grad(const Tensor& x, const Tensor&, const Tensor& out_grad, const IntArray& axis,
                    bool keepdim, bool reduce_all, Tensor* x_grad) {
  if (x.numel() == 0) return sum_grad(x, out_grad, axis, keepdim, reduce_all, x_grad);
  const Tensor weights = ops::exp(x - ops::max(x.detach(), reduce_all ? IntArray{} : axis, true));
  const Tensor total = sum_keeping_axes(weights, axis, reduce_all);
  // Beside an infinite element, the finite ones still get zero.
  const Tensor divisor = ops::where(ops::isnan(total), constant(1, total), total);
  *x_grad = weights * (with_kept_axes(out_grad, x, axis, reduce_all) / divisor);
}

void cumsum_grad(const Tensor& x, const Tensor& out_grad, Scalar axis, bool flatten, bool exclusive,
                 bool reverse, Tensor* x_grad) {
  *x_grad = ops::reshape(ops::cumsum(out_grad, axis, flatten, exclusive, !reverse), x.shape());
}

}  // namespace opwright::composite

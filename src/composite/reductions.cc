#include "opwright/dygraph_functions.h"
#include "opwright/op/mean.h"
#include "opwright/op/sum.h"
#include "opwright/operators.h"
#include "support/axes.h"

namespace opwright::composite {

void sum_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axis, bool, bool reduce_all,
              Tensor* x_grad) {
  const Shape kept = support::reduced_shape(x.shape(), axis, true, reduce_all);
  *x_grad = ops::expand(ops::reshape(out_grad, kept), x.shape());
}

void mean_grad(const Tensor& x, const Tensor& out_grad, const IntArray& axis, bool keepdim,
               bool reduce_all, Tensor* x_grad) {
  const int64_t count = x.numel() > 0 ? x.numel() / out_grad.numel() : 1;
  sum_grad(x, out_grad / count, axis, keepdim, reduce_all, x_grad);
}

}  // namespace opwright::composite

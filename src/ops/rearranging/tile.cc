#include "ops/rearranging/tiling.h"
#include "opwright/dygraph_functions.h"
#include "opwright/op/roll.h"
#include "opwright/op/tile.h"
#include "opwright/operators.h"

namespace opwright::composite {

void tile_grad(const Tensor& x, const Tensor& out_grad, const IntArray& repeat_times,
               Tensor* x_grad) {
  if (out_grad.numel() == 0) {
    // Zeros, as a sum of nothing, so that they still depend on out_grad.
    *x_grad = ops::expand(ops::sum(out_grad), x.shape());
    return;
  }
  const support::Tiling tiling = support::tiling_of(x.shape(), repeat_times);
  const Tensor total = sum_to(ops::reshape(out_grad, tiling.split_result), tiling.split_source);
  *x_grad = ops::reshape(total, x.shape());
}

void roll_grad(const Tensor& x, const Tensor& out_grad, const IntArray& shifts,
               const IntArray& axis, Tensor* x_grad) {
  IntArray back = shifts;
  for (size_t i = 0; i < back.size(); ++i) {
    const int64_t period = axis.empty() || x.rank() == 0 ? x.numel() : x.dim(axis[i]);
    back[i] = period > 0 ? -(shifts[i] % period) : 0;
  }
  *x_grad = ops::roll(out_grad, back, axis);
}

}  // namespace opwright::composite

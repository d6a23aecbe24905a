#include "ops/common/op.h"
#include "ops/sparse_axes/moving.h"

namespace opwright::kernels {

template <typename T>
void sparse_sum(const Context& ctx, const Tensor& x, const IntArray& axis, DType dtype,
                bool keepdim, Tensor* out) {
  *out = moved(ctx, ctx.contiguous(x, sum_dtype(x.dtype(), dtype)),
               reduced_shape(x.shape(), axis, keepdim), without_axes(x.meta(), axis));
}
OPWRIGHT_INSTANTIATE(sparse_sum);

template <typename T>
void sparse_sum_grad(const Context& ctx, const Tensor& out_grad, const IntArray& axis,
                     Tensor* x_grad) {
  move_back(ctx, out_grad, without_axes(x_grad->meta(), axis), x_grad);
}
OPWRIGHT_INSTANTIATE(sparse_sum_grad);

}  // namespace opwright::kernels

#include "ops/common/op.h"
#include "ops/common/picks.h"

namespace opwright {

void infer_meta::GatherNdInferMeta(In x, In index, Out out) {
  expect_indices("index", index);
  if (index.rank() == 0 || index.dim(-1) > x.rank()) {
    throw ValueError("index must have a last axis of at most ", x.rank(),
                     " coordinates, for shape ", x.shape(), ", but has shape ", index.shape());
  }
  Shape shape(index.shape().begin(), index.shape().end() - 1);
  shape.append(x.shape().begin() + index.dim(-1), x.shape().end());
  *out = MetaTensor(shape, x.dtype());
}

namespace kernels {

template <typename T>
void gather_nd(const Context& ctx, const Tensor& x, const Tensor& index, Tensor* out) {
  read_picks<T>(picks_at_coordinates(ctx, x.shape(), index), x, out);
}
OPWRIGHT_INSTANTIATE(gather_nd);

template <typename T>
void gather_nd_grad(const Context& ctx, const Tensor& index, const Tensor& out_grad,
                    Tensor* x_grad) {
  add_picks_to_zeros<T>(ctx, picks_at_coordinates(ctx, x_grad->shape(), index), out_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(gather_nd_grad);

}  // namespace kernels

void composite::gather_nd_grad(const Tensor& x, const Tensor& index, const Tensor& out_grad,
                               Tensor* x_grad) {
  *x_grad = ops::scatter_nd_add(zeros(x.shape(), out_grad), index, out_grad);
}

}  // namespace opwright

#include "ops/common/op.h"
#include "ops/common/picks.h"

namespace opwright {

void infer_meta::ScatterNdAddInferMeta(In x, In index, In updates, Out out) {
  MetaTensor slices;
  GatherNdInferMeta(x, index, &slices);
  expect_shape("updates", updates, slices.shape());
  expect_same_kind("updates", updates, "x", x);
  *out = MetaTensor(x.shape(), promote(x.dtype(), updates.dtype()));
}

void infer_meta::ScatterNdAddGradInferMeta(In index, In updates, In out_grad, Out x_grad,
                                           Out updates_grad) {
  ScatterNdAddInferMeta(out_grad, index, updates, x_grad);
  *x_grad = out_grad;
  *updates_grad = updates;
}

namespace kernels {

template <typename T>
void scatter_nd_add(const Context& ctx, const Tensor& x, const Tensor& index, const Tensor& updates,
                    Tensor* out) {
  ctx.copy(x, out);
  add_picks<T>(picks_at_coordinates(ctx, x.shape(), index), updates, out);
}
OPWRIGHT_INSTANTIATE(scatter_nd_add);

}  // namespace kernels

void composite::scatter_nd_add_grad(const Tensor& index, const Tensor&, const Tensor& out_grad,
                                    Tensor* x_grad, Tensor* updates_grad) {
  if (x_grad) *x_grad = out_grad;
  if (updates_grad) *updates_grad = ops::gather_nd(out_grad, index);
}

}  // namespace opwright

#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright {

void infer_meta::sparse::MaskAsInferMeta(In x, In mask, Out out) {
  expect_shape("x", x, mask.shape());
  *out = mask.with_dtype(x.dtype());
}

namespace kernels {

// Fills the output, whatever its layout and pattern, with what x holds there.
template <typename T>
void sparse_project(const Context& ctx, const Tensor& x, Tensor* out) {
  if (!out->pattern()) return densify(ctx, x, out);
  store_values(ctx, values_on(ctx, x, out->meta()), out);
}
OPWRIGHT_INSTANTIATE(sparse_project);

}  // namespace kernels

void composite::sparse_mask_as_grad(const Tensor& x, const Tensor& mask, const Tensor& out_grad,
                                    Tensor* x_grad) {
  *x_grad = in_layout_of(x, ops::sparse_mask_as(out_grad, mask));
}

}  // namespace opwright

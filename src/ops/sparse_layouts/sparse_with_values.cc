#include "ops/common/op.h"
#include "ops/common/sparse.h"

namespace opwright {

void infer_meta::sparse::WithValuesInferMeta(In mask, In values, Out out) {
  if (mask.pattern()) expect_shape("values", values, mask.values_shape());
  *out = mask.with_dtype(values.dtype());
}

void infer_meta::sparse::WithValuesGradInferMeta(In mask, In out_grad, Out values_grad) {
  expect_shape("out_grad", out_grad, mask.shape());
  *values_grad = {mask.values_shape(), out_grad.dtype()};
}

namespace kernels {

template <typename T>
void sparse_with_values(const Context& ctx, const Tensor& values, Tensor* out) {
  store_values(ctx, values, out);
}
OPWRIGHT_INSTANTIATE(sparse_with_values);

}  // namespace kernels

void composite::sparse_with_values_grad(const Tensor& mask, const Tensor& out_grad,
                                        Tensor* values_grad) {
  *values_grad = ops::sparse_values(ops::sparse_mask_as(out_grad, mask));
}

}  // namespace opwright

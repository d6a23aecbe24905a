#include "ops/common/op.h"

namespace opwright {

void infer_meta::FullInferMeta(const IntArray& shape, Scalar value, DType dtype, Out out) {
  *out = MetaTensor(shape, dtype == DType::undefined ? DType::float32 : dtype);
  expect_fits("value", value, out->dtype());
}

void infer_meta::FullLikeInferMeta(In x, Scalar value, DType dtype, Out out) {
  FullInferMeta(x.shape(), value, dtype == DType::undefined ? x.dtype() : dtype, out);
}

namespace kernels {

template <typename T>
void full(const Context& ctx, Scalar value, Tensor* out) {
  ctx.fill(value, out);
}
OPWRIGHT_INSTANTIATE(full);

}  // namespace kernels
}  // namespace opwright

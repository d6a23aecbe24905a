#include "ops/common/op.h"

namespace opwright {

void infer_meta::sparse::ValuesInferMeta(In x, Out out) {
  *out = x.pattern() ? MetaTensor(x.values_shape(), x.dtype()) : MetaTensor::deferred(x.dtype());
}

namespace kernels {

template <typename T>
void sparse_values(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.copy(x.values(), out);
}
OPWRIGHT_INSTANTIATE(sparse_values);

}  // namespace kernels
}  // namespace opwright

#include "ops/common/op.h"

namespace opwright {

void infer_meta::CastInferMeta(In x, DType dtype, Out out) {
  if (dtype == DType::undefined) throw TypeError("dtype must be given, but is None");
  *out = x.with_dtype(dtype);
}

namespace kernels {

template <typename T>
void cast(const Context& ctx, const Tensor& x, Tensor* out) {
  ctx.copy(x, out);
}
OPWRIGHT_INSTANTIATE(cast);

}  // namespace kernels

// Every rule's result is converted to the dtype of its input.
void composite::cast_grad(const Tensor&, const Tensor& out_grad, Tensor* x_grad) {
  *x_grad = out_grad;
}

}  // namespace opwright

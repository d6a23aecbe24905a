// Ops on the stored values that take a number besides.
#include <cmath>

#include "opwright/api.h"
#include "opwright/op/sparse_divide_scalar.h"
#include "opwright/op/sparse_full_like.h"
#include "opwright/op/sparse_scale.h"

namespace opwright::kernels {

template <typename T>
void sparse_scale(const Context&, const Tensor& x, double scale, double bias, bool bias_after_scale,
                  Tensor* out) {
  *out = Tensor::sparse(out->pattern(), api::scale(x.values(), scale, bias, bias_after_scale));
}
OPWRIGHT_INSTANTIATE(sparse_scale);

template <typename T>
void sparse_divide_scalar(const Context& ctx, const Tensor& x, double scalar, Tensor* out) {
  // The quotients may fit T where the number does not.
  const DType dtype = std::isnormal(static_cast<T>(scalar)) ? x.dtype() : DType::float64;
  const Tensor quotients = api::divide(x.values(), api::full({}, scalar, dtype, ctx.place()));
  *out = Tensor::sparse(out->pattern(), ctx.contiguous(quotients, x.dtype()));
}
OPWRIGHT_INSTANTIATE(sparse_divide_scalar);

template <typename T>
void sparse_full_like(const Context& ctx, Scalar value, Tensor* out) {
  ctx.fill(value, out);
}
OPWRIGHT_INSTANTIATE(sparse_full_like);

}  // namespace opwright::kernels

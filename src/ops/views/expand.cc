#include "ops/common/op.h"

namespace opwright {

void infer_meta::ExpandInferMeta(const MetaTensor& x, const IntArray& shape, MetaTensor* out) {
  *out = MetaTensor(expanded_shape(x.shape(), shape), x.dtype());
}

namespace kernels {

template <typename T>
void expand(const Context&, const Tensor& x, const IntArray& shape, Tensor* out) {
  const Shape result = expanded_shape(x.shape(), shape);
  IntArray strides(result.size(), 0);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (x.shape()[i] != 1) strides[result.size() - x.rank() + i] = x.strides()[i];
  }
  *out = x.as_strided(result, strides);
}
OPWRIGHT_INSTANTIATE(expand);

template <typename T>
void expand_grad(const Context& ctx, const Tensor& out_grad, Tensor* x_grad) {
  ctx.sum_to(out_grad, x_grad);
}
OPWRIGHT_INSTANTIATE(expand_grad);

}  // namespace kernels

void composite::expand_grad(const Tensor& x, const Tensor& out_grad, const IntArray&,
                            Tensor* x_grad) {
  *x_grad = sum_to(out_grad, x.shape());
}

}  // namespace opwright

#include "ops/common/op.h"

namespace opwright {
namespace {

Shape expanded_shape(const Shape& from, const IntArray& wanted) {
  Shape shape = wanted;
  for (size_t back = 1; back <= from.size() && back <= shape.size(); ++back) {
    int64_t& size = shape[shape.size() - back];
    if (size == -1) size = from[from.size() - back];
  }
  if (!broadcasts_to(from, shape)) {
    throw ValueError("x has shape ", from, ", which cannot be expanded to ", wanted);
  }
  numel_of(shape);
  return shape;
}

}  // namespace

void infer_meta::ExpandInferMeta(In x, const IntArray& shape, Out out) {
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

#include "ops/common/op.h"

namespace opwright {

void infer_meta::SqueezeInferMeta(In x, const IntArray& axis, Out out) {
  uint64_t named = axis.empty() ? ~uint64_t{0} : 0;
  for (const int64_t each : axis) named |= uint64_t{1} << normalize_axis(each, x.rank());
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (x.shape()[i] != 1 || !((named >> i) & 1)) shape.push_back(x.shape()[i]);
  }
  *out = MetaTensor(shape, x.dtype());
}

void composite::squeeze_grad(const Tensor& x, const Tensor& out_grad, const IntArray&,
                             Tensor* x_grad) {
  reshape_grad(x, out_grad, x_grad);
}

}  // namespace opwright

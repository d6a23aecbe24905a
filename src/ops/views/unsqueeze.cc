#include "ops/common/op.h"
#include "ops/common/window.h"

namespace opwright {

void infer_meta::UnsqueezeInferMeta(In x, const IntArray& axis, Out out) {
  *out = MetaTensor(with_unit_axes(x.shape(), axis, "axis"), x.dtype());
}

void composite::unsqueeze_grad(const Tensor& x, const Tensor& out_grad, const IntArray&,
                               Tensor* x_grad) {
  reshape_grad(x, out_grad, x_grad);
}

}  // namespace opwright
